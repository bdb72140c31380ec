"""Running annealing chains on a space."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rulebound.base.arrays import Floats, Ints
from rulebound.base.control import Control
from rulebound.base.options import MAX_RULES
from rulebound.search.bins import COLUMNS_PER_PASS, bins_of, new_histogram
from rulebound.search.kernels.annealing import Chain, Moves, anneal
from rulebound.search.kernels.scoring import score
from rulebound.search.problem import Candidate
from rulebound.search.scorer import Scorer, to_candidate
from rulebound.search.space import Space

_TEMPERATURES = 24  # the steps in which a chain cools
_WORDS_PER_CALL = 5_000_000  # a call to the kernel ends in some tens of milliseconds
_WEIGHED_ROWS = 16_000  # up to this many, a weight of 2 searches just as two rows do
_URN_SIZE = 8  # entries for each condition, on average
_BITS_HALVING = 2.0  # a condition this many bits dearer is drawn half as often
_LEADING_SHARE = 0.25  # of the draws go to conditions by what they tell of the label on their own


@dataclass(frozen=True)
class Cooling:
    n_moves: int
    hottest: float
    coldest: float
    seconds: float = math.inf  # cool faster where the moves would take longer than this


class Annealer:
    def __init__(self, space: Space) -> None:
        limits = space.problem.limits
        self._scorer = Scorer(space.problem)
        max_rules = min(MAX_RULES if limits.max_rules is None else limits.max_rules, space.problem.n_rows)
        self._moves = Moves(
            condition_links(space), condition_urn(space, self._scorer), max_rules, _grown_share(space)
        )
        self._bins = bins_of(space)

    def run(
        self,
        start: Candidate,
        cooling: Cooling,
        seed: np.random.SeedSequence,
        control: Control,
        on_progress: Callable[[float], None],
    ) -> Candidate:
        """The best list that one chain meets. It makes some moves even if `control` has stopped."""
        scoring, max_rules = self._scorer.scoring, self._moves.max_rules
        trail, current = self._scorer.new_trail(max_rules), self._scorer.to_array(start, max_rules)
        cost = score(scoring, trail, current, 0, math.inf, True)
        if cost == math.inf:  # banded weights can tip the order of two nearly equal risks
            return start
        # The spare room keeps two threads' generators out of one cache line.
        generator = seed.generate_state(17, np.uint64).astype(np.uint64)[8:9]
        chain = Chain(
            current, current.copy(), current.copy(), current.copy(), np.array([cost, cost]), generator
        )
        histogram = new_histogram(self._bins, len(scoring.class_scales), max_rules)
        per_call = (
            min(cooling.n_moves // _TEMPERATURES, _WORDS_PER_CALL // (trail.undecided.shape[1] + 200)) + 1
        )
        began, made, done = time.monotonic(), 0, 0.0
        while done < 1:
            temperature = cooling.hottest * (cooling.coldest / cooling.hottest) ** done
            anneal(scoring, trail, self._moves, self._bins, histogram, chain, temperature, per_call)
            made += per_call
            done = max(made / max(cooling.n_moves, 1), (time.monotonic() - began) / cooling.seconds)
            on_progress(min(done, 1))
            if control.stopped:
                break
        return to_candidate(chain.best)


def condition_links(space: Space) -> Ints:
    groups = space.problem.groups
    opposites = [space.positions[space.opposite(entry)] for entry in space.entries]
    starts, ends = np.searchsorted(groups, groups, "left"), np.searchsorted(groups, groups, "right")
    return np.column_stack([starts, ends, opposites]).astype(np.int64)


def condition_urn(space: Space, scorer: Scorer) -> Ints:
    """Cheap conditions are drawn more often, and so are telling ones, which a wide table would bury."""
    cheapness = 2.0 ** ((space.bits.min() - space.bits) / _BITS_HALVING)
    columns = np.array([entry.feature for entry in space.entries])
    cheapness /= np.sqrt(np.bincount(columns, cheapness))[columns]
    telling = cheapness * (_lone_gains(scorer) + 1e-9)
    shares = (1 - _LEADING_SHARE) * cheapness / cheapness.sum() + _LEADING_SHARE * telling / telling.sum()
    copies = np.ceil((shares * _URN_SIZE * len(shares)).round(6)).astype(np.int64)
    return np.repeat(np.arange(len(shares), dtype=np.int64), np.maximum(copies, 1))


def _lone_gains(scorer: Scorer) -> Floats:
    """Pearson's chi-squared between each condition and the label."""
    counts, totals = scorer.condition_counts()
    passing, whole = counts.sum(axis=1, keepdims=True), totals.sum()
    expected = passing * totals / whole
    spread = expected * (1 - passing / whole) + 1e-9
    return ((counts - expected) ** 2 / spread).sum(axis=1)


def _grown_share(space: Space) -> float:
    """The share at which grown proposals take about as long as blind ones. The costs are in nanoseconds."""
    rows = max(space.problem.n_rows, min(space.problem.weights.sum(), _WEIGHED_ROWS))
    n_columns = len(space.features)
    width = min(n_columns, COLUMNS_PER_PASS)
    blind = 600 + rows / 16
    grown = 2000 + rows * width + 30 * len(space.entries) * width / n_columns
    return min(0.2, blind / grown)
