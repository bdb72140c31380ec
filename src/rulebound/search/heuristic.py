"""Finding a good list: rounds of annealing chains, with the conditions tuned in between.

The work is counted in moves and the chains are fixed in number, so a seed gives one answer on any number
of threads.
"""

import math
from dataclasses import dataclass

import numpy as np

from rulebound.base.control import Control
from rulebound.search.chains import Annealer, Cooling
from rulebound.search.problem import Candidate, Problem
from rulebound.search.refining import refine
from rulebound.search.space import Space

TUNE = dict(base=100_000, per=100, hot=0.03, floor=3.0, cold=0.3, reheat=0.4, second=0.5, chains=4, third=0)
_CHAINS = 4
_FULL_EFFORT_WORDS = 1024  # a longer table gets fewer moves, since each costs more
_TOLERANCE = 1e-12  # relative: costs that differ by less are equal


@dataclass(frozen=True)
class Found:
    space: Space
    candidate: Candidate

    @property
    def cost(self) -> float:
        return self.space.problem.cost(self.candidate)


def glance(space: Space, seed: int, control: Control) -> Found:
    """A decent list in a few milliseconds."""
    return _round(Found(space, ()), 1, 6000, 0.3, (seed, 0), control, (0, 0), math.inf)


def improve(found: Found, seed: int, control: Control, seconds: float) -> Found:
    """The full search, within `seconds`. The result is never worse than `found`."""
    problem = found.space.problem
    n_moves = TUNE["base"] + TUNE["per"] * len(problem.truth)
    n_moves *= min(1, (problem.weights.sum() / 20000) ** 0.4)
    n_moves *= min(1, math.sqrt(_FULL_EFFORT_WORDS / problem.truth.shape[1]))
    found = _round(found, TUNE["chains"], int(n_moves), 1, (seed, 1), control, (0, 0.7), 0.5 * seconds)
    for extra in range(1 + TUNE["third"]):
        found = _round(
            found, TUNE["chains"], int(n_moves * TUNE["second"]), TUNE["reheat"], (seed, 2 + extra), control, (0.7, 1), 0.25 * seconds
        )
    return found


def _round(
    found: Found,
    n_chains: int,
    n_moves: int,
    heat: float,
    seed: tuple[int, int],
    control: Control,
    span: tuple[float, float],
    seconds: float,
) -> Found:
    space, problem = found.space, found.space.problem
    annealer = Annealer(space)
    unit = _nat(space)
    hottest = max(TUNE["floor"], TUNE["hot"] * (problem.weights.sum()) ** 0.5) * heat
    turns = math.ceil(n_chains / control.threads)
    cooling = Cooling(n_moves, unit * hottest, unit * TUNE["cold"], max(seconds / turns, 1e-3))
    seeds, done = np.random.SeedSequence(seed).spawn(n_chains), [0.0] * n_chains

    def run(chain: int) -> Candidate:
        def on_progress(share: float) -> None:
            done[chain] = share
            control.report("Searching", span[0] + (span[1] - span[0]) * sum(done) / n_chains)

        return annealer.run(found.candidate, cooling, seeds[chain], control, on_progress)

    best = min([found.candidate, *control.map(run, range(n_chains))], key=problem.cost)
    return _refitted(_refined(Found(space, best), control))


def _nat(space: Space) -> float:
    """The scale of the cost. Under `rule_penalty`, about what a nat is worth under the other objectives."""
    penalty = space.pricing.rule_penalty
    return 1.0 if penalty is None else max(penalty / 10, 0.3 / space.pricing.total)


def _refined(found: Found, control: Control) -> Found:
    if found.space.complete:
        return found
    rules = refine(found.space, found.candidate, control)
    space = found.space.extended(entry for rule in rules for entry in rule)
    tuned = Found(space, space.candidate(rules))
    return tuned if tuned.cost <= found.cost * (1 + _TOLERANCE) else found


def _refitted(found: Found) -> Found:
    space = found.space
    if space.pricing.noise is not None:
        space = space.repriced(space.pricing.with_noise_of(space.problem.tally(found.candidate)[1]))
    return Found(space, prune(space.problem, found.candidate))


def prune(problem: Problem, candidate: Candidate) -> Candidate:
    """Drop every rule and every condition that the list is no worse without."""
    cost = problem.cost(candidate)
    while True:
        for shorter in _shorter_lists(candidate):
            if (shorter_cost := problem.cost(shorter)) <= cost * (1 + _TOLERANCE):
                candidate, cost = shorter, shorter_cost
                break
        else:
            return candidate


def _shorter_lists(candidate: Candidate) -> list[Candidate]:
    lists = []
    for position, rule in reversed(list(enumerate(candidate))):
        before, after = candidate[:position], candidate[position + 1 :]
        lists.append((*before, *after))
        if len(rule) > 1:
            lists += [(*before, rule[:slot] + rule[slot + 1 :], *after) for slot in range(len(rule))]
    return lists
