"""The prefix code over lists: a list of `b` bits has prior probability `2^-b`, and these sum to 1 at most.

A list is its rules, each opened by "one more", then "stop". A rule is its number of conditions, then each
condition as a column, an operator and a value. Labels come last.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rulebound.prior.column_code import ColumnCode
from rulebound.prior.escapes import spelled_out_bits
from rulebound.rules.condition import Condition
from rulebound.rules.decision_list import DecisionList, Rule
from rulebound.tables.labels import Label, label_key
from rulebound.tables.table import Column, Kind, Table

_ONE_MORE = 7 / 8
STOP_BITS = -math.log2(1 - _ONE_MORE)
_NEW_LABEL = 1 / 16


def rule_bits(n_conditions: int) -> float:
    """The bits of a rule before its conditions' own.

    Each further condition is half as likely. The conditions can be listed in `n!` orders that are all the
    same rule, which gets the chance of them all.
    """
    return -math.log2(_ONE_MORE) + n_conditions - math.lgamma(n_conditions + 1) / math.log(2)


def column_code(column: Column) -> ColumnCode:
    """The code whose reference is all of `column`, with text taken exactly as it is spelt."""
    blank = column.missing()
    cells = column.values[~blank]
    if column.kind is Kind.TEXT:
        counts = Counter(column.categories[code] for code in cells)
        categories = sorted(counts)
        masses = np.array([counts[each] for each in categories], dtype=np.float64)
        return ColumnCode(column.kind, np.empty(0), masses, bool(blank.any()), categories)
    values, repeats = np.unique(cells, return_counts=True)
    return ColumnCode(column.kind, values, repeats.astype(np.float64), bool(blank.any()))


class ListCode:
    """A code for every list over `n_columns` columns, built from `reference` rows and their labels."""

    def __init__(self, reference: Table, labels: Sequence[Label], n_columns: int) -> None:
        self._reference = reference
        self._known_labels = frozenset(map(label_key, labels))
        self._column_bits = math.log2(max(n_columns, 1))
        self._codes: dict[str, ColumnCode] = {}

    def bits(self, rules: DecisionList) -> float:
        return self.prefix_bits(rules)[-1]

    def prefix_bits(self, rules: DecisionList) -> list[float]:
        """At [i], the bits of the list cut off after its first `i` rules, with its else kept."""
        known = set(self._known_labels)
        running = [STOP_BITS + self._label_bits(rules.default, known)]
        for rule in rules.rules:
            running.append(running[-1] + self.test_bits(rule) + self._label_bits(rule.label, known))
        return running

    def test_bits(self, rule: Rule) -> float:
        """The bits of a rule without its label."""
        conditions = dict.fromkeys(rule.conditions)
        return rule_bits(len(conditions)) + math.fsum(map(self.condition_bits, conditions))

    def condition_bits(self, condition: Condition) -> float:
        if condition.column not in self._codes:
            self._codes[condition.column] = column_code(self._reference[condition.column])
        return self._column_bits + self._codes[condition.column].bits(condition)

    @staticmethod
    def _label_bits(label: Label, known: set[str | float]) -> float:
        """A label that the reference lacks is spelt out once, and then joins `known`."""
        key = label_key(label)
        if key in known:
            return math.log2(len(known) / (1 - _NEW_LABEL))
        known.add(key)
        return spelled_out_bits(key) + 1 - math.log2(_NEW_LABEL)  # one bit tells text from a number
