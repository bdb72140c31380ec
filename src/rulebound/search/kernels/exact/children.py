"""Trying each rule as the next one: as the last of a list, and as a child to explore."""

from typing import Any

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
from rulebound.search.kernels.exact.leaves import misfit, raise_to_entropies, risk

# Rows of `bounds`: for what follows a rule if more rules do, and for the whole list if none does.
_GOING_ON, _ENDING = 0, 1
_MOST_SORTED = 1 << 17  # sorting more would keep a thread from pausing


@bare_inner
def _screen(
    terms: Terms, rules: Rules, pairing: Pairing, stack: Stack, depth: int, block: int, last: bool, limit: int
) -> Any:
    """The rules of a block that may lead to a list under the limit. It leaves two bounds for each."""
    frame, counts, totals, bounds = stack.frames[depth], stack.counts, stack.totals, stack.bounds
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
    whole = larger(filled(frame.paired - frame.overload) - widened(broken), filled(0)) << pairing.grain_bits
    going_on = floor + larger(whole, filled(terms.min_price))
    own, ending = taken - most_taken, left - most_left
    if terms.ticks_per_nat:
        store(bounds, (0,), own)
        store(bounds, (1,), ending)
        store(bounds, (2,), most_taken)
        store(bounds, (3,), most_left)
        raise_to_entropies(bounds)
        own, ending = load(bounds, (0,)), load(bounds, (1,))
    own = load(rules.prices, (block,)) + larger(own, own_floor) + frame.cost
    ending = larger(ending, floor + whole)
    store(bounds, (_GOING_ON,), going_on)
    store(bounds, (_ENDING,), own + ending)
    return below(own + (ending if last else smaller(ending, going_on)), limit)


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
            candidates &= _screen(terms, rules, pairing, stack, depth, block, last, shared[LIMIT])
            screened += 1
        while candidates:
            lane = lowest_bit(candidates)
            candidates &= candidates - np.uint64(1)
            tried += 1
            if append_rule(terms, rules, stack, depth, block * LANES + lane):
                if stack.bounds[_ENDING, lane] <= stack.state[0].best_cost:
                    _offer_list(terms, stack, shared, depth + 1)
                bound = child.cost + stack.bounds[_GOING_ON, lane]
                if bound < shared[LIMIT] and not last:
                    children[found] = (bound >> RULE_BITS << RULE_BITS) + frame.rule
                    found += 1
    frame.end = found
    _sort(children, frame.end)
    stack.state[0].work += (
        screened * ((250 if terms.ticks_per_nat else 50) + 2 * frame.pairs)
        + (50 if terms.ticks_per_nat else 20) * tried
        + 30 * found
    )
