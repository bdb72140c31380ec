"""Recognising the rows that a list was learned from."""

from collections.abc import Iterable

import numpy as np

from rulebound.base.arrays import Bools
from rulebound.learning.study import Study
from rulebound.rules.decision_list import DecisionList, column_kinds
from rulebound.tables.fingerprint import fingerprint, row_hashes
from rulebound.tables.table import Table

_TELLING_ROWS = 40  # with this many distinct rows, two samples do not agree on every count by chance


def fingerprints(study: Study, rules: DecisionList, subsets: Iterable[Bools] = ()) -> tuple[str, ...]:
    """Of the table and of these subsets of it, and of the columns that the list needs, in case others go."""
    found = [
        fingerprint(study.hashes),
        *(fingerprint(study.hashes[rows]) for rows in subsets if not rows.all()),
    ]
    needed = [study.target, *(study.table[name] for name in column_kinds(rules))]
    hashes = row_hashes(Table.of(needed, study.table.n_rows))
    if np.count_nonzero(np.diff(np.sort(hashes))) >= _TELLING_ROWS:
        found.append(fingerprint(hashes))
    return tuple(dict.fromkeys(found))
