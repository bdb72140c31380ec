"""Nearest neighbours by Hamming distance."""

import numpy as np

from rulebound.base.arrays import Ints, Words
from rulebound.search.kernels.bits import bare_kernel
from rulebound.search.kernels.exact.lanes import below, filled, load, lowest_bit, popcounts, store

INDEX_BITS = 32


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
            found = (distances << INDEX_BITS) + load(keys, (block,))
            store(keys, (scratch,), found)
            nearer = below(found, nearest[seeker, last])
            while nearer:
                key, place = keys[scratch, lowest_bit(nearer)], last
                while place > 0 and nearest[seeker, place - 1] > key:
                    nearest[seeker, place] = nearest[seeker, place - 1]
                    place -= 1
                nearest[seeker, place] = key
                nearer &= (nearer - np.uint64(1)) & below(found, nearest[seeker, last])
