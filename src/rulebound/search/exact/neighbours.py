"""Each pattern's nearest partners for the pair bound. The choice affects speed, and never the result."""

import numpy as np

from rulebound.base.arrays import Ints, Words
from rulebound.search.exact.bitsets import words_for
from rulebound.search.exact.layout import LANES, Pairing
from rulebound.search.exact.meter import Meter
from rulebound.search.exact.patterns import Patterns, entropy_ticks
from rulebound.search.kernels.exact.pairs import find_nearest

PARTNERS = 16
_COMPARISONS = 4_000_000  # beyond this many words, only patterns that are close in the order are compared
_FAR = 1 << 60


def build_pairing(patterns: Patterns, covers: Words, dearest: int, budget: int, meter: Meter) -> Pairing:
    """`dearest` is the highest price, and `budget` the most that pairs need to be worth."""
    # A rule's room has 15 bits, and a sum of amounts has 31.
    grain_bits = max(dearest.bit_length() - 14, budget.bit_length() - 29, 0)
    weights = patterns.channels[:-2]
    if patterns.counts_mistakes:
        leanings, masses = _largest_two(weights)
    else:
        masses = weights.sum(axis=0)
        leanings = np.argmax(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1), axis=0)
    masses = np.minimum(masses, budget + (1 << grain_bits)) >> grain_bits
    seekers, partners = _find_partners(patterns.bits, np.where(masses > 0, leanings, -1), meter)
    rates = np.ones(partners.shape)
    if not patterns.counts_mistakes:
        shares = weights / weights.sum(axis=0)
        entropies = entropy_ticks(shares)
        for piece in meter.slices(len(seekers), 25 * len(weights) * PARTNERS):
            own, others = seekers[piece, None], partners[piece]
            together = entropy_ticks(shares[:, own] + shares[:, others])
            rates[piece] = np.maximum(together - entropies[own] - entropies[others] - 1e-12, 0)
    return Pairing(
        covers=covers,
        sides=(leanings * patterns.counts_mistakes).astype(np.int32),
        masses=masses.astype(np.float64),
        seekers=seekers.astype(np.int32),
        partners=partners.astype(np.int32),
        rates=rates * (partners != seekers[:, None]),
        grain_bits=grain_bits,
    )


def _largest_two(weights: Ints) -> tuple[Ints, Ints]:
    """Each pattern's heaviest class, and its lead over the next."""
    best, first, second = np.zeros_like(weights[0]), weights[0], np.zeros_like(weights[0])
    for label, own in enumerate(weights[1:], 1):
        best[own > first] = label
        first, second = np.maximum(first, own), np.maximum(second, np.minimum(first, own))
    return best, first - second


def _find_partners(bits: Words, leanings: Ints, meter: Meter) -> tuple[Ints, Ints]:
    """The seekers, closest to a partner first, and their partners. A seeker fills a short row with itself."""
    sizes = np.bincount(leanings + 1)[1:]
    seekers, nearest = [np.empty(0, dtype=np.int64)], [np.empty((0, PARTNERS), dtype=np.int64)]
    n_seekers = max(1, int(sizes.sum() - sizes.max(initial=0)))
    width = max(4, _COMPARISONS // (n_seekers * bits.shape[1] * LANES))
    for label in np.argsort(sizes, kind="stable")[:-1]:
        seekers.append(np.flatnonzero(leanings == label))
        others = np.flatnonzero((leanings != label) & (leanings >= 0))
        nearest.append(_nearest(bits, seekers[-1], others, width, meter))
    keys = np.concatenate(nearest)
    order = np.argsort(keys[:, 0] >> 32, kind="stable")
    return np.concatenate(seekers)[order], keys.take(order, axis=0) & 0xFFFFFFFF


def _nearest(bits: Words, seekers: Ints, others: Ints, width: int, meter: Meter) -> Ints:
    blocks = words_for(len(others))
    keys = np.full((blocks + 1, LANES), 2 * _FAR)
    keys.reshape(-1)[: len(others)] = others
    padded = bits.take(keys[:blocks], axis=0, mode="clip").transpose(0, 2, 1).copy()
    width = min(width, blocks)
    firsts = np.clip(np.searchsorted(others, seekers) // LANES - width // 2, 0, blocks - width)
    windows = np.column_stack([firsts, firsts + width])
    nearest = np.repeat(_FAR + seekers[:, None], PARTNERS, axis=1)
    for piece in meter.slices(len(seekers), 1000 + width * (10 + 8 * bits.shape[1])):
        find_nearest(bits.take(seekers[piece], axis=0), padded, windows[piece], keys, nearest[piece])
    return nearest
