"""One tempered chain, and the target laid out for its kernel."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulebound.base.arrays import Floats, Ints
from rulebound.inference.likelihood import Shares, log_rising
from rulebound.inference.target import Target
from rulebound.search.kernels.posterior.moves import Proposals
from rulebound.search.kernels.posterior.tempering import AGREED, TRIED, Ladder, advance
from rulebound.search.kernels.posterior.weighing import FLIPS, SHARES, Weighing
from rulebound.search.problem import Candidate
from rulebound.search.scorer import Scorer

STINTS = (12, 4, 2)  # each rung's moves in a round. Draws come from the first, so it gets the most.
_SEGMENTED_WEIGHTS = 8  # with more distinct weights than this, they are added up row by row
_TABULATED_COUNTS = 1 << 16
_MISTAKE = 40.0  # in nats, without noise. A list with a mistake is only a stepping stone, and is never kept.
_FIRST_SPACING, _WIDEST_SPACING = 0.2, 1.6  # between the logarithms of neighbouring powers
_SWAP_RATE = 0.3


class Visits(NamedTuple):
    """Lists as the kernel holds them, with zeros after each else."""

    lists: Ints  # [list, rule, slot]
    counts: Floats  # [list, rule, class]


def joined(parts: list[Visits]) -> Visits:
    return Visits(
        np.concatenate([each.lists for each in parts]), np.concatenate([each.counts for each in parts])
    )


def distinct_rules(rules: Ints) -> tuple[Ints, Ints]:
    """The distinct rows of [rule, slot], in lexical order, and each row's place among them."""
    order = np.lexsort(rules.T[::-1])
    is_new = np.diff(rules[order], axis=0, prepend=-1).any(axis=1)
    places = np.empty_like(order)
    places[order] = np.cumsum(is_new) - 1
    return rules[order[is_new]], places


class Layout:
    def __init__(self, target: Target, max_rules: int) -> None:
        problem, likelihood = target.problem, target.likelihood
        self.by_row = len(np.unique(problem.weights)) > _SEGMENTED_WEIGHTS
        self.scorer = Scorer(replace(problem, weights=np.ones(problem.n_rows)) if self.by_row else problem)
        self.max_rules = max_rules
        if isinstance(likelihood, Shares):
            kind, parameter = SHARES, likelihood.concentration
            wholes = np.arange(min(problem.weights.sum(), _TABULATED_COUNTS) + 1.0)
            log_gammas = np.array([log_rising(wholes, parameter * each) for each in (1, problem.n_classes)])
        else:
            kept, flipped = likelihood.log_chances
            kind, parameter = FLIPS, _MISTAKE if target.noise_free else kept - flipped
            log_gammas = np.empty((2, 0))
        self.weighing = Weighing(
            truth=problem.truth,
            segments=self.scorer.scoring.segments,
            segment_weights=self.scorer.scoring.segment_weights,
            row_weights=problem.weights if self.by_row else np.empty(0),
            condition_costs=target.condition_costs,
            rule_costs=target.rule_costs,
            min_rows=problem.limits.min_rows,
            kind=kind,
            parameter=parameter,
            log_gammas=log_gammas,
        )


class Chain:
    def __init__(self, layout: Layout, start: Candidate, seed: np.random.SeedSequence) -> None:
        self._weighing, n_rungs = layout.weighing, len(STINTS)
        trail = layout.scorer.new_trail(layout.max_rules)
        rules = layout.scorer.to_array(start, layout.max_rules)
        self._spacing, self._n_spacings = _FIRST_SPACING, 0
        self._ladder = Ladder(
            lists=np.stack([rules] * (n_rungs + 1)),
            counts=np.zeros((n_rungs + 1, len(rules), len(trail.counts))),
            undecided=np.stack([trail.undecided] * n_rungs),
            left=np.stack([trail.left] * n_rungs),
            spent=np.stack([trail.spent] * n_rungs),
            costs=np.full((n_rungs + 1, 2), math.inf),
            copies=np.arange(n_rungs),
            powers=np.exp(-self._spacing * np.arange(n_rungs)),
            stints=np.array(STINTS),
            swaps=np.zeros(2),
            draft=rules,
            # The spare room keeps two threads' generators out of one cache line.
            generator=seed.generate_state(17, np.uint64).astype(np.uint64)[8:9],
        )

    def draw(self, proposals: Proposals, n_draws: int, n_rounds: int) -> Visits:
        ladder = self._ladder
        lists = np.zeros((n_draws, *ladder.lists.shape[1:]), dtype=np.int64)
        visits = Visits(lists, np.zeros((n_draws, *ladder.counts.shape[1:])))
        advance(self._weighing, proposals, ladder, n_rounds, *visits)
        return visits

    def space_rungs(self) -> None:
        """Part the rungs if they swap often, and else close them up, by ever less. For the warm-up only."""
        swaps = self._ladder.swaps
        self._n_spacings += 1
        change = (
            3 * (swaps[AGREED] - _SWAP_RATE * swaps[TRIED]) / max(swaps[TRIED], 1) / self._n_spacings**0.7
        )
        self._spacing = min(self._spacing * math.exp(change), _WIDEST_SPACING)
        self._ladder.powers[:] = np.exp(-self._spacing * np.arange(len(STINTS)))
        swaps[:] = 0

    @property
    def best(self) -> Visits:
        """The most probable list that any rung has held."""
        rules = self._ladder.lists[-1:]
        return Visits(rules * np.minimum.accumulate(rules[..., :1] > 0, axis=1), self._ladder.counts[-1:])
