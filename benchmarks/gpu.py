"""Run the CUDA tests and the speed benchmarks within a time budget, and write the figures to a JSON file.

The sections, in order:
  qr_dqn    preset=qr_dqn on Pong beside its peers, at the equal work that speed.py defines
  tests     pytest -m cuda
  phases    a vector step's time by phase, for preset=qr_dqn and the defaults
  defaults  the defaults on Pong, CartPole and MinAtar, at their own num_envs and at --envs
  peers     the other presets that have peers, beside them
  presets   the remaining presets

All of it runs in subprocesses with timeouts. A failure is recorded, does not stop the rest, and gives exit
status 1. Without a GPU, the CPU is timed.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --envs 4 --timing-seconds 0.1 --rounds 1    # a short check on a CPU
"""

import argparse
import collections
import contextlib
import importlib.metadata
import json
import os
import platform
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import torch
from peers import DEVICE, EMULATOR_THREADS
from phases import measure_phases
from speed import LIBRARY, PRESETS_WITH_PEERS, SpeedRunner, Workload, add_envs_argument, list_workloads
from worker import WorkerError

import distrl_torch as drl
from distrl_torch.config.defaults import list_options
from distrl_torch.runs.evaluations import write_json

ROOT = Path(__file__).resolve().parents[1]
SECTIONS = ("qr_dqn", "tests", "phases", "defaults", "peers", "presets")
NON_ATARI_PRESETS = ("cql", "d4pg", "hanabi_rainbow", "q2_opt", "qr_sac", "tqc")
AGENTS = ["defaults", *sorted(set(list_options("preset")) - {"none", *NON_ATARI_PRESETS})]
PACKAGES = ("torch", "numpy", "gymnasium", "ale-py", "sb3-contrib", "tianshou", "torchrl", "tensordict")
SETUP_SECONDS = 5
"""An estimate of the time to build and warm up one of distrl_torch's workloads."""
MIN_CORES_FOR_EARLY_WARMUP = 12
INTERRUPT_SECONDS = 5
"""The time that pytest gets to print its failures after SIGINT."""
CUDA_TEST_FILES = [
    str(path)
    for path in (Path(__file__).parents[1] / "tests").rglob("test_*.py")
    if "mark.cuda" in path.read_text()
]
"""The other files import extras that a CUDA host may lack."""


def describe_host():
    versions = {"python": platform.python_version(), LIBRARY: drl.__version__, "cuda": torch.version.cuda}
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return {"core_count": joblib.cpu_count(), "emulator_threads": EMULATOR_THREADS, "versions": versions}


def get_device_name():
    return torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU"


