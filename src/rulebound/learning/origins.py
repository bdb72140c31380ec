"""Recognising the rows that a list was learned from."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from rulebound.base.arrays import Bools, Words
from rulebound.learning.study import Study
from rulebound.rules.decision_list import DecisionList, column_kinds
from rulebound.tables.fingerprint import fingerprint, row_hashes
from rulebound.tables.table import Table

_TELLING_ROWS = 40  # with this many distinct rows, two samples do not agree on every count by chance
_TELLING_SHARE = 0.9  # where this share of rows are unique, two samples hardly ever share five given ones
# A tracer is the sum of the five least row hashes, so it gives away no single row. Model files hold it, and
# its definition must never change. If half of a table is training rows, its least 24 nearly always have them.
_TRACED_ROWS, _SEARCHED_ROWS = 5, 24


def fingerprints(study: Study, rules: DecisionList, subsets: Sequence[Bools] = ()) -> tuple[str, ...]:
    """Of the table and of these subsets of it, and of the columns that the list needs, in case others go.

    `subsets` has the usable rows, then the parts of them that made the list, if not all did.
    """
    found = [
        fingerprint(study.hashes),
        *(fingerprint(study.hashes[rows]) for rows in subsets if not rows.all()),
    ]
    needed = [study.target, *(study.table[name] for name in column_kinds(rules))]
    hashes = row_hashes(Table.of(needed, study.table.n_rows))
    if np.count_nonzero(np.diff(np.sort(hashes))) >= _TELLING_ROWS:
        found.append(fingerprint(hashes))
    for rows in subsets[1:] or subsets:
        if len(least := _least_hashes(study.hashes[rows], _TRACED_ROWS)):
            found.append(f"{int(least.sum()):016x}")
    return tuple(dict.fromkeys(found))


def contains_spent_rows(study: Study, rules: DecisionList) -> bool:
    """Whether the table has the list's training rows among others, as it does before a split."""
    tracers = [each for each in rules.origin.fingerprints if len(each) == 16] if rules.origin else []
    if not tracers:
        return False
    least = _least_hashes(study.hashes[study.usable], _SEARCHED_ROWS).tolist()
    sums = {sum(rows) % 2**64 for rows in combinations(least, _TRACED_ROWS)}
    return not {f"{each:016x}" for each in sums}.isdisjoint(tracers)


def _least_hashes(hashes: Words, count: int) -> Words:
    """None where rows recur so often that meeting one again would prove nothing."""
    distinct, repeats = np.unique(hashes, return_counts=True)
    telling = np.count_nonzero(repeats == 1) >= max(_TELLING_ROWS, _TELLING_SHARE * len(hashes))
    return distinct[: count * telling]
