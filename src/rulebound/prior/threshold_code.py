"""The chance of each threshold on one column: round ones, where the values lie, are the likely ones.

Think of drawing a spot from a smoothed copy of the reference values, then a grid, and rounding the spot to
that grid. A grid's cells do not overlap, so the chances of all thresholds sum to 1 at most.
"""

from collections.abc import Iterable

import numpy as np

from rulebound.base.arrays import Floats
from rulebound.prior.grids import CALENDAR, Grid, decimal_grids
from rulebound.tables.table import Kind

_STRETCHES = 16  # the smoothed copy is even within each of this many stretches
_COARSENESS = 0.5  # a grid's weight is the share of the spots in one of its cells, to this power
_WIDEST_CELL = 0.75  # a grid with a larger share in one cell makes no useful split
_NARROWEST_CELL = 1e-7
_LARGEST_VALUE = 1e150  # differences of larger ones could overflow
_SIGNIFICANT = 1e-13  # a step below this share of the values is lost in rounding


def gap_shares(masses: Floats) -> Floats:
    """Each gap between neighbouring values gets an equal part, and a part for the rows beside it."""
    beside = masses[:-1] + masses[1:]
    return 0.5 / len(beside) + 0.5 * beside / beside.sum()


class ThresholdCode:
    def __init__(self, kind: Kind, values: Floats, masses: Floats) -> None:
        """`values` are the reference's distinct values, rising, and `masses` how often each occurs."""
        ordinary = np.abs(values) < _LARGEST_VALUE
        values, masses = values[ordinary], masses[ordinary]
        self._grids: list[Grid] = []
        self._resolution = 0.0
        if len(values) < 2:
            return
        running = np.concatenate([[0], np.cumsum(gap_shares(masses))])
        knots = np.arange(len(values))
        if len(values) > 2 * _STRETCHES:
            inner = np.searchsorted(running, np.arange(1, _STRETCHES) / _STRETCHES)
            knots = np.unique([0, *inner, len(values) - 1])
        self._edges, shares = values[knots], np.diff(running[knots])
        widths = np.maximum(np.diff(self._edges), 1 / _LARGEST_VALUE)
        grids = CALENDAR if kind is Kind.DATE else decimal_grids(10 * widths.max())
        self._choose_grids(grids, values, _NARROWEST_CELL * (widths / shares).min())
        cells = np.array([grid.step for grid in self._grids]).reshape(-1, 1) * shares / widths
        weights = np.where(cells <= _WIDEST_CELL, cells**_COARSENESS, 0)
        weights[-1:] = np.minimum(cells[-1:], 1) ** _COARSENESS
        spots = shares * weights / np.maximum(weights.sum(axis=0), np.finfo(np.float64).tiny)
        self._running = np.concatenate([np.zeros((len(spots), 1)), np.cumsum(spots, axis=1)], axis=1)

    def _choose_grids(self, grids: Iterable[Grid], values: Floats, finest_step: float) -> None:
        """Stop at the first grid that holds every reference value: a finer one makes no new split."""
        sample = values[:: len(values) // 256 + 1]
        finest_step = max(finest_step, _SIGNIFICANT * np.abs(self._edges).min())
        for grid in grids:
            if grid.step < finest_step:
                return
            self._grids.append(grid)
            if (grid.point(grid.index(sample)) == sample).all():
                self._resolution = grid.step
                return

    def chances(self, thresholds: Floats, strict: bool) -> Floats:
        """For `<` and `>=` if `strict`, else for `<=` and `>`. It is zero off every grid."""
        chances = np.zeros(len(thresholds))
        # On whole numbers, `<= 4` and `< 5` both stand for the gap from 4 to 5.
        shift = self._resolution / (-2 if strict else 2)
        ordinary = np.abs(thresholds) < _LARGEST_VALUE
        bounded = np.where(ordinary, thresholds, 0)
        for position, grid in enumerate(self._grids):
            usable = ordinary & (np.abs(bounded) * _SIGNIFICANT < grid.step)
            indices = grid.index(np.where(usable, bounded, 0))
            points = grid.point(np.add.outer([-1, 0, 1], indices))
            ends = np.interp((points[:-1] + points[1:]) / 2 + shift, self._edges, self._running[position])
            chances += (ends[1] - ends[0]) * (usable & (points[1] == bounded))
        return chances
