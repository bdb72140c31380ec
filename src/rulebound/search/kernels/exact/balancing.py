"""Choosing the pairs' amounts well, by solving the packing's linear programme roughly.

It is the method of multipliers, with one step for each link in a sweep. Rules and patterns may be
overdrawn here. The amounts are only wishes, which the exact packing grants as far as they fit, so
nothing in this file can make a bound wrong.
"""

import numpy as np

from rulebound.search.exact.layout import Pairing, Stack
from rulebound.search.kernels.bits import bare_inner, popcount
from rulebound.search.kernels.exact.lanes import added_where, below, filled, load, smaller, store, summed
from rulebound.search.kernels.exact.room import has, shift_room, sides_of

_PATTERN_STIFFNESS = 0.3  # how fast a pattern's multiplier rises as it is overdrawn
_HOPELESS = -0.15  # a link that gains less sits out until the next full sweep
_FULL_SWEEP_EVERY = 5


@bare_inner
def _overdraft(pairing: Pairing, stack: Stack, depth: int, one: int, other: int) -> tuple[int, int]:
    """The total by which the rules that split the pair are overdrawn, and how many are."""
    total, count = filled(np.int32(0)), 0
    for _ in range(2):
        first, stop = sides_of(pairing, one)
        for side in range(first, stop):
            for block in range(stack.frames[depth].blocks):
                room = load(stack.room, (depth, side, block))
                split = pairing.covers[one, block] & ~pairing.covers[other, block]
                split &= stack.active[depth, side, block] & below(room, 0)
                total = added_where(total, split, room)
                count += popcount(split)
        one, other = other, one
    return -summed(total), count


@bare_inner
def _update_multipliers(pairing: Pairing, stack: Stack, depth: int, first_time: bool) -> None:
    """A multiplier is kept as a debt that is part of the room, or of what a pattern has left."""
    for side in range(pairing.n_sides):
        for block in range(stack.frames[depth].blocks):
            room, debt = load(stack.room, (depth, side, block)), load(stack.rule_debts, (side, block))
            if not first_time:
                room, debt = room - debt, smaller(room, filled(np.int32(0)))
            debt = added_where(filled(np.int32(0)), stack.active[depth, side, block], debt)
            store(stack.room, (depth, side, block), room + debt)
            store(stack.rule_debts, (side, block), debt)
    for pattern in range(len(stack.left)):
        left, owed = stack.left[pattern], stack.pattern_debts[pattern]
        if not first_time:
            left, owed = left - owed, left if left < 0 else 0.0
        stack.left[pattern], stack.pattern_debts[pattern] = left + owed, owed


@bare_inner
def balance(pairing: Pairing, stack: Stack, depth: int, sweeps: int) -> None:
    """Improve on the frame's pairs, and leave the result in `wishes`. This spoils `room` and `left`."""
    frame, links, wishes, left, busy = (
        stack.frames[depth],
        pairing.links,
        stack.wishes,
        stack.left,
        stack.busy,
    )
    room, rest, softness = stack.room[depth], stack.rest[depth], 2.0 * pairing.typical_price
    for index in range(frame.pairs):
        wishes[stack.pairs[depth, index].link] += stack.pairs[depth, index].amount
    n_busy, steps, work = 0, 0, 0
    for sweep in range(sweeps):
        _update_multipliers(pairing, stack, depth, sweep == 0)
        full = sweep % _FULL_SWEEP_EVERY == 0
        n_tried, n_busy = len(links) if full else n_busy, 0
        for place in range(n_tried):
            index = place if full else busy[place] + 0
            one, other, rate = links[index].one + 0, links[index].other + 0, links[index].rate
            if not (has(rest, one) & has(rest, other) & (rate > 0)):
                continue
            overdraft, overdrawn = _overdraft(pairing, stack, depth, one, other)
            gain, curvature, most = 1 - overdraft / softness, (overdrawn + 1) / softness, np.inf
            for end in (one, other):
                worth = pairing.masses[end] * rate
                most = worth if worth < most else most
                gain += (left[end] < 0) * _PATTERN_STIFFNESS * left[end] / worth
                curvature += (2 * left[end] < pairing.masses[end]) * _PATTERN_STIFFNESS / (worth * rate)
            wish = wishes[index] + gain / curvature
            change = int(0.0 if wish < 0 else most if wish > most else wish) - wishes[index]
            if change > pairing.dust or change < -pairing.dust or (change < 0 and wish < 0):
                wishes[index] += change
                left[one] -= change / rate
                left[other] -= change / rate
                shift_room(pairing, room, frame.blocks, one, other, -change)
                steps += 1
            busy[n_busy] = index
            n_busy += wishes[index] > 0 or gain > _HOPELESS
            steps += 1
        work += 3 * n_tried + 2 * len(left)
    for place in range(n_busy):
        index = busy[place] + 0
        stack.open[index >> 12, index >> 6 & 63] |= np.uint64(wishes[index] > 0) << np.uint64(index & 63)
    work += steps * (25 + 8 * frame.blocks)
    stack.state[0].work += work
    stack.state[0].credit -= work
