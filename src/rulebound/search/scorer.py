"""A `Problem` laid out for the scoring kernel."""

import math

import numpy as np
from scipy.special import gammaln

from rulebound.base.arrays import Floats, Ints, Words
from rulebound.search.kernels.scoring import FIRST_WORD, N_WORDS, OFFSET, Scoring, Trail
from rulebound.search.problem import CONCENTRATION, Candidate, Problem, pack

_EXACT_WEIGHTS = 64  # with more distinct weights than this, close ones are scored as their mean
_BANDS = 32
_TABULATED_COUNTS = 1 << 16
_BLOCK = 128  # conditions counted at a time, to bound the scratch memory


class Scorer:
    """Rows should be sorted by weight within each class, or there will be many segments."""

    def __init__(self, problem: Problem) -> None:
        objective, limits = problem.objective, problem.limits
        bands = _weight_bands(problem.weights)
        starts = np.flatnonzero(np.r_[True, (np.diff(problem.labels) != 0) | (np.diff(bands) != 0)])
        ends = np.r_[starts[1:], problem.n_rows]
        n_words = (ends - 1) // 64 - starts // 64 + 1
        segments = np.column_stack(
            [starts // 64, n_words, np.cumsum(n_words) - n_words, problem.labels[starts]]
        )
        self._sizes = ends - starts
        self._everyone = np.zeros(n_words.sum(), dtype=np.uint64)
        for segment, start, end in zip(segments, starts, ends, strict=True):
            rows = np.arange(64 * segment[FIRST_WORD], end) >= start
            self._everyone[segment[OFFSET] : segment[OFFSET] + segment[N_WORDS]] = pack(rows)
        self._max_conditions = limits.max_conditions
        self.scoring = Scoring(
            truth=problem.truth,
            segments=segments.astype(np.int64),
            segment_weights=np.add.reduceat(problem.weights, starts) / self._sizes,
            condition_costs=problem.condition_costs,
            rule_costs=objective.rule_costs,
            class_scales=objective.class_scales,
            mistake_cost=-1.0 if objective.mistake_cost is None else float(objective.mistake_cost),
            log_gammas=_log_gammas(problem),
            trends=problem.trends,
            min_rows=limits.min_rows,
            falling=limits.falling,
            ordered=problem.ordered,
            positive=limits.positive,
        )

    def condition_counts(self, within: Words | None = None) -> tuple[Floats, Floats]:
        """The weight of each class among the rows `within` that pass each condition, and among them all."""
        truth, n_classes = self.scoring.truth, len(self.scoring.class_scales)
        counts, totals = np.zeros((len(truth), n_classes)), np.zeros(n_classes)
        layout = zip(self.scoring.segments, self.scoring.segment_weights, strict=True)
        for (first, n_words, offset, label), weight in layout:
            words, rows = slice(first, first + n_words), self._everyone[offset : offset + n_words]
            rows = rows if within is None else rows & within[words]
            totals[label] += weight * np.bitwise_count(rows).sum()
            for block in (slice(start, start + _BLOCK) for start in range(0, len(truth), _BLOCK)):
                counts[block, label] += weight * np.bitwise_count(truth[block, words] & rows).sum(axis=1)
        return counts, totals

    def new_trail(self, max_rules: int) -> Trail:
        """A trail on which nothing is decided yet."""
        depth = max_rules + 3
        undecided = np.zeros((depth, len(self._everyone)), dtype=np.uint64)
        left = np.zeros((depth, len(self._sizes)), dtype=np.int64)
        undecided[0], left[0] = self._everyone, self._sizes
        # The spare room keeps two threads' counts out of one cache line.
        counts = np.zeros(len(self.scoring.class_scales) + 16)[8:-8]
        return Trail(undecided, left, np.zeros(depth), np.zeros((2, depth)), counts)

    def to_array(self, candidate: Candidate, max_rules: int) -> Ints:
        """With room for the else, and for one rule too many while a change is made."""
        rules = np.zeros((max_rules + 2, self._max_conditions + 1), dtype=np.int64)
        for row, rule in zip(rules, candidate, strict=False):
            row[: len(rule) + 1] = (len(rule), *rule)
        return rules


def to_candidate(rules: Ints) -> Candidate:
    n_rules = int(np.argmin(rules[:, 0] > 0))
    return tuple(tuple(sorted(row[1 : row[0] + 1])) for row in rules[:n_rules].tolist())


def _weight_bands(weights: Floats) -> Floats:
    low, high = weights.min(), weights.max()
    if low == high or len(np.unique(weights)) <= _EXACT_WEIGHTS:
        return weights
    low = max(low, weights.mean() / 100)  # lighter rows hardly matter
    return np.floor(np.log(np.maximum(weights, low) / low) / math.log(high / low) * _BANDS)


def _log_gammas(problem: Problem) -> Floats:
    size = 0 if problem.objective.mistake_cost is not None else min(problem.weights.sum(), _TABULATED_COUNTS)
    priors = CONCENTRATION * np.array([[1.0], [problem.n_classes]])
    return gammaln(np.arange(int(size) + 1) + priors) - gammaln(priors)
