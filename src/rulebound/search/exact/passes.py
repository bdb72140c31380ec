"""Dividing the work between the proof and the passes that raise the lower bound meanwhile.

A depth-first proof says little until it ends. So other passes run beside it under rising limits, and
each one that ends shows that no list costs less than its limit.
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rulebound.search.exact.meter import Meter

if TYPE_CHECKING:
    from rulebound.search.exact.crew import Crew

_GROWTH = math.log(4)  # each bounding pass should take about four times the work of the one before
_HEAD_START = 40_000_000  # of the proof, since most are short
# The bounding passes' work for each unit of the proof's.
_WHILE_IN_REACH, _WHILE_OUT_OF_REACH = 0.1, 5.0
_REACH = 1000  # the proof is out of reach if it seems to need this many times the work so far


def run_passes(crew: "Crew", meter: Meter) -> Iterator[int]:
    """Yields the lower bound after each slice of work, and ends once the crew's best list is proved."""
    proof, bounding = crew.expand_root(), None
    lower, slop, share = crew.root_bound, crew.terms.slop, _WHILE_IN_REACH
    gap = crew.goal - lower
    stride, earlier_work = min(gap / 3, max(crew.terms.min_price / 2, gap / 100)), 0
    work_in_reach = (lambda: meter.left) if crew.may_settle else meter.work_in_reach
    credit = -share * min(_HEAD_START, work_in_reach() / 2)
    while proof.busy and not crew.settled:
        yield lower
        if credit <= 0:
            credit += share * crew.advance(proof)
            continue
        if bounding is None or not bounding.busy:
            bounding = crew.start(lower + slop + math.ceil(min(stride, (crew.goal - lower) / 2)), bounding)
        credit -= crew.advance(bounding)
        if bounding.busy:
            continue
        if bounding.limit >= crew.goal:
            return
        lower = bounding.limit - slop
        growth = max(math.log(bounding.work / earlier_work), _GROWTH / 1.5) if earlier_work else _GROWTH
        # The growth slows towards the goal, so this errs on the high side.
        needed = math.log(bounding.work) + growth * (crew.goal - lower) / stride
        in_reach = needed < math.log(min(_REACH * crew.work, 4 * work_in_reach()) + 1)
        share = _WHILE_IN_REACH if in_reach else _WHILE_OUT_OF_REACH
        stride, earlier_work = max(1.0, stride * max(0.4, _GROWTH / growth)), bounding.work
