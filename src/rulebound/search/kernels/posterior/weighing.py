"""A list's prior and likelihood, kept apart so that only the likelihood is tempered.

Lists are laid out as in `scoring.py`, with each rule's conditions rising. Nothing is ever repaired: a list
outside the space has no weight.
"""

import math
from typing import NamedTuple

import numpy as np

from rulebound.base.arrays import Floats, Ints, Words
from rulebound.search.kernels.bits import popcount
from rulebound.search.kernels.posterior.inlining import inlined
from rulebound.search.kernels.scoring import CLASS, FIRST_WORD, N_WORDS, OFFSET, log_gamma, take_rows

SHARES, FLIPS = range(2)


class Weighing(NamedTuple):
    truth: Words
    segments: Ints
    segment_weights: Floats
    row_weights: Floats  # empty, unless the weights are too various to have a segment each
    condition_costs: Floats
    rule_costs: Floats
    min_rows: int
    kind: int  # of likelihood
    parameter: float  # the concentration, or the cost of a row that does not show its cell's label
    log_gammas: Floats


class Track(NamedTuple):
    """What reaches each rule of one list. The last two rows of `undecided` and `left` are scratch."""

    undecided: Words  # [rule, word]
    left: Ints  # [rule, segment]
    spent: Floats  # [rule]: the misfit of the rules before it
    counts: Floats  # [rule, class], with a last row of scratch


@inlined
def price(weighing: Weighing, rules: Ints) -> float:
    total, rule = 0.0, 0
    while rules[rule, 0] > 0:
        total += weighing.rule_costs[rules[rule, 0]]
        for slot in range(1, rules[rule, 0] + 1):
            total += weighing.condition_costs[rules[rule, slot]]
        rule += 1
    return total


@inlined
def _cell_misfit(weighing: Weighing, counts: Floats, cell: int) -> float:
    """Minus the log likelihood, less what all lists share. It is never negative, so a sum can stop early."""
    n_classes, parameter = counts.shape[1], weighing.parameter
    total, own, largest = 0.0, 0.0, 0.0
    for label in range(n_classes):
        count = counts[cell, label]
        total += count
        if weighing.kind == SHARES:
            own += log_gamma(weighing.log_gammas, 0, count, parameter)
        elif label == 0 or parameter * count > largest:
            largest = parameter * count
    if weighing.kind == SHARES:
        return log_gamma(weighing.log_gammas, 1, total, parameter * n_classes) - own
    for label in range(n_classes):
        own += math.exp(parameter * counts[cell, label] - largest)
    return (parameter > 0) * parameter * total - largest - math.log(own / n_classes)


@inlined
def _weight_taken(weighing: Weighing, undecided: Words, segment: int, source: int, target: int) -> float:
    """Of a segment's rows in `source`, less those in `target` unless that is -1."""
    total, offset = 0.0, weighing.segments[segment, OFFSET]
    for word in range(weighing.segments[segment, N_WORDS]):
        rows = undecided[source, offset + word]
        if target >= 0:
            rows ^= undecided[target, offset + word]
        first = 64 * (weighing.segments[segment, FIRST_WORD] + word)
        while rows:
            rest = rows & (rows - np.uint64(1))
            total += weighing.row_weights[first + popcount((rows ^ rest) - np.uint64(1))]
            rows = rest
    return total


@inlined
def misfit(weighing: Weighing, track: Track, rules: Ints, first: int, ceiling: float, keep: bool) -> float:
    """Of a list that matches the track before rule `first`. With `keep`, the track becomes this list's.

    It is infinite above `ceiling`, and where a rule or the else decides too few rows.
    """
    left, counts, segments = track.left, track.counts, weighing.segments
    spare = len(left) - 2
    total, source, rule = track.spent[first], first, first
    while True:
        is_else = rules[rule, 0] == 0
        target = -1 if is_else else rule + 1 if keep else spare + (source == spare)
        cell, n_rows = rule if keep else len(counts) - 1, 0
        for label in range(counts.shape[1]):
            counts[cell, label] = 0.0
        for segment in range(len(segments)):
            taken = left[source, segment]
            if not is_else:
                taken = take_rows(
                    weighing.truth, segments, segment, rules, rule, track.undecided, source, target
                )
                left[target, segment] = left[source, segment] - taken
            weight = taken * weighing.segment_weights[segment]
            if len(weighing.row_weights):
                weight = _weight_taken(weighing, track.undecided, segment, source, target)
            counts[cell, segments[segment, CLASS]] += weight
            n_rows += taken
        if n_rows < (1 if is_else else weighing.min_rows):
            return math.inf
        total += _cell_misfit(weighing, counts, cell)
        if total > ceiling:
            return math.inf
        if is_else:
            return total
        source, rule = target, rule + 1
        if keep:
            track.spent[rule] = total
