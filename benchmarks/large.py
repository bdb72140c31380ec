"""`rulebound learn` on generated Parquet files of 15 columns, with a planted list and 2% of labels flipped.

    python benchmarks/large.py --rows 3000000 30000000

For each size it prints the whole command's time and peak memory, beside one DuckDB pass that hashes every
column.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

NOISE = 0.02
PLANTED = """CASE
    WHEN amount > 900 AND channel = 'web' THEN 'fraud'
    WHEN age <= 25 AND score > 0.7 THEN 'fraud'
    WHEN region IN ('north', 'west') AND visits > 40 THEN 'fraud'
    ELSE 'fine' END"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def rows_sql(n_rows: int, seed: int) -> str:
    def draw(column: int) -> str:
        return f"((hash(hash(i) + {1000 * seed + column}::UHUGEINT) >> 11) / 9007199254740992)"

    def pick(column: int, values: str) -> str:
        return f"{values.split()}[1 + floor({draw(column)} * {len(values.split())})::INT]"

    columns = [
        f"round({draw(0)} * 1000, 2) AS amount",
        f"(18 + floor({draw(1)} * 70))::INT AS age",
        f"{draw(2)} AS score",
        f"floor({draw(3)} * 50)::BIGINT AS visits",
        f"{pick(4, 'web shop phone post')} AS channel",
        f"{pick(5, 'north south east west centre')} AS region",
        f"{draw(6)} < 0.3 AS member",
        f"DATE '2020-01-01' + floor({draw(7)} * 1500)::INT AS opened",
        f"CASE WHEN {draw(8)} > 0.1 THEN round({draw(9)} * 200, 1) END AS balance",
        *(f"{draw(10 + each)} AS noise_{each}" for each in range(5)),
    ]
    flipped = f"({PLANTED} = 'fraud') <> ({draw(20)} < {NOISE})"
    return (
        f"SELECT * EXCLUDE (i), IF({flipped}, 'fraud', 'fine') AS outcome"
        f" FROM (SELECT i, {', '.join(columns)} FROM range({n_rows}) AS rows(i))"
    )


def measure(*command: str) -> Run:
    """In a process of its own, so that its peak memory is its own."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)[:200]} failed")
    return Run(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def query(sql: str) -> Run:
    """Its output is the result, then the seconds that it took without starting Python."""
    program = (
        "import duckdb, sys, time; duckdb.sql('SET enable_progress_bar = false');"
        "started = time.perf_counter();"
        "print(*duckdb.execute(sys.argv[1]).fetchone(), time.perf_counter() - started)"
    )
    return measure(sys.executable, "-c", program, sql)


def report(n_rows: int, folder: Path, scratch: Path) -> None:
    path, saved = folder / f"planted_{n_rows}.parquet", scratch / "model.json"
    if not path.exists():
        query(f"COPY ({rows_sql(n_rows, seed=0)}) TO '{path}'")
    passes = [query(f"SELECT sum(hash(*COLUMNS(*))) FROM '{path}'") for _ in range(3)]
    one_pass = min(float(each.output.split()[-1]) for each in passes)
    command = (sys.executable, "-m", "rulebound")
    run = measure(*command, "learn", str(path), "--target", "outcome", "--json", "--out", str(saved))
    figures, learned = json.loads(run.output), measure(*command, "export", str(saved), "--to", "sql").output
    differ = query(f"SELECT avg((({learned}) <> {PLANTED})::INT) FROM ({rows_sql(1_000_000, seed=1)})")
    predicting = measure(*command, "predict", str(saved), str(path), "--out", str(scratch / "labels.parquet"))
    print(
        f"{n_rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB\n{figures['text']}\n"
        f"  differs from the planted list on {float(differ.output.split()[0]):.4%} of new rows\n"
        f"  error bound {figures['certificate']['error_bound']:.4%}\n"
        f"  sample {figures['sampling']}\n"
        f"  one pass: {one_pass:.1f} s, {min(each.cpu_seconds for each in passes):.1f} CPU s\n"
        f"  learn:    {run.seconds:.1f} s ({run.seconds / one_pass:.1f} passes), "
        f"{run.cpu_seconds:.1f} CPU s, {run.megabytes:,.0f} MB at most\n"
        f"  predict:  {predicting.seconds:.1f} s, {predicting.cpu_seconds:.1f} CPU s, "
        f"{predicting.megabytes:,.0f} MB at most\n",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[3_000_000, 30_000_000])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the files for another run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for n_rows in arguments.rows:
            report(n_rows, arguments.keep or Path(scratch), Path(scratch))


if __name__ == "__main__":
    main()
