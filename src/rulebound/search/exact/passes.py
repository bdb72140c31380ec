"""Dividing the work between the proof and the passes that raise the lower bound meanwhile.

A depth-first proof says little until it ends. So other passes run beside it under rising limits, and
each one that ends shows that no list costs less than its limit.
"""

import math
from collections.abc import Callable

from rulebound.search.exact.crew import Crew

_GROWTH = math.log(4)  # each bounding pass should take about four times the work of the one before
_HEAD_START = 10_000_000  # of the proof, since most are short
# The bounding passes' work for each unit of the proof's.
_WHILE_IN_REACH, _WHILE_OUT_OF_REACH = 0.1, 5.0
_REACH = 1000  # the proof is out of reach if it seems to need this many times the work so far


class Passes:
    def __init__(self, crew: Crew, slop: int, min_price: int) -> None:
        self._crew, self._slop, self._min_price = crew, slop, min_price
        self.lower = 0

    def run(self, work_left: Callable[[], float], on_slice: Callable[[], object]) -> None:
        """Returns once the best list is proved."""
        crew = self._crew
        proof = crew.expand_root()
        self.lower = crew.root_bound
        gap = crew.goal - self.lower
        stride, earlier_work = min(gap / 3, max(self._min_price / 2, gap / 100)), 0
        credit, share, bounding = -min(_HEAD_START, work_left() / 3) * _WHILE_IN_REACH, _WHILE_IN_REACH, None
        while proof.busy:
            on_slice()
            before = crew.work
            if credit <= 0:
                crew.advance(proof)
                credit += share * (crew.work - before)
                continue
            if bounding is None or not bounding.busy:
                limit = self.lower + self._slop + math.ceil(min(stride, (crew.goal - self.lower) / 2))
                bounding = crew.start(limit, bounding)
            crew.advance(bounding)
            credit -= crew.work - before + 100_000
            if bounding.busy:
                continue
            if bounding.limit >= crew.goal:
                return
            self.lower, work = bounding.limit - self._slop, bounding.work + 1
            growth = max(math.log(work / earlier_work), _GROWTH / 1.5) if earlier_work else _GROWTH
            # The growth slows towards the goal, so this errs on the high side.
            needed = math.log(work) + growth * (crew.goal - self.lower) / stride
            in_reach = needed < math.log(min(_REACH * crew.work, 4 * work_left()) + 1)
            share = _WHILE_IN_REACH if in_reach else _WHILE_OUT_OF_REACH
            stride, earlier_work = max(1.0, stride * max(0.4, _GROWTH / growth)), work
