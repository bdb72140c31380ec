"""Turning and comparing matrices of bits."""

import numpy as np

from rulebound.base.arrays import Ints, Words
from rulebound.search.exact.layout import LANES
from rulebound.search.exact.meter import Meter

# For each width, the low half of every run of twice that many bits.
_LOW_HALVES = {width: np.uint64(((1 << 64) - 1) // ((1 << width) + 1)) for width in (32, 16, 8, 4, 2, 1)}


def words_for(bits: int) -> int:
    return -(-bits // LANES)


def turned(rows: Words) -> Words:
    """Transpose: bit `j` of row `i` becomes bit `i` of row `j`. Spare bits become rows of their own."""
    height, width = words_for(len(rows)), rows.shape[1]
    padded = np.zeros((height * LANES, width), dtype=np.uint64)
    padded[: len(rows)] = rows
    squares = np.ascontiguousarray(padded.reshape(height, LANES, width).transpose(1, 2, 0))
    for span, low_half in _LOW_HALVES.items():
        halves = squares.reshape(LANES // (2 * span), 2, span * width * height)
        swapped = halves[:, 0] >> span
        swapped ^= halves[:, 1]
        swapped &= low_half
        halves[:, 1] ^= swapped
        swapped <<= span
        halves[:, 0] ^= swapped
    return squares.transpose(1, 0, 2).reshape(width * LANES, height)


def transposed(rows: Words, n_bits: int, meter: Meter) -> Words:
    """`turned`, in pieces, for a matrix with few rows of `n_bits` each."""
    result = np.empty((rows.shape[1] * LANES, words_for(len(rows))), dtype=np.uint64)
    for piece in meter.slices(rows.shape[1], 15 * LANES * result.shape[1]):
        result[piece.start * LANES : piece.stop * LANES] = turned(rows[:, piece])
    return result[:n_bits]


def hashes(rows: Words) -> Words:
    multipliers = (np.arange(rows.shape[1], dtype=np.uint64) * 2 + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (rows ^ (rows >> 32)) * multipliers
    mixed ^= mixed >> 29
    return mixed @ (multipliers * multipliers)


def run_starts(rows: Words) -> Ints:
    """Where each run of equal rows starts."""
    differs = np.zeros(len(rows), dtype=np.bool_)
    differs[:1] = True
    for word in rows.T:
        differs[1:] |= word[1:] != word[:-1]
    return np.flatnonzero(differs)
