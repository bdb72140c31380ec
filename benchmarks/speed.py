"""Threads, memory, start-up, prediction and the report, on the tables `adult` and `mushroom`.

Run it alone on the machine. It needs Linux.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import polars as pl
from protocol import data_parser

import rulebound as rb


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def run_command(*arguments: object, cache: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a whole process."""
    started, line = time.perf_counter(), [sys.executable, "-m", "rulebound", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(line, env=os.environ | {"NUMBA_CACHE_DIR": cache}, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{line} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def measure_commands(adult: Path, mushroom: Path) -> None:
    """First, since a child process inherits its parent's peak memory."""
    learn_adult = ("learn", adult, "--target", "income")
    target = mushroom.open().readline().strip().split(",")[-1]
    with tempfile.TemporaryDirectory() as cache:
        seconds, megabytes = run_command(*learn_adult, cache=cache)
        print(f"First run ever, on adult: {seconds:.1f} s, {megabytes:.0f} MB")
        seconds, _ = run_command("learn", mushroom, "--target", target, cache=cache)
        print(f"The next, on mushroom: {seconds:.1f} s")
        seconds, megabytes = run_command(*learn_adult, cache=cache)
        print(f"Again on adult: {seconds:.1f} s, {megabytes:.0f} MB")
    with tempfile.TemporaryDirectory() as cache:
        seconds, _ = run_command(
            *learn_adult, "--prove", "--max-rules", 1, "--max-conditions", 1, cache=cache
        )
        print(f"First run ever, with a proof: {seconds:.1f} s")


def measure_calls(adult: Path) -> None:
    table = pl.read_csv(adult)
    model = rb.learn(table, "income")
    one, two = (best_time(lambda jobs=jobs: rb.learn(table, "income", n_jobs=jobs), 5) for jobs in (1, 2))
    print(f"rb.learn on adult: {one:.2f} s on one thread, {two:.2f} s on two, {one / two:.2f} times as fast")
    long = pl.concat([table] * 40, rechunk=True)
    for name, rows in (("Polars", long), ("Arrow", long.to_arrow())):
        seconds = best_time(lambda rows=rows: model.predict(rows))
        print(f"predict on {name}: {len(long) / seconds / 1e6:.1f} million rows/s")
    with tempfile.TemporaryDirectory() as folder:
        print(f"Report on adult: {best_time(lambda: model.report(Path(folder, 'report.html')), 1):.2f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rb.RuleboundWarning)
    data = data_parser(__doc__).parse_args().data
    measure_commands(data / "adult.csv", data / "mushroom.csv")
    measure_calls(data / "adult.csv")
