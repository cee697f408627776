"""The `distrl` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import contextlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import DistRLError, EnvError
from .common import RISK_HELP, configure_logging


def main() -> None:
    if sys.argv[1:2] == ["train"]:
        del sys.argv[1]
        return train()
    arguments = vars(_build_parser().parse_args())
    with _report_errors():
        importlib.import_module(f".{arguments.pop('command')}", __name__).main(**arguments)


def train() -> None:
    with _report_errors():
        importlib.import_module(".training", __name__).main()


@contextlib.contextmanager
def _report_errors() -> Iterator[None]:
    configure_logging()
    sys.path.append(str(Path.cwd()))  # so that env.id=mylab:Env-v0 finds ./mylab.py, and it shadows nothing
    try:
        yield
    except DistRLError as error:
        if error.__cause__ and isinstance(error, EnvError):
            sys.excepthook(type(error.__cause__), error.__cause__, error.__cause__.__traceback__)
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="distrl",
        description="Deep distributional reinforcement learning.",
        epilog=RISK_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="train, or resume a run; `distrl train --help` lists the settings")

    def add_run_command(name: str, description: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=description, description=description)
        command.add_argument("run", type=Path, metavar="RUN", help="a run directory")
        command.add_argument("--trust", action="store_true", help="import any code that the run names")
        return command

    evaluate = add_run_command(
        "eval", "achieved and predicted risk, and calibration: RUN/eval.json and eval.png"
    )
    evaluate.add_argument("--episodes", type=int, help="default: 1000, or 30 on Atari")
    evaluate.add_argument(
        "--alpha", type=float, nargs="+", default=[], help="also act and report at these risk levels"
    )
    evaluate.add_argument(
        "--level", type=float, help="of the reported VaR and CVaR; default: each policy's own, or 0.1"
    )
    evaluate.add_argument(
        "--dataset", metavar="PATH", help="estimate from these logged episodes: RUN/estimates/"
    )
    play = add_run_command("play", "a video of an episode beside the predicted distributions: RUN/play.mp4")
    play.add_argument("--steps", type=int, default=1000, help="the maximum number of steps to record")
    for command in (evaluate, play):
        command.add_argument("--seed", type=int, default=1, help="one seed gives every run the same episodes")
        command.add_argument("--device", default="auto")
    export = add_run_command("export", "the policy as ONNX: RUN/policy.onnx")
    export.add_argument(
        "--named-inputs", action="store_true", help="an input for each array of a Dict or Tuple"
    )
    report = commands.add_parser(
        "report", help="tables and figures for the runs in a directory: ROOT/report/"
    )
    report.add_argument("root", type=Path, metavar="ROOT")
    report.add_argument("--level", type=float, default=0.1, help="of the reported CVaR; default: 0.1")
    return parser
