"""Lists that clear rows nearly free of cases, from the most cautious to the boldest.

Each is `if ... then clear, else if ... then clear, else flag`. Since a comparison with a blank is false, a
blank clears nobody. Class 1 is the cases, and class 0 the rest.
"""

import math
from dataclasses import dataclass

import numpy as np

from rulebound.base.arrays import Floats
from rulebound.base.control import Control
from rulebound.rules.condition import Condition
from rulebound.search.heuristic import Found, Round, improve
from rulebound.search.kernels.compiling import announcing_compilation
from rulebound.search.objectives import Pricing
from rulebound.search.space import Space

TUNE = dict(evidence=2.0, steps=14, low=0.04, high=1.2)
_ROUNDS = (Round(2, 1, 0.06, 0.02, 0.08),)


@dataclass(frozen=True)
class Clearing:
    rules: tuple[tuple[Condition, ...], ...]
    missed: float  # the weight of the cases that it clears
    cleared: float  # the weight of the other rows that it clears


def clearing_pricing(slope: float, totals: Floats) -> Pricing:
    """Clear a group if its share of the cases is under `slope` times its share of the rest."""
    # About what a cleared row tells, in nats: the log of the chance that any row is not a case.
    gain = TUNE["evidence"] * math.log1p(totals[1] / totals[0])
    scales = gain * np.array([1, totals[0] / totals[1] / slope])
    return Pricing(scales, float(totals @ scales), mistake_cost=1.0)


def clearing_lists(space: Space, most_missed: float, seed: int, control: Control) -> list[Clearing]:
    """Each clears more training rows, and misses more cases, than the one before."""
    problem = space.problem
    totals = np.bincount(problem.labels, problem.weights, minlength=2).astype(np.float64)
    if not space.entries or not totals.all() or problem.limits.max_rules == 0:
        return []
    found, lists = Found(space), []
    slopes = np.geomspace(TUNE["low"], TUNE["high"], TUNE["steps"])
    with announcing_compilation(control):
        for step, slope in enumerate(slopes):
            start = Found(found.space.repriced(clearing_pricing(slope, totals)), found.candidate)
            seconds = control.seconds_left / (len(slopes) - step)
            found = improve(start, _ROUNDS, [seed, step], control, seconds, f"Searching, step {step + 1}")
            lists += (prefixes := _prefixes(found))
            if control.stopped or (prefixes and prefixes[-1].missed > most_missed):
                break
    return _undominated([each for each in lists if each.missed <= most_missed])


def _prefixes(found: Found) -> list[Clearing]:
    """The risk rises down the list, so each of its beginnings is a more cautious list."""
    running = np.cumsum(found.space.problem.tally(found.candidate)[1], axis=0)
    rules = [tuple(map(found.space.condition, rule)) for rule in found.candidate]
    return [Clearing(tuple(rules[: end + 1]), running[end, 1], running[end, 0]) for end in range(len(rules))]


def _undominated(lists: list[Clearing]) -> list[Clearing]:
    kept: list[Clearing] = []
    for each in sorted(lists, key=lambda each: (each.missed, -each.cleared, sum(map(len, each.rules)))):
        if not kept or each.cleared > kept[-1].cleared:
            kept.append(each)
    return kept