def run_cuda_tests(python, log_path, timeout):
    """Collects only the files with `mark.cuda`, since others import packages that the host may lack."""
    paths = [path for path in sorted(ROOT.glob("tests/**/test_*.py")) if b"mark.cuda" in path.read_bytes()]
    command = [
        python,
        "-m",
        "pytest",
        "-m",
        "cuda",
        *CUDA_TEST_FILES,
        "-v",
        "-rfE",
        "--tb=short",
        "--color=no",
    ]
    command += ["--continue-on-collection-errors", "--durations=5", *paths]
    has_xdist = subprocess.run([python, "-c", "import xdist"], capture_output=True).returncode == 0
    if has_xdist and (process_count := min(joblib.cpu_count() // 4, 4)) > 1:
        command += ["--numprocesses", str(process_count)]
    result = {"status": "ok", "log": log_path.name}
    with log_path.open("wb") as log:
        process = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log, start_new_session=True)
        try:
            if process.wait(timeout):
                result |= {"status": "failed", "error": f"pytest exited with code {process.returncode}."}
        except subprocess.TimeoutExpired:
            result |= {"status": "failed", "error": f"pytest did not finish within timeout={timeout:.0f} s."}
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(INTERRUPT_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    output = log_path.read_text(errors="replace")
    summary = output.strip().rpartition("\n")[2].strip("= ")
    if result["status"] == "ok" and "passed" not in summary:
        result |= {"status": "skipped", "error": "No CUDA test ran."}
    return result | {
        "summary": summary,
        "failures": re.findall(r"^(?:FAILED|ERROR) .*", output, re.MULTILINE),
    }


class Benchmark:
    def __init__(self, arguments):
        self.arguments, self.start_time = arguments, time.monotonic()
        self.runner = SpeedRunner(arguments.timeout, self.start_time + arguments.seconds)
        self.presets = ["none" if agent == "defaults" else agent for agent in arguments.agents]
        self.report = {
            "device": None,
            **describe_host(),
            "options": json.loads(json.dumps(vars(arguments), default=str)),
            "is_complete": False,
            "tests": None,
            "phases": [],
            "skipped_for_time": [],
        }

    def run(self):
        self.write_report()
        sections = self.arguments.sections
        if "qr_dqn" in sections:
            self.runner.start_peers(self.list_comparison("qr_dqn"))
        with contextlib.suppress(WorkerError):  # the sections then record why no subprocess works
            self.report["device"] = self.runner.call(get_device_name)
        for section in (section for section in SECTIONS if section in sections):
            getattr(self, f"run_{section}")()
            self.write_report()
        self.report["is_complete"] = not self.report["skipped_for_time"] and self.get_remaining_seconds() > 0

    def run_qr_dqn(self):
        self.compare(self.list_comparison("qr_dqn"), self.arguments.rounds)

    def run_tests(self):
        if not self.check_budget("tests", 4 * INTERRUPT_SECONDS):
            return
        # Nothing is timed during the tests, so with enough cores all peers can warm up and compile meanwhile.
        if "peers" in self.arguments.sections and self.report["core_count"] >= MIN_CORES_FOR_EARLY_WARMUP:
            for preset in PRESETS_WITH_PEERS[1:]:
                self.runner.start_peers(self.list_comparison(preset))
        timeout = min(self.arguments.test_timeout, self.get_remaining_seconds() - INTERRUPT_SECONDS)
        log_path = self.arguments.output.with_suffix(".pytest.log")
        self.report["tests"] = run_cuda_tests(self.arguments.pytest_python.absolute(), log_path, timeout)
        self.runner.wait_for_peers()

    def run_phases(self):
        envs, seconds = self.arguments.envs, self.arguments.timing_seconds
        for preset, num_envs in (("qr_dqn", envs), ("none", None), ("none", envs)):
            workload = Workload("pong", preset, num_envs)
            name = f"phases of {format_name(vars(workload))}"
            if preset in self.presets and self.check_budget(name, SETUP_SECONDS + 4 * seconds):
                result = {"task": "pong", "preset": preset, "num_envs": num_envs, "status": "ok"}
                try:
                    result |= self.runner.call(measure_phases, workload, seconds)
                except WorkerError as error:
                    result |= {"status": "failed", "error": str(error)}
                self.report["phases"].append(result)
                self.write_report()
                self.runner.release_agents()

    def run_defaults(self):
        for task in ("pong", "cartpole", "minatar") if "none" in self.presets else ():
            for num_envs in (None, self.arguments.envs):
                self.compare([Workload(task, "none", num_envs)])

    def run_peers(self):
        for preset in PRESETS_WITH_PEERS[1:]:
            self.compare(self.list_comparison(preset))

    def run_presets(self):
        for preset in self.presets:
            if preset not in ("none", *PRESETS_WITH_PEERS):
                self.compare(self.list_comparison(preset))

    def list_comparison(self, preset):
        """The workloads of `preset` on Pong, without those of other heads. Empty if `--agents` omits it."""
        workloads = list_workloads("pong", preset, self.arguments.envs) if preset in self.presets else []
        return [workload for workload in workloads if "head" not in dict(workload.options)]

    def compare(self, workloads, round_count=1):
        seconds = self.arguments.timing_seconds
        estimate = SETUP_SECONDS + 1.5 * seconds * round_count * len(workloads)
        if workloads and self.check_budget(format_name(vars(workloads[0])), estimate):
            self.runner.compare(workloads, seconds, round_count, self.write_report)

    def get_remaining_seconds(self):
        return self.runner.deadline - time.monotonic()

    def check_budget(self, name, estimated_seconds):
        """Whether the work fits in the remaining time. If not, it is recorded as skipped."""
        fits = estimated_seconds < self.get_remaining_seconds()
        if not fits:
            self.report["skipped_for_time"].append(name)
        print(f"{time.monotonic() - self.start_time:4.0f} s  {name}{'' if fits else ': skipped'}", flush=True)
        return fits

    def write_report(self):
        results = self.runner.results.values()
        self.report["speed"] = [result for result in results if result["samples"] or "error" in result]
        self.report["seconds"] = time.monotonic() - self.start_time
        write_json(self.arguments.output, self.report)


def format_name(result):
    agent = "defaults" if result["preset"] == "none" else result["preset"]
    return f"{agent} on {result['task']}" + (f", {result['num_envs']} envs" if result["num_envs"] else "")


def list_problems(report):
    """The name and the result of everything that failed or was skipped."""
    results = [("tests", report["tests"])] if report["tests"] else []
    results += [(f"{format_name(result)}, {result['label']}", result) for result in report["speed"]]
    results += [(f"phases of {format_name(result)}", result) for result in report["phases"]]
    return [(name, result) for name, result in results if result["status"] != "ok"]


def print_table(header, rows):
    if rows:
        print()
        for row in (header, ["---"] * len(header), *rows):
            print("|", " | ".join(row), "|")


def print_report(report):
    print(f"\n{report['device']}, {report['core_count']} cores, torch {report['versions']['torch']}")
    if tests := report["tests"]:
        print(f"CUDA tests: {tests['summary']}", *tests["failures"][:5], sep="\n")
    for name, result in list_problems(report):
        print(f"{result['status']}: {name}: {result['error'].strip().splitlines()[-1][:200]}")
    if report["skipped_for_time"]:
        print("skipped for lack of time:", "; ".join(report["skipped_for_time"]))
    phases, phase_rows = [result for result in report["phases"] if "host_ms" in result], {}
    for result in phases:
        for side in ("host", "device"):
            for phase, milliseconds in result[f"{side}_ms"].items():
                phase_rows.setdefault(f"{side}: {phase}", []).append(f"{milliseconds:.3f}")
    print_table(["ms", *map(format_name, phases)], [[name, *cells] for name, cells in phase_rows.items()])
    groups, rows = collections.defaultdict(list), []
    for result in (result for result in report["speed"] if result["samples"]):
        groups[format_name(result)].append(result)
    for name, results in groups.items():
        speeds = {result["label"]: f"{result['steps_per_second']:,.0f}" for result in results}
        row = [name, speeds.get(LIBRARY, "-"), "-", "-"]
        if peers := [result for result in results if result["peer"]]:
            fastest = max(peers, key=lambda result: result["steps_per_second"])
            speedup = f"{fastest['speedup']:.1f}x" if "speedup" in fastest else "-"
            row[2:] = f"{speeds[fastest['label']]} ({fastest['label']})", speedup
        rows.append(row)
    print_table(["steps/s", LIBRARY, "fastest peer", "speedup"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark.json"))
    parser.add_argument("--sections", nargs="+", default=SECTIONS, choices=SECTIONS)
    parser.add_argument("--agents", nargs="+", default=AGENTS, choices=AGENTS)
    add_envs_argument(parser, default=64)
    parser.add_argument("--seconds", type=float, default=450, help="the overall time budget")
    parser.add_argument("--timing-seconds", type=float, default=2, help="the minimum duration of a timing")
    parser.add_argument("--rounds", type=int, default=3, help="the timings of each workload of qr_dqn")
    parser.add_argument("--timeout", type=float, default=90, help="of each warm-up or timing, in seconds")
    parser.add_argument("--test-timeout", type=float, default=180, help="of pytest, in seconds")
    parser.add_argument("--pytest-python", type=Path, default=sys.executable, help="pytest's interpreter")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments)
    try:
        benchmark.run()
    finally:
        benchmark.runner.close()
        benchmark.write_report()
        print(f"Wrote {arguments.output} after {benchmark.report['seconds']:.0f} s.")
        print_report(benchmark.report)
    return int(any(result["status"] == "failed" for _, result in list_problems(benchmark.report)))


if __name__ == "__main__":
    sys.exit(main())
