"""Lists that divide the training rows into the same cells with the same labels, shown as one.

Such lists differ in the order of their rules or in how they word them. They give every training row the
same probabilities, and may still differ on new rows.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from rulebound.base.arrays import Floats, Ints, Words
from rulebound.inference.graph import Graph
from rulebound.inference.lists import Lists
from rulebound.inference.patterns import Patterns
from rulebound.inference.target import Target
from rulebound.search.problem import pack

N_LEADERS = 20
_EXACT_CANDIDATES, _EXACT_DIVISIONS = 2000, 60


def exact_leaders(
    graph: Graph, target: Target, patterns: Patterns, log_total: float
) -> tuple[Lists, tuple[int, ...]]:
    """The divisions that the most probable lists make, each with the probability of all lists that make it."""
    top = graph.top(_EXACT_CANDIDATES, target.likelihood)
    cells = [
        _cells(patterns.passing[top.rules[top.cells(each)][:-1]], patterns.everyone[0])
        for each in range(len(top))
    ]
    families = _families(top, range(len(top)), cells)
    families.sort(key=lambda family: -round(math.log(top.chances[family].sum() + 1e-300), 9))
    firsts = [family[0] for family in families[:_EXACT_DIVISIONS]]
    leaders, priors = top.take(firsts), np.exp(-target.prices(patterns.rules))
    totals, numbers = zip(
        *(_prior_of_division(cells[each], target, patterns, priors) for each in firsts), strict=True
    )
    own_prices = np.add.reduceat(np.append(target.prices(patterns.rules), 0)[leaders.rules], leaders.starts)
    log_chances = target.log_scores(leaders, patterns.rules) + own_prices + totals - log_total
    order = np.argsort(-log_chances.round(9), kind="stable")[:N_LEADERS]
    return replace(leaders, chances=np.exp(log_chances)).take(order), tuple(numbers[each] for each in order)


def sampled_leaders(
    ranked: Lists, visits: Ints, rules: Ints, target: Target
) -> tuple[Lists, tuple[int, ...]]:
    """The divisions that were drawn most, with their shares of the draws. `visits` is [list, chain].

    A division that only one chain drew may be where that chain stuck, so those follow, the best list first.
    """
    everyone = pack(np.ones(target.problem.n_rows, dtype=np.bool_))
    truth = np.vstack([target.problem.truth, everyone])
    by_counts = defaultdict(list)  # equal counts are necessary, and far cheaper to compare than rows
    for index in range(len(ranked)):
        by_counts[tuple(sorted(map(bytes, ranked.counts[ranked.cells(index)].round(6))))].append(index)

    def rank(family: list[int]) -> tuple[int, int]:
        by_chain = visits[family].sum(axis=0)
        return -int(by_chain.sum()) * (np.count_nonzero(by_chain) > 1), family[0]

    families: list[list[int]] = []
    for bucket in sorted(by_counts.values(), key=rank):
        if len(families) == N_LEADERS and rank(bucket) > rank(families[-1]):
            break
        passing = (
            np.bitwise_and.reduce(truth[rules[ranked.rules[ranked.cells(each)][:-1]]], axis=1)
            for each in bucket
        )
        own = _families(ranked, bucket, [_cells(each, everyone) for each in passing])
        families = sorted(families + own, key=rank)[:N_LEADERS]
    shares = np.array([visits[family].sum() for family in families]) / visits.sum()
    return replace(ranked.take([family[0] for family in families]), chances=shares), tuple(map(len, families))


def _cells(passing: Words, everyone: Words) -> Words:
    """The set that each rule and the else decide, from the set that passes each rule."""
    reached = np.bitwise_or.accumulate(np.vstack([passing, everyone]))
    return reached ^ np.vstack([np.zeros_like(everyone), reached[:-1]])


def _families(lists: Lists, members: Sequence[int], cells: Sequence[Words]) -> list[list[int]]:
    families = defaultdict(list)
    for index, own in zip(members, cells, strict=True):
        families[
            frozenset(zip(map(bytes, own), lists.labels[lists.cells(index)].tolist(), strict=True))
        ].append(index)
    return list(families.values())


def _prior_of_division(cells: Words, target: Target, patterns: Patterns, priors: Floats) -> tuple[float, int]:
    """The log prior weight of the lists that have these cells, in any order, and how many they are."""
    sizes = patterns.tally(cells, patterns.everyone)[-1]
    shared = patterns.tally(cells, patterns.passing)[-1]
    touched, taken = shared > 0, (shared == sizes) & (sizes >= target.problem.limits.min_rows)
    useful = taken.any(axis=0)
    touched, taken, priors = touched[:, useful], taken[:, useful], priors[useful]

    @cache
    def total(left: tuple[int, ...]) -> tuple[float, int]:
        if len(left) == 1:
            return 0.0, 1
        next_rules = taken[list(left)] & (touched[list(left)].sum(axis=0) == 1)
        log_weight, number = -math.inf, 0
        for place in np.flatnonzero(next_rules.any(axis=1)).tolist():
            later_weight, later_number = total(left[:place] + left[place + 1 :])
            log_weight = np.logaddexp(log_weight, math.log(priors[next_rules[place]].sum()) + later_weight)
            number += int(next_rules[place].sum()) * later_number
        return log_weight, number

    return total(tuple(range(len(cells))))
