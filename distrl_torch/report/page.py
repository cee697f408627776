"""One self-contained page, with each figure also as PDF and each table as CSV and LaTeX."""

import base64
import io
import re
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

from .sections import Section

OURS = re.compile(r"\d+-[a-z0-9-]+\.(pdf|csv|tex)")


def write(sections: list[Section], folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    page = folder / "index.html"
    for name in re.findall(r'href="([^"]+)" download', page.read_text("utf-8") if page.exists() else ""):
        if OURS.fullmatch(name):  # what the last report wrote
            (folder / name).unlink(missing_ok=True)
    images = {}
    for number, section in enumerate(sections, 1):
        for sheet in section.sheets:
            (folder / f"{_stem(number, sheet.title)}.csv").write_text(sheet.csv(), "utf-8", newline="")
            (folder / f"{_stem(number, sheet.title)}.tex").write_text(sheet.latex(), "utf-8")
        for title, figure in section.figures.items():
            images[number, title] = _save(figure, folder / f"{_stem(number, title)}.pdf")
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    page.write_text(template.render(sections=sections, images=images, stem=_stem), "utf-8")
    return page


def _stem(number: int, title: str) -> str:
    return f"{number}-{title.lower().replace(' ', '-')}"


def _save(figure: Figure, pdf: Path) -> str:
    """Write the PDF, and return the same figure as base64 SVG."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse type 3 fonts
        figure.savefig(pdf)
        figure.set_layout_engine("none")  # it is laid out now
        figure.savefig(svg, format="svg")
    return base64.b64encode(svg.getvalue()).decode()
