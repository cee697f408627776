"""`distrl report ROOT`."""

from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from ..errors import require_level
from ..report import build_report, write_report


def main(root: Path, level: float) -> None:
    require_level("--level", level)
    sections = build_report(root, level)
    page = write_report(sections, root / "report")
    console = Console(markup=False, emoji=False, highlight=False)
    for section in sections:
        for sheet in section.tables:
            columns = (Column(name, overflow="fold") for name in sheet.header)
            table = Table(*columns, title=f"{section.title}: {sheet.title}")
            for row in sheet.to_text():
                table.add_row(*row)
            console.print(table)
    console.print(f"Wrote {page}", soft_wrap=True)
