"""One chain: lists on a ladder of temperatures, which move by Metropolis-Hastings and swap rungs."""

import math
from typing import NamedTuple

from rulebound.base.arrays import Floats, Ints, Words
from rulebound.search.kernels.bits import bare_kernel
from rulebound.search.kernels.draws import below, uniform
from rulebound.search.kernels.posterior.inlining import inlined
from rulebound.search.kernels.posterior.moves import Proposals, copy_list, propose
from rulebound.search.kernels.posterior.weighing import Track, Weighing, misfit, price

PRICE, MISFIT = range(2)
TRIED, AGREED = range(2)


class Ladder(NamedTuple):
    """The first axis of the first five is the copy. `lists` and `counts` end with the best list so far."""

    lists: Ints
    counts: Floats
    undecided: Words
    left: Ints
    spent: Floats
    costs: Floats  # [copy and then the best, field]
    copies: Ints  # [rung]: the copy that is there
    powers: Floats  # [rung]: of the likelihood. The first is 1.
    stints: Ints  # [rung]: its moves in each round
    swaps: Floats  # [field]
    draft: Ints
    generator: Words


@inlined
def _record(ladder: Ladder, copy: int, rules: Ints, counts: Floats) -> None:
    copy_list(ladder.lists[copy], rules)
    for rule in range(len(counts)):
        for label in range(counts.shape[1]):
            counts[rule, label] = ladder.counts[copy, rule, label]
        if rules[rule, 0] == 0:
            break


@inlined
def _walk(weighing: Weighing, proposals: Proposals, ladder: Ladder, rung: int) -> None:
    copy, power, costs, draft = ladder.copies[rung], ladder.powers[rung], ladder.costs, ladder.draft
    track = Track(ladder.undecided[copy], ladder.left[copy], ladder.spent[copy], ladder.counts[copy])
    current = ladder.lists[copy]
    for _ in range(ladder.stints[rung]):
        first, ratio = propose(proposals, current, draft, ladder.generator)
        if ratio == 0:
            continue
        # The coin is tossed first, so that scoring can stop once the draft is known to lose.
        draft_price = price(weighing, draft)
        slack = costs[copy, PRICE] - draft_price + math.log(ratio / (1 - uniform(ladder.generator)))
        if misfit(weighing, track, draft, first, costs[copy, MISFIT] + slack / power, False) == math.inf:
            continue
        copy_list(draft, current)
        costs[copy, PRICE], costs[copy, MISFIT] = (
            draft_price,
            misfit(weighing, track, current, first, math.inf, True),
        )
        _keep_if_best(ladder, copy)


@inlined
def _keep_if_best(ladder: Ladder, copy: int) -> None:
    costs, best = ladder.costs, len(ladder.copies)
    if costs[copy, PRICE] + costs[copy, MISFIT] < costs[best, PRICE] + costs[best, MISFIT]:
        costs[best, PRICE], costs[best, MISFIT] = costs[copy, PRICE], costs[copy, MISFIT]
        _record(ladder, copy, ladder.lists[best], ladder.counts[best])


@inlined
def _swap(ladder: Ladder) -> None:
    rung, copies = below(ladder.generator, len(ladder.copies) - 1), ladder.copies
    gap = ladder.costs[copies[rung], MISFIT] - ladder.costs[copies[rung + 1], MISFIT]
    log_ratio = gap * (ladder.powers[rung] - ladder.powers[rung + 1])
    chance = math.exp(log_ratio) if log_ratio < 0 else 1.0
    ladder.swaps[TRIED] += 1
    ladder.swaps[AGREED] += chance
    if uniform(ladder.generator) < chance:
        copies[rung], copies[rung + 1] = copies[rung + 1], copies[rung]


@bare_kernel
def advance(
    weighing: Weighing, proposals: Proposals, ladder: Ladder, n_rounds: int, lists: Ints, counts: Floats
) -> None:
    """Fill `lists` and their `counts` with draws from the first rung, `n_rounds` apart."""
    for copy in range(len(ladder.copies)):
        if ladder.costs[copy, MISFIT] == math.inf:  # a starting list that has not been scored yet
            track = Track(ladder.undecided[copy], ladder.left[copy], ladder.spent[copy], ladder.counts[copy])
            ladder.costs[copy, PRICE] = price(weighing, ladder.lists[copy])
            ladder.costs[copy, MISFIT] = misfit(weighing, track, ladder.lists[copy], 0, math.inf, True)
            _keep_if_best(ladder, copy)
    for draw in range(len(lists)):
        for _ in range(n_rounds):
            for rung in range(len(ladder.copies)):
                _walk(weighing, proposals, ladder, rung)
            for _ in range(len(ladder.copies) - 1):
                _swap(ladder)
        _record(ladder, ladder.copies[0], lists[draw], counts[draw])
