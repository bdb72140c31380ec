"""The links along which the pair bound may pair patterns. The choice affects speed, and never the result."""

import numpy as np

from rulebound.base.arrays import Floats, Ints, Words
from rulebound.search.exact.bitsets import words_for
from rulebound.search.exact.layout import LANES, LINK, Pairing, aligned
from rulebound.search.exact.meter import Meter
from rulebound.search.exact.patterns import Patterns, entropy_ticks
from rulebound.search.kernels.exact.nearest import INDEX_BITS, find_nearest
from rulebound.search.problem import pack

PARTNERS = 12
_COMPARISONS = 16_000_000  # beyond this many words, only patterns that are close in the order are compared
_FEWEST_SEEKERS = 600
_FAR = 1 << 60


def build_pairing(patterns: Patterns, covers: Words, prices: Ints, budget: int, meter: Meter) -> Pairing:
    """`budget` is the most that pairs need to be worth."""
    # A sum of amounts has 31 bits, and no amount is much above the budget.
    grain_bits = max(budget.bit_length() - 26, 0)
    weights = patterns.channels[:-2]
    if patterns.counts_mistakes:
        leanings, masses = _largest_two(weights)
        sides = leanings
    else:
        leanings = np.argmax(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1), axis=0)
        masses = weights.sum(axis=0)
        sides = np.where(weights.max(axis=0) == masses, leanings, len(weights))
    masses = np.minimum(masses, 2 * budget) >> grain_bits
    # Where the classes are far apart, a small share of the patterns can fill the budget.
    most_seekers = max(_FEWEST_SEEKERS, int(4 * (budget >> grain_bits) / max(masses.mean(), 1)))
    seekers, keys = _find_partners(patterns.bits, np.where(masses > 0, leanings, -1), most_seekers, meter)
    partners = keys & ((1 << INDEX_BITS) - 1)
    rates = (partners != seekers[:, None]) * _rates(patterns, seekers, partners, meter)
    meter.spend(100_000 + 40 * keys.size)
    lengths = np.minimum((keys >> INDEX_BITS) / np.maximum(rates, 1e-3), 2**16 - 1)
    order = np.argsort(lengths.astype(np.uint16), axis=None, kind="stable")
    links = np.empty(keys.size, dtype=LINK)
    links["one"], links["other"], links["rate"] = (
        seekers[order // PARTNERS],
        partners.take(order),
        rates.take(order),
    )
    partner_links, rows = np.empty(keys.shape, dtype=np.int32), np.full(len(patterns), -1, dtype=np.int32)
    partner_links.put(order, np.arange(keys.size))
    rows[seekers] = np.arange(len(seekers))
    capacities = aligned((len(weights), *prices.shape), np.int32)
    capacities[:] = np.minimum(prices, budget) >> grain_bits
    typical_price = int(capacities.max())
    return Pairing(
        covers=covers,
        sides=sides.astype(np.int32),
        n_sides=len(weights),
        masses=masses.astype(np.float64),
        capacities=capacities,
        typical_price=typical_price,
        links=links,
        seekers=pack(rows >= 0),
        rows=rows,
        partners=partners.astype(np.int32),
        partner_links=partner_links,
        grain_bits=grain_bits,
        dust=max(1, int(masses[masses > 0].min(initial=typical_price)) // 32),
    )


def _rates(patterns: Patterns, seekers: Ints, partners: Ints, meter: Meter) -> Floats:
    """What a unit of mass at each end costs beyond the floor, if both are decided by one rule."""
    rates = np.ones(partners.shape)
    if not patterns.counts_mistakes:
        shares = patterns.channels[:-2] / patterns.channels[:-2].sum(axis=0)
        entropies = entropy_ticks(shares)
        for piece in meter.slices(len(seekers), 25 * len(shares) * PARTNERS):
            own, others = seekers[piece, None], partners[piece]
            together = entropy_ticks(shares[:, own] + shares[:, others])
            rates[piece] = np.maximum(together - entropies[own] - entropies[others] - 1e-13, 0)
    return rates


def _largest_two(weights: Ints) -> tuple[Ints, Ints]:
    """Each pattern's heaviest class, and its lead over the next."""
    best, first, second = np.zeros_like(weights[0]), weights[0], np.zeros_like(weights[0])
    for label, own in enumerate(weights[1:], 1):
        best = np.where(own > first, label, best)
        first, second = np.maximum(first, own), np.maximum(second, np.minimum(first, own))
    return best, first - second


def _find_partners(bits: Words, leanings: Ints, most: int, meter: Meter) -> tuple[Ints, Ints]:
    """The seekers, and the keys of their nearest partners. A seeker fills a short row with itself."""
    sizes = np.bincount(leanings + 1)[1:]
    found, nearest = [np.empty(0, dtype=np.int64)], [np.empty((0, PARTNERS), dtype=np.int64)]
    n_seekers = max(1, int(sizes.sum() - sizes.max(initial=0)))
    width = max(4, _COMPARISONS // (n_seekers * bits.shape[1] * LANES))
    for label in np.argsort(sizes, kind="stable")[:-1]:
        found.append(np.flatnonzero(leanings == label))
        others = np.flatnonzero((leanings != label) & (leanings >= 0))
        nearest.append(_nearest(bits, found[-1], others, width, meter))
    seekers, keys = np.concatenate(found), np.concatenate(nearest)
    if len(seekers) > most:  # the closest half, and an even sample for variety
        kept = np.arange(len(seekers)) % (2 * len(seekers) // most) == 0
        kept[np.argsort(keys[:, 0], kind="stable")[: most // 2]] = True
        return seekers[kept], keys[kept]
    return seekers, keys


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
