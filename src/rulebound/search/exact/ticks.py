"""Weights and costs as whole numbers, so that sums and ties are exact."""

import math

import numpy as np

from rulebound.base.arrays import Floats, Ints
from rulebound.search.problem import Problem

_WEIGHT_BITS = 52  # all rows together weigh at most 2 ** this, which a float holds exactly
_RELATIVE_ERROR = 1e-12  # far above the rounding of any sum of costs
PAIR_NATS = 2 * math.log(2)  # the entropy of two rows of different classes


def cost_error(problem: Problem, total: float, cost: float) -> float:
    """A bound on the rounding in the cost of any list up to `cost`, on rows of scaled weight `total`."""
    log_gammas = problem.n_classes if problem.objective.mistake_cost is None else 0
    return _RELATIVE_ERROR * (total * _steepest(problem, total) + abs(cost) + log_gammas)


def _steepest(problem: Problem, total: float) -> float:
    """The most that one unit of scaled weight adds to a misfit."""
    mistake_cost = problem.objective.mistake_cost
    return math.log(total + problem.n_classes) + 2 if mistake_cost is None else mistake_cost


class Ticks:
    """A tick of weight, misclassified, costs one tick. So under both objectives mistakes bound the misfit."""

    def __init__(self, problem: Problem, total: float, cost: float) -> None:
        objective, weights = problem.objective, problem.weights
        lightest = float(objective.class_scales.min())
        self.weight = math.ldexp(lightest, math.ceil(math.log2(total / lightest)) - _WEIGHT_BITS)
        self.cost = self.weight * (PAIR_NATS if objective.mistake_cost is None else objective.mistake_cost)
        self.units: Floats = objective.class_scales / self.weight
        exact = weights * self.units[problem.labels]
        whole = bool((weights == np.rint(weights)).all()) and weights.sum() <= max(2**20, 4 * len(weights))
        if whole:  # multiples of one unit need few bit planes, and give back their weights exactly
            self.units = np.maximum(np.rint(self.units), 1)
        rounded = weights * self.units[problem.labels] if whole else np.maximum(np.rint(exact), 1)
        self.rows: Ints = rounded.astype(np.int64)
        self.leeway = 0.0 if whole else max(1e-12, 2 * len(weights) / self.units.min())
        moved = float(np.abs(rounded - exact).max()) * len(weights) * self.weight
        self.error = cost_error(problem, total, cost) + moved * _steepest(problem, total)
