"""Final scores, their aggregates over Atari games, and the probability of improvement."""

import functools

import numpy as np

from ..risk import Mean, Risk
from . import statistics
from .published import read_human_scores
from .records import RunRecord
from .returns import format_risk, has_enough_episodes, measure_risk
from .section import Section, SectionRuns
from .statistics import Estimate, GameScores, bootstrap
from .tables import Table

AGGREGATES = {"IQM": statistics.interquartile_mean, "median": statistics.median, "mean": statistics.mean}


def add_scores(section: Section, group: SectionRuns) -> None:
    rows = [
        [task, agent, len(runs), bootstrap(statistics.mean, [_get_scores(runs)])]
        for task, by_agent in group.runs.items()
        for agent, runs in by_agent.items()
    ]
    section.tables.append(Table("scores", ["task", "agent", "seeds", "score"], rows))
    is_atari = group.records[0].is_atari
    tasks = [task for task, by_agent in group.runs.items() if len(by_agent) == len(group.agents)]
    tasks = [task for task in tasks if not is_atari or task in read_human_scores()]
    if skipped := [task for task in group.runs if task not in tasks]:
        section.notes.append(
            f"Comparisons exclude {', '.join(skipped)}: an agent or a human score is missing."
        )
    if tasks and is_atari:
        _add_normalized_scores(section, group, tasks)
    if tasks and len(group.agents) > 1:
        _add_improvement(section, group, tasks)


def _get_scores(runs: list[RunRecord]) -> np.ndarray:
    return np.array([run.score for run in runs], float)


def _add_normalized_scores(section: Section, group: SectionRuns, games: list[str]) -> None:
    def normalize_scores(agent: str, game: str) -> np.ndarray:
        random, human = read_human_scores()[game]
        return (_get_scores(group.runs[game][agent]) - random) / (human - random)

    scores = {agent: [normalize_scores(agent, game) for game in games] for agent in group.agents}
    panels = {
        name: {agent: bootstrap(statistic, scores[agent]) for agent in scores}
        for name, statistic in AGGREGATES.items()
    }
    rows = [[agent, len(games), *(panel[agent] for panel in panels.values())] for agent in scores]
    title, xlabel = "human-normalised scores", "human-normalized score"  # the title is part of file names
    section.tables.append(Table(title, ["agent", "games", *AGGREGATES], rows))
    caption = "Aggregates over the games, with 95% stratified bootstrap intervals (Agarwal et al. 2021)."
    section.add_figure(title, group.plotter.plot_intervals(panels, xlabel), caption)

    all_scores = np.concatenate([game for agent in scores for game in scores[agent]])
    thresholds = np.linspace(min(np.median(all_scores), 0), np.quantile(all_scores, 0.95) + 0.05, 100)
    profile = functools.partial(statistics.performance_profile, thresholds=thresholds)
    profiles = {agent: (thresholds, bootstrap(profile, scores[agent])) for agent in group.plotter.styles}
    figure = group.plotter.plot_curves({"": profiles}, xlabel, "fraction of runs above the score")
    section.add_figure("performance profiles", figure, "Bands are pointwise 95% intervals.")


def _add_improvement(section: Section, group: SectionRuns, tasks: list[str]) -> None:
    """Compare each agent with the first, by the agent's own objective."""
    runs = {agent: [group.runs[task][agent] for task in tasks] for agent in group.agents}
    agents = [agent for agent in runs if min(map(len, runs[agent])) > 1]
    rows: list[tuple[str, str, Estimate, str]] = []
    for agent in agents[1:]:
        objective = runs[agent][0][0].objective
        if objective and (values := _measure_objective(objective, runs[agent] + runs[agents[0]])):
            estimate = bootstrap(statistics.probability_of_improvement, values)
            rows.append(
                (agent, agents[0], estimate, "score" if objective == Mean() else format_risk(objective))
            )
    compared = {agent for row in rows for agent in row[:2]}
    if omitted := [agent for agent in runs if agent not in compared]:
        section.notes.append(
            f"There is no probability of improvement for {', '.join(omitted)}. It needs two agents with two "
            "seeds each, a built-in risk measure, and enough evaluation episodes for that measure."
        )
    if rows:
        title, header = "probability of improvement", ["agent", "over", "probability", "objective"]
        section.tables.append(Table(title, header, [list(row) for row in rows]))
        panel = {f"improvement over {agents[0]}": {agent: estimate for agent, _, estimate, _ in rows}}
        figure = group.plotter.plot_intervals(panel, "probability")
        figure.axes[0].axvline(0.5, color="gray", linestyle=":")
        figure.axes[0].set(xlim=(-0.02, 1.02), xticks=np.linspace(0, 1, 5))
        caption = (
            f"The probability that a run of an agent beats a run of {agents[0]} on the agent's own objective."
        )
        section.add_figure(title, figure, caption)


def _measure_objective(objective: Risk, games: list[list[RunRecord]]) -> GameScores:
    """Each run's value of `objective`, or `[]` if a run has too few evaluation episodes."""
    if objective == Mean():
        return [_get_scores(runs) for runs in games]
    if all(has_enough_episodes(runs, objective) for runs in games):
        return [np.array([measure_risk(run, objective) for run in runs]) for runs in games]
    return []
