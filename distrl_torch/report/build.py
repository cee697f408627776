"""Build one report section for each group of comparable runs."""

from pathlib import Path

from .curves import add_curves
from .records import RunRecord, group_by, load_runs
from .returns import add_returns
from .scores import add_scores
from .section import Section, SectionRuns
from .tables import Table


def build_report(root: Path, level: float) -> list[Section]:
    """The sections for the runs under `root`. `level` is that of the reported CVaR."""
    records, excluded = load_runs(root)
    groups = group_by(records, lambda record: record.conditions)
    sections = [_build_section(groups[key], level) for key in sorted(groups)]
    if excluded:
        table = Table("unfinished and failed", ["run", "state", "reason"], excluded)
        sections.append(Section("Excluded runs", tables=[table]))
    return sections


def _build_section(records: list[RunRecord], level: float) -> Section:
    group = SectionRuns(records)
    note = f"Scores are from {records[0].scoring}. Intervals are 95%, by a bootstrap over seeds."
    section = Section(records[0].title, [note])
    if (count := len(group.plotter.styles)) < len(group.agents):
        section.notes.append(
            f"Figures show the first {count} of {len(group.agents)} agents; tables show all."
        )
    if stopped := sorted({record.agent for record in records if record.is_stopped}):
        section.notes.append(
            f"A callback stopped runs of {', '.join(stopped)} early. Each is scored at its last step, "
            "and its curves stay constant from there."
        )
    add_curves(section, group)
    add_scores(section, group)
    add_returns(section, group, level)
    return section
