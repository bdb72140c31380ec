"""Lists that clear rows nearly free of cases, from the most cautious to the boldest.

Each is `if ... then clear, else if ... then clear, else flag`. Since a comparison with a blank is false, a
blank clears nobody. Class 1 is the cases, and class 0 the rest.
"""

import math

import numpy as np

from rulebound.base.arrays import Floats
from rulebound.base.control import Control
from rulebound.rules.condition import Condition
from rulebound.search.heuristic import Found, Round, improve
from rulebound.search.kernels.compiling import announcing_compilation
from rulebound.search.objectives import Pricing
from rulebound.search.peeling import peel
from rulebound.search.space import Space

_BOLDNESS = (
    2.0  # held-out rows check the list, so it may be longer than the training rows alone would justify
)
_SLOPES = np.geomspace(0.02, 1, 14)
_ROUNDS = (Round(2, 1, 0.08, 0.02, 0.08),)


def clearing_pricing(slope: float, totals: Floats) -> Pricing:
    """Clear a group if its share of the cases is under `slope` times its share of the rest."""
    # About what a cleared row tells, in nats: the log of the chance that any row is not a case.
    gain = _BOLDNESS * math.log1p(totals[1] / totals[0])
    scales = gain * np.array([1, totals[0] / totals[1] / slope])
    return Pricing(scales, float(totals @ scales), mistake_cost=1.0)


def clearing_lists(
    space: Space, misses: float, seed: int, control: Control
) -> list[list[tuple[Condition, ...]]]:
    """Search for a list that misses cases weighing `misses`, or a little more, and narrow it step by step.

    Any one list is fitted to its few misses, and would often fail a test on new cases. In fine steps, the
    test itself can pick how far to go.
    """
    problem = space.problem
    totals = np.bincount(problem.labels, problem.weights, minlength=2).astype(np.float64)
    if not space.entries or not totals.all() or problem.limits.max_rules == 0:
        return []
    found = boldest = Found(space)
    with announcing_compilation(control):
        for step, slope in enumerate(_SLOPES):
            start = Found(found.space.repriced(clearing_pricing(slope, totals)), found.candidate)
            seconds = control.seconds_left / (len(_SLOPES) - step)
            found = improve(start, _ROUNDS, [seed, step], control, seconds, f"Searching, step {step + 1}")
            boldest = found if found.candidate else boldest
            if control.stopped or found.space.problem.tally(found.candidate)[1][:-1, 1].sum() >= misses:
                break
    lists = reversed(peel(boldest.space.problem, boldest.candidate))
    return [[boldest.space.conditions(rule) for rule in candidate] for candidate in lists]
