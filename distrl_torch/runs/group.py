"""The loop of a process's runs: one, or several seeds that train together."""

import logging
import time
from collections.abc import Callable, Sequence

import joblib

from ..agent.stack import AgentStack
from ..config.environment import read_env_defaults
from ..progress import ProgressBar
from ..signals import DeferredSignals, StopRequested
from .run import Run

log = logging.getLogger(__name__)


class RunGroup:
    """A run that fails or stops leaves the group. Runs that are behind the others first catch up."""

    def __init__(self, runs: Sequence[Run], signals: DeferredSignals) -> None:
        self.runs, self.signals, self.is_single = list(runs), signals, len(runs) == 1
        self.errors: list[Exception] = []
        self.stack: AgentStack | None = None

    def complete(self) -> None:
        """Raises the first error of any run, once the others have ended."""
        name, total = self.runs[0].agent.config.env.name, self.runs[0].settings.steps
        try:
            with ProgressBar(name, min(run.agent.steps for run in self.runs), total) as bar:
                for run in self.runs:
                    run.logs_progress, run.log_prefix = not bar.visible, self._format_prefix(run)
                self._handle_events(self.runs)  # an evaluation may have been interrupted
                while self.runs:
                    self.signals.raise_if_pending()
                    trained = self._advance_training()
                    for run in trained[:1]:
                        bar.update(run.agent.steps, run.agent.state.episodes.recent_returns)
                    self._handle_events(trained)
        except StopRequested:
            for run in self.runs:
                run.save_interrupted()
        if self.errors:
            raise self.errors[0]

    def _advance_training(self) -> list[Run]:
        """Train the runs that are at the lowest step, and return those that did not fail."""
        step, start_time = min(run.agent.steps for run in self.runs), time.perf_counter()
        runs = [run for run in self.runs if run.agent.steps == step]
        until = min(run.get_next_event_step() if run in runs else run.agent.steps for run in self.runs)
        agents, total = [run.agent for run in runs], runs[0].settings.steps
        if self.is_single:
            self._attempt(runs[0], lambda: agents[0].advance_training(until, total))
        else:
            if not self.stack or self.stack.agents != agents:
                self.stack = AgentStack(agents, _choose_thread_count(runs[0]))
            for index, error in self.stack.advance_training(until, total).items():
                self._remove_failed(runs[index], error)
        for run in runs:
            run.state.seconds += time.perf_counter() - start_time
        return [run for run in runs if run in self.runs]

    def _handle_events(self, runs: Sequence[Run]) -> None:
        for run in list(runs):
            if (
                self._attempt(run, run.handle_due_events)
                and run.is_complete
                and self._attempt(run, run.finish)
            ):
                self.runs.remove(run)

    def _attempt(self, run: Run, function: Callable[[], None]) -> bool:
        try:
            function()
        except Exception as error:
            self._remove_failed(run, error)
        return run in self.runs

    def _remove_failed(self, run: Run, error: Exception) -> None:
        self.runs.remove(run)
        self.errors.append(error)
        if not self.is_single:
            log.error("%s failed: %s", run.directory.path, error)
        run.record_error(error)

    def _format_prefix(self, run: Run) -> str:
        return "" if self.is_single else f"seed {run.agent.settings.seed}  "


def _choose_thread_count(run: Run) -> int | None:
    """The default of one thread suits one small network, but not a stack of them."""
    config, threads = run.agent.config, run.agent.settings.threads
    is_default = threads == read_env_defaults(config.env, config.spec)["threads"]
    return joblib.cpu_count(only_physical_cores=True) if is_default else threads
