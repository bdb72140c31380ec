"""What the chains propose. It is learned while they warm up, and fixed before the first draw is kept."""

import math

import numpy as np

from rulebound.base.arrays import Floats, Ints
from rulebound.inference.chain import distinct_rules
from rulebound.inference.target import Target
from rulebound.search.chains import condition_links, condition_urn
from rulebound.search.kernels.posterior import moves
from rulebound.search.kernels.posterior.moves import Proposals
from rulebound.search.scorer import Scorer

# A move and its reverse are listed together, since their Hastings ratios take them to be equally likely.
KINDS = {
    (moves.INSERT, moves.DELETE): 4,
    (moves.SPLIT, moves.MERGE): 1,
    (moves.ADD, moves.DROP): 3,
    (moves.REPLACE,): 3,
    (moves.SWAP,): 3,
    (moves.NUDGE,): 3,
    (moves.FLIP,): 1,
    (moves.SHIFT,): 2,
    (moves.JUMP,): 1,
}
_SIZES = (1, 1, 1, 1, 1, 2, 2, 3)
_LIBRARY_SHARE = 0.6


class Proposer:
    def __init__(self, target: Target, max_rules: int) -> None:
        self._target, self._max_rules = target, max_rules
        self._links, self._urn = (
            condition_links(target.space),
            condition_urn(target.space, Scorer(target.space.problem)),
        )

    def proposals(self, lists: Ints) -> Proposals:
        """Favouring the rules of `lists`, [list, rule, slot], and their conditions. Nothing is ruled out."""
        width = lists.shape[2] - 1
        library, places = distinct_rules(lists[lists[:, :, 0] > 0])
        uses = np.bincount(places)
        borrowed = np.repeat(np.arange(len(library)), np.sqrt(uses).round().astype(np.int64))
        used = library[:, 1:][np.arange(width) < library[:, :1]]
        favoured = np.concatenate([used, self._links[used, moves.OPPOSITE]])
        conditions = np.concatenate(
            [self._urn, np.tile(favoured, -(-len(self._urn) // max(len(favoured), 1)))]
        )
        sizes = np.array([size for size in _SIZES if size <= width] + list(range(4, width + 1)))
        return Proposals(
            kinds=np.array([kind for pair, copies in KINDS.items() for kind in pair * copies]),
            conditions=conditions,
            condition_chances=_chances(conditions),
            sizes=sizes,
            size_chances=_chances(sizes) * [math.factorial(size) for size in range(width + 1)],
            library=library,
            borrowed=borrowed,
            library_chances=_chances(borrowed),
            library_share=_LIBRARY_SHARE if len(library) else 0.0,
            haunts=_recurring(lists),
            links=self._links,
            followers=self._target.followers,
            max_rules=self._max_rules,
        )


def _recurring(lists: Ints) -> Ints:
    """Only these hold enough of the posterior for a chain to be met there again."""
    distinct, places = distinct_rules(lists.reshape(len(lists), -1))
    return distinct[np.bincount(places) > 1].reshape(-1, *lists.shape[1:])


def _chances(urn: Ints) -> Floats:
    return np.bincount(urn) / max(len(urn), 1)
