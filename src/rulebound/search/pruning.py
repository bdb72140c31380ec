"""Taking out of a list whatever does no work."""

from collections.abc import Iterator

from rulebound.search.problem import Candidate, Problem

_TOLERANCE = 1e-13  # relative: costs that differ by less are equal


def prune(problem: Problem, candidate: Candidate) -> Candidate:
    """Drop every rule and every condition that the list is no worse without."""
    cost = problem.cost(candidate)
    while True:
        for shorter in shorter_lists(candidate):
            if (shorter_cost := problem.cost(shorter)) <= cost * (1 + _TOLERANCE):
                candidate, cost = shorter, shorter_cost
                break
        else:
            return candidate


def shorter_lists(candidate: Candidate) -> Iterator[Candidate]:
    for position, rule in reversed(list(enumerate(candidate))):
        before, after = candidate[:position], candidate[position + 1 :]
        yield (*before, *after)
        if len(rule) > 1:
            yield from ((*before, rule[:slot] + rule[slot + 1 :], *after) for slot in range(len(rule)))
