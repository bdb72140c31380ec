"""A space laid out for the kernel that grows rules."""

from itertools import groupby

import numpy as np

from rulebound.base.arrays import Ints
from rulebound.prior.features import Feature, OrderedFeature
from rulebound.rules.condition import Operator
from rulebound.search.kernels.growing import FIRST_BIN, Bins, Histogram
from rulebound.search.space import Entry, Space

COLUMNS_PER_PASS = 16
_BLANK = 1  # a column's bin 0 stays empty, so that every run is a difference of running sums


def bins_of(space: Space) -> Bins:
    of_rows = np.empty((space.problem.n_rows, len(space.features)), dtype=np.uint16)
    columns, first_runs = [(0, 0)], [0]
    runs: list[tuple[int, int]] = []
    for index, own in groupby(space.entries, key=lambda entry: entry.feature):
        feature, entries, start = space.features[index], list(own), columns[-1][0]
        of_levels = _bins_of_levels(feature, entries)
        of_rows[:, index] = np.append(of_levels, _BLANK).astype(np.uint16).take(feature.levels.codes)
        last = int(of_levels.max())
        for entry in entries:
            runs += [(start + low, start + high) for low, high in _runs(entry, of_levels, last)]
            first_runs.append(len(runs))
        columns.append((start + last + 1, len(first_runs) - 1))
    return Bins(of_rows, np.array(columns), np.array(first_runs), np.array(runs), space.problem.groups)


def new_histogram(bins: Bins, n_classes: int, max_rules: int) -> Histogram:
    return Histogram(
        sums=np.zeros((n_classes, bins.columns[-1, FIRST_BIN], 2)),
        losses=np.zeros((max_rules + 1, n_classes)),
        columns=np.zeros(min(len(bins.columns) - 1, COLUMNS_PER_PASS), dtype=np.int64),
        estimate=np.zeros(17)[8:9],
    )


def _bins_of_levels(feature: Feature, entries: list[Entry]) -> Ints:
    named = np.array(sorted({level for entry in entries for level in entry.levels}), dtype=np.int64)
    if isinstance(feature, OrderedFeature):
        return _BLANK + 1 + np.searchsorted(named, np.arange(len(feature.levels)))
    bins = np.full(len(feature.levels), _BLANK + 1 + len(named))
    bins[named] = _BLANK + 1 + np.arange(len(named))
    return bins


def _runs(entry: Entry, of_levels: Ints, last: int) -> list[tuple[int, int]]:
    bins = [int(of_levels[level]) for level in entry.levels]
    match entry.operator:
        case Operator.IS_NULL:
            return [(0, _BLANK)]
        case Operator.IN:
            return [(each - 1, each) for each in bins]
        case Operator.NOT_IN | Operator.IS_NOT_NULL:
            return [(_BLANK, last), *((each, each - 1) for each in bins)]  # a backward run takes a bin away
    return [(bins[0], last)] if entry.side > 0 else [(_BLANK, bins[0])]
