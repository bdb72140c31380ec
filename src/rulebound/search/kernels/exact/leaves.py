"""What the rows that one rule decides cost, and how risky they are."""

import math

from rulebound.base.arrays import Ints
from rulebound.search.exact.layout import Terms
from rulebound.search.kernels.bits import bare_inner
from rulebound.search.problem import CONCENTRATION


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
def risk(terms: Terms, leaf: Ints) -> float:
    """`class_probabilities` of the positive class."""
    total = 0.0
    for label in range(terms.classes):
        total += leaf[label] / terms.units[label] + CONCENTRATION
    return (leaf[terms.positive] / terms.units[terms.positive] + CONCENTRATION) / total
