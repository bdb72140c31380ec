"""Trying each rule as the next one: as the last of a list, and as a child to explore."""

import numpy as np

from rulebound.base.arrays import Ints
from rulebound.search.exact.layout import LANES, LIMIT, RULE_BITS, Pairing, Rules, Stack, Terms
from rulebound.search.kernels.bits import bare_inner
from rulebound.search.kernels.exact.lanes import (
    added_where,
    below,
    filled,
    larger,
    load,
    lowest_bit,
    smaller,
    store,
    widened,
)
from rulebound.search.kernels.exact.leaves import misfit, risk

_MOST_SORTED = 1 << 17  # sorting more would keep a thread from pausing


@bare_inner
def _screen(
    terms: Terms, rules: Rules, pairing: Pairing, stack: Stack, depth: int, block: int, last: bool
) -> None:
    """For each rule of a block, bound what follows it (`tails[0]`) and its whole list (`tails[1]`)."""
    frame, counts, totals = stack.frames[depth], stack.counts, stack.totals
    broken = filled(np.int32(0))
    for index in range(frame.pairs):
        pair = stack.pairs[depth, index]
        broken = added_where(
            broken, pairing.covers[pair.one, block] | pairing.covers[pair.other, block], pair.amount
        )
    taken, most_taken, left, most_left = filled(0), filled(0), filled(0), filled(0)
    for label in range(terms.classes):
        own = load(counts, (depth, block, label))
        others = filled(totals[depth, label]) - own
        taken, most_taken = taken + own, larger(most_taken, own)
        left, most_left = left + others, larger(most_left, others)
    own_floor = load(counts, (depth, block, terms.classes))
    floor = filled(totals[depth, terms.classes]) - own_floor
    whole = (filled(frame.paired) - widened(broken)) << pairing.grain_bits
    going_on = floor + larger(whole, filled(terms.min_price))
    store(stack.tails, (0,), going_on)
    tail = larger(left - most_left, floor + whole)
    if not last:
        tail = smaller(tail, going_on)
    own_cost = load(rules.prices, (block,)) + larger(taken - most_taken, own_floor)
    store(stack.tails, (1,), own_cost + tail + frame.cost)


@bare_inner
def append_rule(terms: Terms, rules: Rules, stack: Stack, depth: int, rule: int) -> bool:
    """Give the next frame its cost, totals and range of risks. False if the rule's risk is out of order."""
    frame, child, leaf = stack.frames[depth], stack.frames[depth + 1], stack.leaf
    for channel in range(terms.classes + 2):
        leaf[channel] = stack.counts[depth, rule >> 6, channel, rule & 63]
        stack.totals[depth + 1, channel] = stack.totals[depth, channel] - leaf[channel]
    frame.rule = rule
    child.cost = frame.cost + rules.prices[rule >> 6, rule & 63] + misfit(terms, leaf)
    child.lowest, child.highest = frame.lowest, frame.highest
    if not terms.ordered:
        return True
    own = risk(terms, leaf)
    if rules.trends[rule] & 1 and own + terms.leeway < child.highest:
        child.highest = own + terms.leeway
    if rules.trends[rule] & 2 and own - terms.leeway > child.lowest:
        child.lowest = own - terms.leeway
    return frame.lowest <= own <= frame.highest


@bare_inner
def _offer_list(terms: Terms, stack: Stack, shared: Ints, length: int) -> None:
    """End the list after `length` rules, and keep it if it is this thread's best."""
    frame, state, rest = stack.frames[length], stack.state[0], stack.totals[length]
    cost = frame.cost + misfit(terms, rest)
    if cost > state.best_cost or (terms.ordered and not frame.lowest <= risk(terms, rest) <= frame.highest):
        return
    lead = cost - state.best_cost if cost != state.best_cost else length - state.best_length
    for place in range(length):
        if lead == 0:
            lead = stack.frames[place].rule - stack.best[place]
    if lead < 0:
        state.best_cost, state.best_length = cost, length
        for place in range(length):
            stack.best[place] = stack.frames[place].rule
        # Ties stay wanted. If two threads write at once, either limit is valid.
        if cost + terms.slop < shared[LIMIT]:
            shared[LIMIT] = cost + terms.slop


@bare_inner
def _sort(keys: Ints, length: int) -> None:
    gap = length if length <= _MOST_SORTED else 0
    while gap > 1:
        gap = gap // 3 + 1 if gap > 12 else 1
        for index in range(gap, length):
            key, place = keys[index], index
            while place >= gap and keys[place - gap] > key:
                keys[place] = keys[place - gap]
                place -= gap
            keys[place] = key


@bare_inner
def list_children(
    terms: Terms,
    rules: Rules,
    pairing: Pairing,
    stack: Stack,
    shared: Ints,
    depth: int,
    last: bool,
    only: int,
) -> None:
    """Offer each list that ends after one more rule, and list the rules worth going on from, best first."""
    frame, child, children = stack.frames[depth], stack.frames[depth + 1], stack.children[depth]
    found, tried, screened = 0, 0, 0
    for block in range(frame.blocks):
        candidates = np.uint64(0)
        for side in range(stack.active.shape[1]):
            candidates |= stack.active[depth, side, block]
        if only >= 0:
            candidates &= np.uint64(only >> 6 == block) << np.uint64(only & 63)
        if candidates:
            _screen(terms, rules, pairing, stack, depth, block, last)
            candidates &= below(load(stack.tails, (1,)), shared[LIMIT])
            screened += 1
        while candidates:
            lane = lowest_bit(candidates)
            candidates &= candidates - np.uint64(1)
            tried += 1
            if append_rule(terms, rules, stack, depth, block * LANES + lane):
                _offer_list(terms, stack, shared, depth + 1)
                bound = child.cost + stack.tails[0, lane]
                if bound < shared[LIMIT] and not last:
                    children[found] = (bound >> RULE_BITS << RULE_BITS) + frame.rule
                    found += 1
    _sort(children, found)
    frame.end = found
    stack.state[0].work += (
        screened * (40 + 2 * frame.pairs) + (50 if terms.ticks_per_nat else 20) * tried + 30 * found
    )
