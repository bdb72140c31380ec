"""What the rows that one rule decides cost, and how risky they are."""

import math

import numpy as np

from rulebound.base.arrays import Ints
from rulebound.search.exact.layout import LANES, Terms
from rulebound.search.exact.ticks import PAIR_NATS
from rulebound.search.kernels.bits import bare_inner
from rulebound.search.problem import CONCENTRATION

_SERIES_TICKS = np.float32(2 / PAIR_NATS * (1 - 1e-5))  # shaved by far more than single precision can add


@bare_inner
def misfit(terms: Terms, leaf: Ints) -> int:
    """`Objective.misfit` in ticks."""
    total, most = 0, 0
    for label in range(terms.classes):
        total += leaf[label]
        most = leaf[label] if leaf[label] > most else most
    if terms.ticks_per_nat == 0:
        return total - most
    nats = 0.0
    for label in range(terms.classes + 1):
        is_class = label < terms.classes
        prior = CONCENTRATION if is_class else CONCENTRATION * terms.classes
        seen = prior + (leaf[label] if is_class else total) * terms.tick
        halves = int(2 * seen) if 2 * seen < len(terms.log_gammas) else 0
        rise = terms.log_gammas[halves] if halves == 2 * seen else math.lgamma(seen)
        rise -= terms.log_gammas[int(2 * prior)]
        nats += -rise if is_class else rise
    return int(nats * terms.ticks_per_nat)


@bare_inner
def raise_to_entropies(rows: Ints) -> None:
    """From two rows of mistakes and two of right answers, put lower bounds on the entropy in the first two.

    The logarithm of a share is a series of terms of one sign, which is cut short.
    """
    for row in range(2):
        for lane in range(LANES):
            wrong, right = np.float32(rows[row, lane]), np.float32(rows[row + 2, lane])
            nats = np.float32(0)
            for own, other in ((wrong, right), (right, wrong)):
                ratio = other / (own + own + other + np.float32(1))
                square = ratio * ratio
                series = np.float32(1 / 5) + square * np.float32(1 / 7)
                nats += own * ratio * (np.float32(1) + square * (np.float32(1 / 3) + square * series))
            rows[row, lane] = np.int64(nats * _SERIES_TICKS)


@bare_inner
def risk(terms: Terms, leaf: Ints) -> float:
    """`class_probabilities` of the positive class."""
    total = 0.0
    for label in range(terms.classes):
        total += leaf[label] / terms.units[label] + CONCENTRATION
    return (leaf[terms.positive] / terms.units[terms.positive] + CONCENTRATION) / total
