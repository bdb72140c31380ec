"""Counting work, so that a budget gives the same result on every run."""

import math
from collections.abc import Iterator

from rulebound.base.control import Control

_WORK_PER_SECOND = 7e8
SLICE = 25_000_000  # the work between two looks at the clock


class OutOfWorkError(Exception):
    """The budget is spent, or the run was told to stop."""


class Meter:
    def __init__(self, control: Control, effort: float | None) -> None:
        self._control = control
        self.left = math.inf if effort is None else effort * _WORK_PER_SECOND

    def work_in_reach(self) -> float:
        """The budget that is left, or without one, a guess from the time that is left."""
        by_clock = self._control.seconds_left * _WORK_PER_SECOND * self._control.threads
        return max(0.0, by_clock if self.left == math.inf else self.left)

    def spend(self, work: float) -> None:
        """Pay for work that is about to be done."""
        if work > self.left or self._control.stopped:
            raise OutOfWorkError
        self.left -= work

    def slices(self, length: int, work_each: float, multiple: int = 1) -> Iterator[slice]:
        """Cut `range(length)` into pieces that stay in the cache, and pay for each."""
        size = multiple * max(1, int(SLICE / 20 / (work_each * multiple)))
        for start in range(0, length, size):
            stop = min(start + size, length)
            self.spend((stop - start) * work_each)
            yield slice(start, stop)
