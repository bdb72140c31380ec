"""Two lists on the same rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from rulebound.base.arrays import Ints
from rulebound.tables.labels import Label


@dataclass(frozen=True, eq=False)
class Comparison:
    """This list against another, on every row that has a label."""

    rows: int
    changed_rows: Ints = field(repr=False)  # positions in the table, from 0
    changes: Mapping[tuple[Label, Label], int]  # (the other's label, this list's): rows
    fixed: int  # rows that this list gets right, and the other wrong
    broken: int  # the reverse
    by_class: Mapping[Label, tuple[int, int]] = field(default_factory=dict)  # those two, by the true class

    @property
    def changed(self) -> int:
        return len(self.changed_rows)

    @property
    def p_value(self) -> float:
        """McNemar's exact two-sided test that the two lists err equally often. It needs fresh rows."""
        fewer, more = sorted((self.fixed, self.broken))
        return min(1.0, 2 * float(special.betainc(more, fewer + 1, 0.5))) if more else 1.0

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "changed": self.changed,
            "changes": [{"from": old, "to": new, "rows": rows} for (old, new), rows in self.changes.items()],
            "fixed": self.fixed,
            "broken": self.broken,
            "by_class": [
                {"class": label, "fixed": fixed, "broken": broken}
                for label, (fixed, broken) in self.by_class.items()
            ],
            "p_value": self.p_value,
            "changed_rows": self.changed_rows.tolist(),
        }


def compare(classes: Sequence[Label], truth: Ints, given: Ints, other: Ints, positions: Ints) -> Comparison:
    """`truth`, `given` and `other` hold each row's position in `classes`."""
    changed = np.flatnonzero(given != other)
    pairs = Counter(zip(other[changed].tolist(), given[changed].tolist(), strict=True))
    fixed, broken = (
        np.bincount(truth[changed][labels[changed] == truth[changed]], minlength=len(classes)).tolist()
        for labels in (given, other)
    )
    return Comparison(
        rows=len(truth),
        changed_rows=positions[changed],
        changes={(classes[old], classes[new]): rows for (old, new), rows in sorted(pairs.items())},
        fixed=sum(fixed),
        broken=sum(broken),
        by_class=dict(zip(classes, zip(fixed, broken, strict=True), strict=True)),
    )
