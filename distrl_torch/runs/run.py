"""Train in a run directory: log, evaluate and checkpoint on schedule, and resume from what is there."""

import contextlib
import functools
import logging
from dataclasses import asdict, dataclass, field
from typing import Any

from .. import checkpoint
from ..agent import Agent
from ..agent.callbacks import Callback, apply_callback
from ..analysis.summary import get_reporting_level, summarize_evaluation
from ..config.agent_config import AgentConfig
from ..config.defaults import Config
from ..config.schema import RunSettings
from ..envs import NoEnv
from ..errors import DivergenceError, EnvError, UsageError, require
from ..hardware import describe_device
from ..signals import DeferredSignals
from ..training.evaluation import Evaluation
from .best import BestCheckpoint, compute_objective
from .directory import RunDirectory
from .estimates import summarize_estimate
from .evaluations import EvaluationStore, count_final_episodes, write_json
from .loggers import create_logger
from .metrics import MetricsLog

log = logging.getLogger(__name__)

FINAL_UPDATE_RATIO = 1.0
INTERRUPTED_EXIT_CODE = 255
"""The code that wandb itself reports for Ctrl-C."""


@dataclass
class RunState:
    """The `run` entry of a checkpoint."""

    logged_at: int = 0
    metrics_size: int = 0
    seconds: float = 0.0
    """Training time, without evaluation and checkpoints."""
    evaluation: dict[str, Any] = field(default_factory=dict)


