"""The pool of conditions. It is the same for the exact sum and for the chains, whatever the seed."""

from collections.abc import Iterator

from rulebound.base.control import Control
from rulebound.prior.features import OrderedFeature
from rulebound.search.heuristic import Found, Round, improve
from rulebound.search.space import Entry, Space

_SCOUTING = (Round(2, 1, 0.04, 0.05, 0.2), Round(2, 1, 0.04, 0.05, 0.2))
_SCOUTING_SHARE = 0.15  # of a time limit
_NEARBY = (1, 2, 4, 8, 16)  # gaps between values, either way


def widened(space: Space, control: Control) -> Space:
    """With what a brief search finds between the grid's thresholds, and with thresholds near those.

    A sharp boundary that the grid misses would otherwise be in no list. Each addition pays its own bits.
    """
    if space.complete or space.problem.limits.max_rules == 0:
        return space
    seconds = control.seconds_left * _SCOUTING_SHARE
    found = improve(Found(space), _SCOUTING, [0], control, seconds, "Choosing thresholds")
    used = (entry for rule in found.space.entries_of(found.candidate) for entry in rule)
    return found.space.extended(near for entry in used for near in _nearby(space, entry))


def _nearby(space: Space, entry: Entry) -> Iterator[Entry]:
    feature = space.features[entry.feature]
    if not isinstance(feature, OrderedFeature) or not entry.levels:
        return
    for distance in _NEARBY:
        for sign in (-1, 1):
            first, last = sorted(entry.levels[0] + sign * step for step in (distance, 2 * distance - 1))
            if first >= 0 and last < len(feature.levels) - 1:
                yield entry._replace(levels=(feature.roundest_gap(first, last),))
