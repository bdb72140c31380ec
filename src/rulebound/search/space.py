"""The pool of conditions on a table, and the `Problem` of choosing among them."""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulebound.base.arrays import Floats, Ints, Words
from rulebound.prior.features import Feature, OrderedFeature, Split, make_feature
from rulebound.rules.condition import NULL_TESTS, Condition, Operator
from rulebound.search.objectives import Pricing
from rulebound.search.problem import Candidate, Limits, Problem, pack
from rulebound.tables.table import Table

_OPPOSITE_TEST = dict(zip(NULL_TESTS, reversed(NULL_TESTS), strict=True))


class Entry(NamedTuple):
    """A condition of the pool. Sorted, a group's entries lie together, thresholds in their order."""

    feature: int
    side: int  # tells a column's `<=` from its `>`, since a rule may have one of each
    levels: tuple[int, ...]
    operator: Operator

    @property
    def split(self) -> Split:
        return Split(self.operator, self.levels)


class Space:
    """Nothing in it depends on the order of the table's rows."""

    problem: Problem
    entries: list[Entry]
    bits: Floats  # of each entry, its column included

    def __init__(
        self,
        table: Table,
        labels: Ints,
        weights: Floats | None,
        pricing: Pricing,
        limits: Limits,
        directions: Mapping[str, int] | None = None,
        *,
        clearing: bool = False,
    ) -> None:
        """With `clearing`, no rule is riskier than one after it, and none goes against `directions`."""
        self.pricing, self._limits = pricing, limits
        self._directions, self._clearing = directions or {}, clearing
        order = np.argsort(labels, kind="stable") if weights is None else np.lexsort((weights, labels))
        self._labels = labels[order]
        self._weights = np.ones(len(order)) if weights is None else weights[order]
        self.features: list[Feature] = []
        self._opposites: dict[Entry, Entry] = {}  # shared with the copies
        splits = []
        for column in table.columns.values():
            feature = make_feature(column.take(order), None if weights is None else self._weights)
            if own := feature.splits(self._labels, self._weights):
                splits += [(len(self.features), split) for split in own]
                self.features.append(feature)
        self._fill(sorted(self.entry(*each) for each in splits), {})

    @property
    def complete(self) -> bool:
        """Whether the pool has every threshold and every set of categories."""
        return all(feature.complete for feature in self.features)

    def entry(self, feature: int, split: Split) -> Entry:
        ordered = isinstance(self.features[feature], OrderedFeature)
        return Entry(
            feature, self.features[feature].side(split) if ordered else 0, split.levels, split.operator
        )

    def opposite(self, entry: Entry) -> Entry:
        if entry not in self._opposites:
            if entry.operator in NULL_TESTS:
                other = entry._replace(operator=_OPPOSITE_TEST[entry.operator])
            else:
                other = self.entry(entry.feature, self.features[entry.feature].opposite(entry.split))
            self._opposites |= {entry: other, other: entry}
        return self._opposites[entry]

    def condition(self, position: int) -> Condition:
        entry = self.entries[position]
        return self.features[entry.feature].condition(entry.split)

    def conditions(self, rule: Iterable[int]) -> tuple[Condition, ...]:
        """In the order of the table's columns, and a range's lower end first."""
        order = sorted(rule, key=lambda each: (self.entries[each].feature, -self.entries[each].side))
        return tuple(map(self.condition, order))

    def candidate(self, rules: Iterable[Iterable[Entry]]) -> Candidate:
        return tuple(tuple(sorted(self.positions[entry] for entry in rule)) for rule in rules)

    def entries_of(self, candidate: Candidate) -> list[list[Entry]]:
        return [[self.entries[position] for position in rule] for rule in candidate]

    def extended(self, entries: Iterable[Entry]) -> "Space":
        """A copy with these entries and their opposites too. Positions in the pool change."""
        added = {each for entry in entries for each in (entry, self.opposite(entry))} - self.positions.keys()
        if not added:
            return self
        larger = copy.copy(self)
        known = dict(zip(self.entries, zip(self.bits, self.problem.truth, strict=True), strict=True))
        larger._fill(sorted([*self.entries, *added]), known)
        return larger

    def repriced(self, pricing: Pricing) -> "Space":
        other = copy.copy(self)
        other.pricing = pricing
        other.problem = replace(
            self.problem,
            objective=pricing.objective(self._limits.max_conditions),
            condition_costs=other._condition_costs(),
        )
        return other

    def _fill(self, entries: list[Entry], known: Mapping[Entry, tuple[float, Words]]) -> None:
        self.entries = entries
        self.positions = {entry: position for position, entry in enumerate(entries)}
        self.bits = np.empty(len(entries))
        truth = np.empty((len(entries), -(-len(self._labels) // 64)), dtype=np.uint64)
        new: dict[int, list[int]] = {}
        for position, entry in enumerate(entries):
            if entry in known:
                self.bits[position], truth[position] = known[entry]
            else:
                new.setdefault(entry.feature, []).append(position)
        for index, positions in new.items():
            feature, splits = self.features[index], [entries[each].split for each in positions]
            self.bits[positions] = math.log2(len(self.features)) + feature.bits(splits)
            for position, split in zip(positions, splits, strict=True):
                truth[position] = pack(feature.passes(split))
        self._trends = np.array([self._trend(entry) for entry in entries], dtype=np.int64)
        self.problem = Problem(
            truth=truth,
            condition_costs=self._condition_costs(),
            groups=np.array([3 * entry.feature + entry.side + 1 for entry in entries], dtype=np.int64),
            trends=np.full_like(self._trends, -1) if self._clearing else self._trends,
            labels=self._labels,
            weights=self._weights,
            objective=self.pricing.objective(self._limits.max_conditions),
            limits=self._limits,
        )

    def _condition_costs(self) -> Floats:
        return np.where(self._clearing & (self._trends > 0), math.inf, self.bits * self.pricing.nats_per_bit)

    def _trend(self, entry: Entry) -> int:
        feature = self.features[entry.feature]
        direction = self._directions.get(feature.name)
        return direction * feature.side(entry.split) if direction else 0
