"""Nearest neighbours by Hamming distance."""

import numpy as np

from rulebound.base.arrays import Ints, Words
from rulebound.search.exact.layout import LANES
from rulebound.search.kernels.bits import bare_kernel
from rulebound.search.kernels.exact.lanes import below, filled, load, lowest_bit, popcounts, store


@bare_kernel
def find_nearest(
    seekers: Words,
    others: Words,
    n_others: int,
    homes: Ints,
    width: int,
    distances: Ints,
    nearest: Ints,
    scratch: Ints,
) -> None:
    """Improve each seeker's row of `nearest` and its rising `distances`, from `width` blocks around its home.

    `others` is [block, word, lane].
    """
    last = nearest.shape[1] - 1
    for seeker in range(len(seekers)):
        for turn in range(width):
            block = homes[seeker] + (-(turn + 1) // 2 if turn & 1 else turn // 2)
            block += len(others) if block < 0 else -len(others) if block >= len(others) else 0
            found = filled(0)
            for word in range(seekers.shape[1]):
                found = found + popcounts(load(others, (block, word)) ^ seekers[seeker, word])
            nearer = below(found, distances[seeker, last])
            if nearer:
                store(scratch, (0,), found)
            while nearer:
                lane, place = lowest_bit(nearer), last
                if block * LANES + lane >= n_others:
                    break
                while place > 0 and distances[seeker, place - 1] > scratch[0, lane]:
                    distances[seeker, place] = distances[seeker, place - 1]
                    nearest[seeker, place] = nearest[seeker, place - 1]
                    place -= 1
                distances[seeker, place], nearest[seeker, place] = scratch[0, lane], block * LANES + lane
                nearer &= (nearer - np.uint64(1)) & below(found, distances[seeker, last])