class Run:
    def __init__(
        self,
        agent_config: AgentConfig,
        settings: RunSettings,
        config: Config,
        directory: RunDirectory,
        signals: DeferredSignals,
        callback: Callback | None = None,
    ) -> None:
        self.settings, self.directory, self.signals = settings, directory, signals
        self.callback, self.is_stopped = callback, False
        self.logs_progress, self.log_prefix = True, ""
        self.agent = Agent.from_config(agent_config)
        self.trainer = self.agent.trainer  # before any file is written, since the replay may not fit
        self.shard_store = checkpoint.ReplayShardStore(directory.state_path.parent)
        self.state = self._load_checkpoint() if directory.state_path.exists() else RunState()
        self.shard_store.remove_orphans()
        require(
            self.agent.steps or not directory.summary_path.exists(),
            f"{directory.path} has no checkpoint, so it cannot be extended: use another run_dir.",
        )
        self.saved_at = self.agent.steps
        if (summary := directory.read_summary()).pop("stopped", False):  # it is unfinished from here on
            write_json(directory.summary_path, summary)
        directory.write_config(config)
        directory.error_path.unlink(missing_ok=True)
        self.metrics = MetricsLog(directory.metrics_path, self.state.metrics_size)
        self.logger = create_logger(settings.logger, directory.path, config, self.state.logged_at)
        self.exit_code = 1
        """What `close` reports to the logger."""
        self.writer = checkpoint.BackgroundWriter()
        self.best_checkpoint = BestCheckpoint(directory.best_path, self.writer)
        capacity = agent_config.settings.replay.capacity
        source = (
            agent_config.dataset.load()
            if agent_config.dataset and agent_config.is_offline
            else f"replay.capacity={capacity}"
        )
        log.info("Training on %s, with %s.", describe_device(self.agent.device), source)

    @property
    def is_complete(self) -> bool:
        return self.is_stopped or self.agent.steps >= self.settings.steps

    def get_next_event_step(self) -> int:
        settings, steps = self.settings, self.agent.steps
        intervals = settings.log.every, self.agent.settings.eval.every, settings.checkpoint.every
        return min(settings.steps, *((steps // every + 1) * every for every in intervals if every))

    def finish(self) -> None:
        self.writer.wait()
        write_json(self.directory.summary_path, self._build_summary())
        self.exit_code = 0

    def save_interrupted(self) -> None:
        self.exit_code = INTERRUPTED_EXIT_CODE
        self.save_checkpoint(blocking=True)
        log.warning(
            "%sSaved at step %d. The same command resumes the run.", self.log_prefix, self.agent.steps
        )

    def record_error(self, error: Exception) -> None:
        with contextlib.suppress(OSError):
            self.directory.error_path.write_text(f"{type(error).__name__}: {error}\n", "utf-8")
        if isinstance(error, EnvError):  # the agent's state is still consistent
            self.save_checkpoint(blocking=True)

    def save_checkpoint(self, blocking: bool = False) -> None:
        """Copy the state now, and write it in the background."""
        self.writer.wait()  # one checkpoint at a time, and its error is raised here
        replay = self.agent.state.replay if self.settings.checkpoint.replay else None
        self.state.metrics_size = self.metrics.size
        contents = self.agent.to_checkpoint(replay is not None) | {"run": asdict(self.state)}
        shards = self.shard_store.save(replay.storage, self.writer) if replay else []
        self.writer.submit(self.metrics.sync)
        self.writer.submit(checkpoint.write_file, self.directory.state_path, contents | {"shards": shards})
        self.writer.submit(self.shard_store.remove_unlisted, shards)
        self.saved_at = self.agent.steps
        if blocking:
            self.writer.wait()

    def close(self) -> None:
        self.writer.close()
        self.logger.close(self.exit_code)
        if self.agent.state.collector:
            self.agent.state.collector.close()

    def _load_checkpoint(self) -> RunState:
        contents, replay = checkpoint.migrate_run(self.directory.path), self.agent.state.replay
        state = contents["state"]
        if replay and "replay" in state:
            checkpoint.restore_replay(replay, contents, self.shard_store)
            state["replay"] = replay.state_dict()
        self.agent.load_state_dict(state)
        log.info("Resuming %s from step %d.", self.directory.path, self.agent.steps)
        if self.directory.summary_path.exists() and not self.directory.read_summary():
            log.warning(
                "%s is corrupt, and will be rebuilt from the checkpoint.", self.directory.summary_path
            )
        return RunState(**contents["run"])

    def _is_due(self, every: int, last_step: int) -> bool:
        steps = self.agent.steps
        return steps > last_step and (
            steps >= self.settings.steps or (every > 0 and steps // every > last_step // every)
        )

    def handle_due_events(self) -> None:
        eval_settings, logged_at = self.agent.settings.eval, self.state.logged_at
        if self.is_complete:
            self.agent.update_predictor(FINAL_UPDATE_RATIO)
        evaluates = eval_settings.episodes > 0 and self._is_due(eval_settings.every, logged_at)
        if evaluates or self._is_due(self.settings.log.every, logged_at):
            self._log_metrics(self._evaluate() if evaluates else [])
            if self.is_complete:
                return self.save_checkpoint()
        if self._is_due(self.settings.checkpoint.every, self.saved_at):
            self.save_checkpoint()

    def _evaluate(self) -> list[float]:
        """The log and `best.pt` always use `eval.episodes`, so that their evaluations are comparable."""
        agent, config, settings = self.agent, self.agent.config, self.agent.settings
        if isinstance(config.env, NoEnv):
            return self._estimate_offline()
        evaluate = functools.partial(
            agent.evaluate,
            seed=settings.seed,
            poll=self.signals.raise_if_pending,
            is_predicted=self.is_complete,
        )
        evaluation = evaluate(settings.eval.episodes)
        self.state.evaluation = _describe_returns(evaluation)
        objective = compute_objective(config.risk, evaluation.returns)
        self.eval_metrics = self.state.evaluation | {"eval_objective": objective}
        if self.is_complete:
            episodes = count_final_episodes(config, agent.steps, float(evaluation.lengths.mean()))
            self._store_final_evaluation(
                evaluate(episodes) if episodes > settings.eval.episodes else evaluation
            )
        self.best_checkpoint.update(agent, objective)
        return evaluation.returns.tolist()

    def _estimate_offline(self) -> list[float]:
        """Without an environment there are no episodes, and only the final policy is estimated."""
        agent, self.state.evaluation = self.agent, {}
        if self.is_complete and agent.config.dataset:
            self.directory.estimate_path.unlink(missing_ok=True)  # that of an earlier step
            try:
                summary = summarize_estimate(agent, agent.config.dataset.load(), agent.settings.seed)
            except (UsageError, DivergenceError) as error:
                log.warning("The policy has no estimate. %s", error)
            else:
                write_json(self.directory.estimate_path, summary)
                self.state.evaluation = {"estimated_return_mean": summary["estimated"]["mean"]["value"]}
        self.eval_metrics = self.state.evaluation
        return []

    def _store_final_evaluation(self, evaluation: Evaluation) -> None:
        config, self.state.evaluation = self.agent.config, _describe_returns(evaluation)
        level = get_reporting_level(config.risk)
        summary = summarize_evaluation(evaluation, level, predicts_returns=config.predicts_returns)
        store = EvaluationStore(self.directory.evaluation_path)
        store.add({"seed": config.settings.seed, "steps": self.agent.steps} | summary)

    def _log_metrics(self, eval_returns: list[float]) -> None:
        train_returns = self.agent.state.episodes.unlogged_returns
        row = {"step": self.agent.steps, **self._get_throughput(), **self.trainer.pop_metrics()}
        row |= self.eval_metrics if eval_returns else {}
        if apply_callback(self.callback, self.agent, row) and not self.is_complete:
            self.is_stopped = True
            self.agent.update_predictor(FINAL_UPDATE_RATIO)
            if self.agent.settings.eval.episodes:
                eval_returns = self._evaluate()
                row |= self.eval_metrics
        self.metrics.append(row)
        self.logger.log_row(row, {"train_returns": train_returns, "eval_returns": eval_returns})
        if self.logs_progress and (
            eval_returns or self._is_due(self.settings.steps // 20, self.state.logged_at)
        ):
            keys = [key for key in ("train_return", "eval_return_mean", "steps_per_second") if key in row]
            values = "  ".join(f"{key} {row[key]:.5g}" for key in keys)
            log.info("%sstep %d  %s", self.log_prefix, row["step"], values)
        self.state.logged_at = self.agent.steps

    def _get_throughput(self) -> dict[str, float]:
        steps, seconds = self.agent.steps, self.state.seconds
        frames = steps * self.agent.config.env.frames_per_step
        return {"frames": frames, "seconds": seconds, "steps_per_second": steps / seconds}

    def _build_summary(self) -> dict[str, Any]:
        agent, env, recent = self.agent, self.agent.config.env, self.agent.state.episodes.recent_returns
        return {
            "env": env.name,
            "protocol": env.protocol_name,
            "device": str(agent.device),
            "steps": agent.steps,
            "updates": agent.state.counters.updates,
            "batch_size": agent.settings.batch_size,
            "episodes": agent.state.episodes.episode_count,
            **self._get_throughput(),
            "train_return_mean": sum(recent) / len(recent) if recent else None,
            "eval_return_mean": None,
            **(self.state.evaluation if agent.settings.eval.episodes else {}),
            **({"stopped": True} if self.is_stopped else {}),
        }


def _describe_returns(evaluation: Evaluation) -> dict[str, Any]:
    returns = evaluation.returns
    return {"eval_return_mean": float(returns.mean()), "eval_return_std": float(returns.std())}
