"""A rule's room: its price, less the pairs that it splits. There is one for each side, or label.

A rule splits a pair if it takes one end only, and that counts against the side of that end. A pattern of
mixed classes may have every side, which is written as the number after the last.
"""

import numpy as np
from numpy.typing import NDArray

from rulebound.base.arrays import Words
from rulebound.search.exact.layout import Pairing
from rulebound.search.kernels.bits import bare_inner
from rulebound.search.kernels.exact.lanes import added_where, load, store


@bare_inner
def has(bits: Words, index: int) -> bool:
    return (bits[np.uint64(index) >> np.uint64(6)] >> np.uint64(index & 63)) & np.uint64(1) != 0


@bare_inner
def sides_of(pairing: Pairing, pattern: int) -> tuple[int, int]:
    """The first side, and the last plus one."""
    side = pairing.sides[pattern] + 0
    return (0, side) if side == pairing.n_sides else (side, side + 1)


@bare_inner
def shift_room(
    pairing: Pairing, room: NDArray[np.int32], blocks: int, one: int, other: int, amount: int
) -> None:
    """Add `amount` for every rule that splits the pair. An inactive rule's room means nothing."""
    for _ in range(2):
        first, stop = sides_of(pairing, one)
        for side in range(first, stop):
            for block in range(blocks):
                split = pairing.covers[one, block] & ~pairing.covers[other, block]
                store(room, (side, block), added_where(load(room, (side, block)), split, amount))
        one, other = other, one
