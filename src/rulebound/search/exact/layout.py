"""The arrays that the kernels work on.

Rows that no condition separates are merged into a *pattern*. Rules are taken in *blocks* of 64. Weights
and costs are whole numbers of *ticks*. A *channel* is one quantity that is summed over a rule's rows:
each class's weight, then the floor (the misfit that no list avoids), then the size.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rulebound.base.arrays import Floats, Ints, Words

LANES = 64
RULE_BITS = 26  # a child's key is its bound, with the rule's number in place of these low bits
UNLIMITED = 1 << 30

# The cells that the threads share.
SHARED_CELLS = 5
LIMIT = 0  # lists that cost this much are not wanted
PAUSE = 1  # set by the first thread to return, so that all do
FAR, SWEEPS = 2, 3  # a node whose pairs fall that far short of the limit balances them in so many sweeps
PAIRS_ONLY = 4  # to try out the root's pairs

# Why the kernel returned.
FINISHED, PAUSED, TOO_DEEP = 0, 1, 2


def _record(**fields: DTypeLike) -> np.dtype[Any]:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


FRAME = _record(
    cost=np.int64,  # of the rules before this depth
    lowest=np.float64,  # the risks that those rules leave to later ones
    highest=np.float64,
    rule=np.int64,  # the child being explored
    next=np.int64,  # the children still to explore
    end=np.int64,
    blocks=np.int64,  # no block from here on has an active rule
    pairs=np.int64,
    paired=np.int64,  # the sum of the pairs' amounts
    overload=np.int64,  # what the rules after the next can take off that sum, beyond their prices
)
LINK = _record(one=np.int32, other=np.int32, rate=np.float64)  # the rate is the amount for each unit of mass
PAIR = _record(one=np.int32, other=np.int32, link=np.int32, amount=np.int32, mass=np.float64)
STATE = _record(
    depth=np.int64,
    work=np.int64,  # in this call
    credit=np.int64,  # the work that may go on balancing pairs below the root
    nodes=np.int64,
    best_cost=np.int64,
    best_length=np.int64,
)
ENTRY = _record(cost=np.int64, lowest=np.float64, highest=np.float64, tag=np.uint32, length=np.int32)


class Terms(NamedTuple):
    """The objective and the limits."""

    classes: int
    tick: float  # the scaled weight of one tick
    ticks_per_nat: float  # 0 if the misfit is the mistakes
    log_gammas: Floats  # of 0, 1/2, 1, ...
    units: Floats  # each class's ticks for a weight of 1
    positive: int
    ordered: bool  # whether `falling` or a trend applies
    leeway: float  # for rounding, where risks are compared
    margins: bool  # whether a rule can always be left out at the cost of the rows that it gets right
    free_rules: bool  # whether a rule that adds nothing to the floor can always come next
    max_rules: int
    min_size: int  # above 1 the size is in rows, and otherwise it is the sum of the classes
    min_price: int
    slop: int  # bounds may be this much too high


class Rules(NamedTuple):
    """The candidate rules, cheapest first."""

    conditions: NDArray[np.int32]  # [rule, position]: a short rule repeats its last condition
    truth: Words  # [condition, word]: its patterns, then its bits in the planes
    pattern_words: int
    prices: Ints  # [block, lane]
    trends: NDArray[np.uint8]  # bit 0: at least as risky as all after it; bit 1: at most
    members: Words  # [block, word of a plane, lane]
    planes: Ints  # [plane, (first word, last word + 1, ticks for each bit)]
    channel_planes: Ints  # where each channel's planes start


class Pairing(NamedTuple):
    """What the pair bound needs. Its amounts are whole numbers of grains."""

    covers: Words  # [pattern, block]: the rules that take the pattern
    sides: NDArray[np.int32]  # the label with which a rule must take the pattern to gain by it
    n_sides: int
    masses: Floats  # how much of each pattern can be paired
    capacities: NDArray[np.int32]  # [side, block, lane]: the prices
    surplus: int  # the room that every rule has beyond its price
    typical_price: int
    links: NDArray[Any]  # the pairs that may be made, nearest first
    link_truth: Words  # [chunk, condition, end, word]: sets of links, in chunks of 64 words
    link_sides: Words  # [chunk, side, end, word]
    usable_links: Words  # [chunk, word]
    grain_bits: int  # a grain is 2 ** grain_bits ticks
    dust: int  # a smaller amount is not worth a pair


class Stack(NamedTuple):
    """One thread's depth-first search. The arrays down to `pairs` have the depth as their first axis."""

    frames: NDArray[Any]
    rest: Words  # the undecided rows, laid out like `Rules.truth`
    totals: Ints  # [depth, channel], over the undecided rows
    counts: Ints  # [depth, block, channel, lane], over the undecided rows that each rule takes
    active: Words  # [depth, side, block]: the rules that can still be of use
    children: Ints
    room: NDArray[np.int32]  # [depth, side, block, lane]: each price, less the pairs that the rule splits
    pairs: NDArray[Any]
    state: NDArray[Any]
    best: Ints
    leaf: Ints  # scratch, like all below
    bounds: Ints
    left: Floats  # each pattern's unpaired mass
    free: Words  # the undecided patterns that have some
    full: Words  # [side, block]: rules that have no room
    open: Words  # the links to try
    wishes: NDArray[np.int32]
    busy: NDArray[np.int32]
    rule_debts: NDArray[np.int32]
    pattern_debts: Floats


class Memo(NamedTuple):
    """The best prefix seen for each set of undecided rows, in a table indexed by the set's hash."""

    locks: NDArray[np.uint8]
    entries: NDArray[Any]
    prefixes: NDArray[np.int32]


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + 128, dtype=np.uint8)
    start = -spare.__array_interface__["data"][0] % 64
    return spare[start : start + size].view(dtype).reshape(shape)
