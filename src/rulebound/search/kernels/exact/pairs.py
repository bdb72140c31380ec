"""The pair bound: two patterns that want different labels cost something unless a rule splits them.

Pairs are chosen so that no rule splits more of them than its price pays for. Then every list costs at
least their sum. A node inherits the pairs that its rule left whole, and adds more greedily.
"""

import numpy as np
from numpy.typing import NDArray

from rulebound.base.arrays import Ints, Words
from rulebound.search.exact.layout import Pairing, Stack
from rulebound.search.kernels.bits import bare_kernel
from rulebound.search.kernels.exact.lanes import (
    added_where,
    below,
    filled,
    load,
    lowest_bit,
    popcounts,
    step,
    store,
)

_MOST_ROOM = np.iinfo(np.int16).max
_INDEX_BITS = 32


@bare_kernel
def find_nearest(seekers: Words, others: Words, windows: Ints, keys: Ints, nearest: Ints) -> None:
    """Keep in each row of `nearest`, rising, the least of `distance << 32 | index` over a window of blocks.

    `others` is [block, word, lane]. `keys` holds each lane's index, or a huge number for a spare lane,
    and has one more block as scratch.
    """
    scratch, last = len(keys) - 1, nearest.shape[1] - 1
    for seeker in range(len(seekers)):
        for block in range(windows[seeker, 0], windows[seeker, 1]):
            distances = filled(0)
            for word in range(seekers.shape[1]):
                distances = distances + popcounts(load(others, (block, word)) ^ seekers[seeker, word])
            found = (distances << _INDEX_BITS) + load(keys, (block,))
            store(keys, (scratch,), found)
            nearer = below(found, nearest[seeker, last])
            while nearer:
                key, place = keys[scratch, lowest_bit(nearer)], last
                while place > 0 and nearest[seeker, place - 1] > key:
                    nearest[seeker, place] = nearest[seeker, place - 1]
                    place -= 1
                nearest[seeker, place] = key
                nearer &= (nearer - np.uint64(1)) & below(found, nearest[seeker, last])


@step
def _has(bits: Words, index: int) -> bool:
    return (bits[index >> 6] >> np.uint64(index & 63)) & np.uint64(1) != 0


@step
def _use(stack: Stack, pattern: int, mass: float) -> None:
    stack.left[pattern] -= mass
    stack.free[pattern >> 6] &= ~(np.uint64(stack.left[pattern] < 1) << np.uint64(pattern & 63))


@step
def _shift_room(
    pairing: Pairing, room: NDArray[np.int16], blocks: int, first: int, second: int, amount: int
) -> None:
    """Add `amount` to the room of every rule that splits the pair. Inactive rules' room means nothing."""
    first_side, second_side = pairing.sides[first] + 0, pairing.sides[second] + 0
    for block in range(blocks):
        one, other = pairing.covers[first, block], pairing.covers[second, block]
        store(room, (first_side, block), added_where(load(room, (first_side, block)), one & ~other, amount))
        store(room, (second_side, block), added_where(load(room, (second_side, block)), other & ~one, amount))


@step
def _inherit(pairing: Pairing, stack: Stack, depth: int) -> None:
    frame, room, rest = stack.frames[depth], stack.room[depth], stack.rest[depth]
    for word in range(len(stack.free)):
        stack.free[word] = rest[word]
    kept, paired = 0, 0
    if depth > 0:
        for side in range(len(room)):
            for block in range(frame.blocks):
                store(room, (side, block), load(stack.room, (depth - 1, side, block)))
        inherited = stack.frames[depth - 1].pairs
        for index in range(inherited):
            pair = stack.pairs[depth - 1, index]
            first, second = pair.first + 0, pair.second + 0
            if _has(rest, first) & _has(rest, second):
                stack.pairs[depth, kept] = pair
                kept += 1
                paired += pair.amount
                _use(stack, first, pair.mass)
                _use(stack, second, pair.mass)
            else:
                _shift_room(pairing, room, frame.blocks, first, second, pair.amount)
        stack.state[0].work += 8 * inherited + 3 * (inherited - kept) * frame.blocks
    frame.pairs, frame.paired = kept, paired


@step
def _fitting_amount(pairing: Pairing, stack: Stack, depth: int, first: int, second: int, amount: int) -> int:
    """As much of `amount` as every active rule that splits the pair has room for."""
    for block in range(stack.frames[depth].blocks):
        for _ in range(2):
            side = pairing.sides[first] + 0
            split = pairing.covers[first, block] & ~pairing.covers[second, block]
            split &= stack.active[depth, side, block]
            room = load(stack.room, (depth, side, block))
            tight = split & below(room, amount if amount < _MOST_ROOM else _MOST_ROOM)
            while tight:
                amount = stack.room[depth, side, block, lowest_bit(tight)] + 0
                tight &= below(room, amount)
            first, second = second, first
    return amount


@step
def pack_pairs(pairing: Pairing, stack: Stack, depth: int, enough: int) -> None:
    """Fill in the frame's pairs, stopping once they are worth `enough` grains."""
    _inherit(pairing, stack, depth)
    frame, room, covers, full = stack.frames[depth], stack.room[depth], pairing.covers, stack.full
    free, left, blocks = stack.free, stack.left, frame.blocks
    inherited, tries, stale = frame.pairs, 0, True
    for seeker in range(len(pairing.seekers)):
        first = pairing.seekers[seeker] + 0
        for rank in range(pairing.partners.shape[1]):
            if not _has(free, first):
                break
            second = pairing.partners[seeker, rank] + 0
            tries += 1
            if not _has(free, second):
                continue
            if stale:
                for side in range(len(room)):
                    for block in range(blocks):
                        full[side, block] = (
                            below(load(room, (side, block)), 1) & stack.active[depth, side, block]
                        )
                stale = False
            first_side, second_side = pairing.sides[first], pairing.sides[second]
            blocked = np.uint64(0)
            for block in range(blocks):
                one, other = covers[first, block], covers[second, block]
                blocked = (one & ~other & full[first_side, block]) | (other & ~one & full[second_side, block])
                if blocked:
                    break
            if blocked:
                continue
            rate = pairing.rates[seeker, rank]
            amount = int((left[first] if left[first] < left[second] else left[second]) * rate)
            amount = _fitting_amount(pairing, stack, depth, first, second, amount)
            if amount > 0:
                pair = stack.pairs[depth, frame.pairs]
                pair.first, pair.second, pair.amount, pair.mass = first, second, amount, amount / rate
                _shift_room(pairing, room, blocks, first, second, -amount)
                _use(stack, first, pair.mass)
                _use(stack, second, pair.mass)
                frame.pairs += 1
                frame.paired += amount
                stale = True
                if frame.pairs == stack.pairs.shape[1]:
                    break
        if frame.paired >= enough or frame.pairs == stack.pairs.shape[1]:
            break
    for index in range(frame.pairs):
        pair = stack.pairs[depth, index]
        left[pair.first], left[pair.second] = pairing.masses[pair.first], pairing.masses[pair.second]
    stack.state[0].work += (
        2 * len(pairing.seekers) + 5 * tries + (frame.pairs - inherited) * (30 + 8 * blocks)
    )
