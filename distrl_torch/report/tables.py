"""A table that renders as text, CSV and LaTeX, with names escaped for each format."""

import csv
import io
from dataclasses import dataclass
from typing import Any

from .statistics import MISSING, Estimate

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
)


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[Any]]

    def to_text(self) -> list[list[str]]:
        return [
            ["".join(c if c.isprintable() else " " for c in str(cell)) for cell in row] for row in self.rows
        ]

    def to_csv(self) -> str:
        """Each `Estimate` expands to three columns: value, low and high."""
        header = []
        for name, cell in zip(self.header, self.rows[0], strict=True):
            header += [name, f"{name} low", f"{name} high"] if isinstance(cell, Estimate) else [name]
        rows = [[field for cell in row for field in _to_csv_fields(cell)] for row in self.rows]
        file = io.StringIO()
        csv.writer(file).writerows([header, *rows])
        return file.getvalue()

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package."""
        header, *rows = (
            " & ".join(cell.translate(LATEX_ESCAPES) for cell in row) + r" \\"
            for row in [self.header, *self.to_text()]
        )
        columns = "".join("l" if isinstance(cell, str) else "r" for cell in self.rows[0])
        body = "\n".join([r"\toprule", header, r"\midrule", *rows, r"\bottomrule"])
        return f"\\begin{{tabular}}{{{columns}}}\n{body}\n\\end{{tabular}}\n"


def _to_csv_fields(cell: Any) -> list[Any]:
    if isinstance(cell, Estimate):
        return [""] * 3 if cell is MISSING else [float(number) for number in cell]
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return [f"'{cell}" if is_formula else cell]
