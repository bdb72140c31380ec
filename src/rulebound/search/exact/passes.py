"""The order of a proof's passes. Each one that ends shows that no list costs less than its limit."""

import math
from collections.abc import Callable

from rulebound.search.exact.crew import Crew

_GROWTH = 5.0  # each pass should take about this many times the work of the one before
_FIRST_TRY = 3_000_000  # the work given to a direct attempt, beyond some multiples of the root's


class Passes:
    """Raises the limit towards the best list's cost, so that a proof that is stopped has a bound to show."""

    def __init__(self, crew: Crew, ceiling: int, slop: int, min_price: int) -> None:
        self._crew, self._ceiling, self._slop, self._min_price = crew, ceiling, slop, min_price
        self.lower = 0

    @property
    def _goal(self) -> int:
        """Lists that tie with the start are not wanted. Those that tie with a better list are."""
        return min(self._ceiling, self._crew.best()[0] + self._slop)

    def run(self, work_left: float, on_slice: Callable[[], None]) -> None:
        """Returns once the best list is proved."""
        crew = self._crew
        self.lower = crew.expand_root()
        crew.begin(self._goal)
        if crew.finish(min(_FIRST_TRY + 10 * crew.work, work_left / 2), on_slice):
            return
        gap = self._goal - self.lower
        limit, stride, earlier_work = self.lower, min(gap / 4, max(self._min_price / 2, gap / 100)), 0
        while True:
            # One pass that is a good deal longer costs less than two.
            limit = self._goal if limit + 2 * stride >= self._goal else limit + math.ceil(stride)
            before = crew.work
            crew.begin(limit)
            crew.finish(math.inf, on_slice)
            if limit >= self._goal:
                return
            self.lower, work = limit - self._slop, crew.work - before
            growth = math.log(max(work, 1) / earlier_work) if earlier_work else math.log(_GROWTH)
            stride *= max(0.4, math.log(_GROWTH) / max(growth, math.log(_GROWTH) / 1.5))
            earlier_work = work
