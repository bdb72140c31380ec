"""Time proofs: the whole warm `rb.learn` call, beside CORELS where a command for it is given.

    python benchmarks/proofs.py --data DATA/binary --corels "VENV/bin/python time_corels.py"

`race`, `hard` and `open` are the groups of `problems.json`. `noisy` has long lists of single conditions,
on tables cut at their quartiles. `threads` compares two threads with one, and `memory` runs out its time
on a problem that fills the memo.
"""

import argparse
import json
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from protocol import read_table

import rulebound as rb

GROUPS = ("race", "hard", "open", "noisy", "threads", "memory")


class Case(NamedTuple):
    group: str
    table: str
    max_conditions: int
    rule_penalty: float
    optimum: float | None = None
    rows: int | None = None  # a sample of this many


MORE_CASES = [
    Case("noisy", "heart_cleveland", 1, 0.02),
    Case("noisy", "heart_cleveland", 1, 0.005),
    Case("noisy", "titanic", 1, 0.001),
    Case("noisy", "compas_pycorels", 1, 0.003),
    Case("noisy", "compas_pycorels", 1, 0.002),
    Case("noisy", "tic_tac_toe", 1, 0.03),
    Case("noisy", "kr_vs_kp", 1, 0.01),
    Case("noisy", "kr_vs_kp", 1, 0.002),
    Case("noisy", "adult", 1, 0.012, rows=1000),
    Case("noisy", "bank_marketing", 1, 0.01, rows=1000),
    Case("noisy", "spambase", 1, 0.025, rows=1000),
    Case("threads", "german_credit", 1, 0.013),
    Case("threads", "titanic", 2, 0.004),
    Case("memory", "german_credit", 1, 0.002),
]


def cut_at_quartiles(table: pd.DataFrame) -> pd.DataFrame:
    """Yes/no columns, with the commonest class against the rest as the target."""
    columns = {}
    for name, column in table.iloc[:, :-1].items():
        if pd.api.types.is_numeric_dtype(column):
            columns |= {f"{name}<={cut}": column <= cut for cut in column.quantile([0.25, 0.5, 0.75])}
        else:
            values = sorted(column.dropna().unique())
            columns |= {f"{name}={value}": column == value for value in values[len(values) == 2 :]}
    varying = {name: column for name, column in columns.items() if column.nunique() > 1}
    return pd.DataFrame(varying | {"y": table.iloc[:, -1] != table.iloc[:, -1].mode()[0]}).astype(int)


def load(case: Case, options: argparse.Namespace) -> pd.DataFrame:
    ready = options.data / f"{case.table}.csv.gz"
    raw = (options.raw or options.data.parent / "open") / f"{case.table}.csv"
    table = pd.read_csv(ready) if ready.exists() else cut_at_quartiles(read_table(raw))
    return table if case.rows is None else table.sample(case.rows, random_state=0)


def time_learning(table: pd.DataFrame, case: Case, limit: float, threads: int = 1):
    """The search's result, and the median seconds of CPU and of the clock. Short runs are repeated."""
    cpu, wall = [], []
    while not wall or (len(wall) < 5 and sum(wall) < 2):
        started = time.process_time(), time.perf_counter()
        model = rb.learn(
            table,
            table.columns[-1],
            objective="error",
            rule_penalty=case.rule_penalty,
            max_rules=None,
            max_conditions=case.max_conditions,
            prove=True,
            time_limit=limit,
            n_jobs=threads,
        )
        cpu.append(time.process_time() - started[0])
        wall.append(time.perf_counter() - started[1])
    return model, statistics.median(cpu), statistics.median(wall)


def time_corels(table: pd.DataFrame, case: Case, options: argparse.Namespace) -> dict | None:
    """Its `objective` and `cpu_s`, or None if it ran out of time."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        table.to_csv(path, index=False)
        command = [*shlex.split(options.corels), str(path), str(case.max_conditions), str(case.rule_penalty)]
        try:
            done = subprocess.run(command, capture_output=True, check=True, timeout=options.corels_limit)
        except subprocess.TimeoutExpired:
            return None
    return json.loads(done.stdout.splitlines()[-1])


def measure(case: Case, options: argparse.Namespace) -> float | None:
    """Print one line. Returns how many times faster than CORELS the proof was, if both finished."""
    table = load(case, options)
    limit = options.memory_seconds if case.group == "memory" else options.limit
    model, cpu, wall = time_learning(table, case, limit, 2 if case.group == "memory" else 1)
    search, ratio = model.search, None
    outcome = "proved" if search.optimal else f"at least {search.lower_bound:.5f}"
    line = f"{case.group:8}{case.table:24}{case.max_conditions} {case.rule_penalty:<7}"
    line += f"{search.objective:.5f} {len(model.rules):2} rules, {outcome}, {cpu:7.3f} s"
    known = [] if case.optimum is None else [case.optimum]
    if case.group == "threads":
        other, _, shared_wall = time_learning(table, case, limit, threads=2)
        agreement = "the same list" if other.rules == model.rules else "ANOTHER LIST"
        line += f"; two threads {wall / shared_wall:.2f}x, {agreement}"
    elif options.corels and case.group in ("race", "noisy"):
        if (peer := time_corels(table, case, options)) is None:
            line += f"; CORELS over {options.corels_limit:g} s"
        else:
            ratio = peer["cpu_s"] / cpu if search.optimal else None
            known.append(peer["objective"])
            line += f"; CORELS {peer['objective']:.5f} in {peer['cpu_s']:5.1f} s, {peer['cpu_s'] / cpu:.0f}x"
    print(line, flush=True)
    if any(search.lower_bound > value + 1e-5 for value in known):
        sys.exit(f"The lower bound is above a known list's objective, {min(known)}.")
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="the folder with problems.json")
    parser.add_argument("--raw", type=Path, help="uncut tables, for `noisy`; by default `open` beside --data")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--only", nargs="*", help="the tables to use, by name")
    parser.add_argument(
        "--corels", help="a command that takes TABLE MAX_CONDITIONS RULE_PENALTY and prints JSON"
    )
    parser.add_argument("--corels-limit", type=float, default=90, help="seconds for each run of it")
    parser.add_argument("--limit", type=float, default=300, help="seconds for each proof")
    parser.add_argument("--memory-seconds", type=float, default=60)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rb.RuleboundWarning)
    cases = [
        Case(
            each["group"],
            each["file"].split(".")[0],
            each["max_conditions"],
            each["rule_penalty"],
            each["optimum"],
        )
        for each in json.loads((options.data / "problems.json").read_text())
    ]
    time_learning(load(cases[0], options), cases[0], options.limit)  # loads or compiles the kernels
    for group in options.groups:
        chosen = [
            c
            for c in cases + MORE_CASES
            if c.group == group and (not options.only or c.table in options.only)
        ]
        if ratios := [ratio for case in chosen if (ratio := measure(case, options))]:
            print(
                f"{group}: geometric mean {statistics.geometric_mean(ratios):.0f}x, least {min(ratios):.0f}x"
            )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"Peak memory of this process: {peak:.0f} MB")


if __name__ == "__main__":
    main()
