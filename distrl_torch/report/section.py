"""A section of the report: comparable runs, and the notes, tables and figures made from them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from .figures import COLORS, Panels, Plotter
from .names import name_agents
from .records import RunRecord, group_by
from .tables import Table


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)

    def add_figure(self, title: str, figure: Figure, caption: str) -> None:
        self.figures[title], self.captions[title] = figure, caption


class SectionRuns:
    """The runs of a section. `runs` holds the seeds of each task and agent, in the order of `agents`."""

    def __init__(self, records: list[RunRecord]) -> None:
        self.records, self.agents = records, name_agents(records)
        ordered = sorted(
            records, key=lambda run: (run.task, self.agents.index(run.agent), run.config["seed"])
        )
        by_task = group_by(ordered, lambda run: run.task)
        self.runs = {task: group_by(runs, lambda run: run.agent) for task, runs in by_task.items()}
        self.baselines = {record.agent for record in records if record.is_baseline}
        self.plotter = Plotter(self.agents[: len(COLORS)], self.baselines)

    def build_panels[T](
        self, measure: Callable[[list[RunRecord]], T], predicate: Callable[[RunRecord], object]
    ) -> Panels[T]:
        """Apply `measure` to the runs that satisfy `predicate`, for each task and agent."""
        panels: Panels[T] = {}
        for task, by_agent in self.runs.items():
            for agent, runs in by_agent.items():
                if selected := list(filter(predicate, runs)):
                    panels.setdefault(task, {})[agent] = measure(selected)
        return panels
