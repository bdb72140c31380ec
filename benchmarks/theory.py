"""Time FIND-S and the top-down list learner on 100 variables, as the rows grow tenfold.

python benchmarks/theory.py [--rows 1000000] [--dtype uint8]
"""

import argparse
import time

import numpy as np

from rulebound.concepts import Conjunctions, DecisionLists

VARIABLES = 100
REPEATS = 5


def examples(rows, chance, dtype):
    generator = np.random.default_rng(0)
    return (generator.integers(100, size=(rows, VARIABLES), dtype=np.uint8) < 100 * chance).astype(dtype)


def conjunction(X):
    return X[:, :4].all(axis=1)


def alternating_list(X):
    """A rule for every variable: the first one that is 1 decides, and the labels alternate."""
    return np.where(X.any(axis=1), X.argmax(axis=1) % 2, 0)


CASES = (
    ("FIND-S", Conjunctions(VARIABLES), conjunction, 0.5),
    ("list, uniform", DecisionLists(VARIABLES), alternating_list, 0.5),
    # Each rule takes few rows, so all 100 are needed and each sees many rows: the learner's hard case.
    ("list, sparse", DecisionLists(VARIABLES), alternating_list, 0.02),
)


def measure(concepts, X, y):
    """The least CPU time of several runs, and the list."""
    seconds = []
    for _ in range(REPEATS):
        started = time.process_time()
        rules = concepts.consistent(X, y)
        seconds.append(time.process_time() - started)
    if (rules.predict(X[:100_000]) != y[:100_000]).any():
        raise SystemExit(f"{concepts!r} returned a list that does not fit.")
    return min(seconds), rules


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--dtype", default="uint8", choices=["bool", "uint8", "int64", "float64"])
    options = parser.parse_args()
    tenth = options.rows // 10
    print(f"| Learner | Rules | CPU s, {tenth:,} rows | CPU s, {options.rows:,} rows | Ratio |")
    print("|---|---|---|---|---|")
    for name, concepts, target, chance in CASES:
        X = examples(options.rows, chance, options.dtype)
        y = target(X)
        (small, _), (large, rules) = measure(concepts, X[:tenth], y[:tenth]), measure(concepts, X, y)
        print(f"| {name} | {len(rules)} | {small:.3f} | {large:.3f} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
