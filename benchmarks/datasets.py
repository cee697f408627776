"""Time and peak memory of `load_dataset` on CSV and Parquet tables, each in a fresh process.

python benchmarks/datasets.py [ROW_COUNT ...]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from distrl_torch.datasets import load_dataset

EPISODE_LENGTH = 100
CONCURRENT_EPISODES = 10
FEATURE_COUNT = 4


def write_tables(directory, row_count):
    """Interleaved episodes with text actions and boolean flags."""
    generator, rows = np.random.default_rng(0), np.arange(row_count)
    block, offset = np.divmod(rows, EPISODE_LENGTH * CONCURRENT_EPISODES)
    frame = pl.DataFrame(
        {
            "episode": block * CONCURRENT_EPISODES + rows % CONCURRENT_EPISODES,
            **{
                f"x{index}": generator.standard_normal(row_count, np.float32)
                for index in range(FEATURE_COUNT)
            },
            "action": pl.Series(["buy", "hold", "sell"]).gather(generator.integers(3, size=row_count)),
            "reward": generator.standard_normal(row_count).round(4),
            "terminated": offset // CONCURRENT_EPISODES == EPISODE_LENGTH - 1,
        }
    )
    frame.write_csv(directory / "logs.csv")
    frame.write_parquet(directory / "logs.parquet")


def measure_load(path):
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    dataset = load_dataset(path)
    wall_time, cpu_time = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    start_time = time.perf_counter()
    fingerprint = dataset.fingerprint
    return (
        f"{path.stat().st_size / 1e6:,.0f} | {wall_time:.2f} | {cpu_time:.2f} | {peak_bytes / 1e6:,.0f} | "
        f"{time.perf_counter() - start_time:.2f} | {fingerprint}"
    )


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def main():
    print("| rows | format | file (MB) | wall (s) | CPU (s) | peak RSS (MB) | hashing (s) | fingerprint |")
    print("|---" * 8 + "|")
    for row_count in [int(float(argument)) for argument in sys.argv[1:]] or [10**6, 10**7]:
        with tempfile.TemporaryDirectory() as directory:
            run_in_subprocess(write_tables, Path(directory), row_count)
            for suffix in ("csv", "parquet"):
                result = run_in_subprocess(measure_load, Path(directory, f"logs.{suffix}"))
                print(f"| {row_count:,} | {suffix} | {result} |", flush=True)


if __name__ == "__main__":
    main()
