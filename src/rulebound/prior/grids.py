"""Ever finer grids of round numbers and round dates. A threshold is a point on one of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rulebound.base.arrays import Floats
from rulebound.tables.table import Kind

_FINEST_EXPONENT = -300
_SMALLEST_SINGLE, _LARGEST_SINGLE = 1e-37, 1e38


class Grid(Protocol):
    @property
    def step(self) -> float: ...

    def index(self, values: Floats) -> Floats:
        """For a value on the grid, its index. For another, the index of a neighbour."""

    def point(self, indices: Floats) -> Floats: ...


@dataclass(frozen=True)
class DecimalGrid:
    multiple: int
    exponent: int

    @property
    def step(self) -> float:
        return self.multiple * 10.0**self.exponent

    def index(self, values: Floats) -> Floats:
        return np.rint(values / self.step)

    def point(self, indices: Floats) -> Floats:
        # A power of ten is exact in binary, where its reciprocal is not.
        whole, power = indices * self.multiple, 10.0 ** abs(self.exponent)
        return whole * power if self.exponent >= 0 else whole / power


@dataclass(frozen=True)
class CalendarGrid:
    unit: str
    step: float  # in microseconds, on average

    def index(self, values: Floats) -> Floats:
        moments = values.astype(np.int64).view("M8[us]")
        return moments.astype(f"M8[{self.unit}]").view(np.int64).astype(np.float64)

    def point(self, indices: Floats) -> Floats:
        moments = indices.astype(np.int64).view(f"M8[{self.unit}]")
        return moments.astype("M8[us]").view(np.int64).astype(np.float64)


_DAY = 86_400e6
CALENDAR = tuple(
    map(
        CalendarGrid,
        ("Y", "M", "D", "h", "m", "s", "ms", "us"),
        (365.25 * _DAY, 30.44 * _DAY, _DAY, 3600e6, 60e6, 1e6, 1e3, 1.0),
    )
)


def decimal_grids(size: float) -> Iterator[DecimalGrid]:
    """Steps of ..., 100, 50, 10, 5, 1, 0.5, ..., from the largest power of ten within `size`."""
    for exponent in range(math.floor(math.log10(size)), _FINEST_EXPONENT, -1):
        yield DecimalGrid(1, exponent)
        yield DecimalGrid(5, exponent - 1)


def roundest_between(kind: Kind, low: float, high: float) -> float:
    """The roundest threshold that parts `low` from `high`: by `<=` for numbers, and by `<` for dates."""
    return _roundest_moment(low, high) if kind is Kind.DATE else _shortest_decimal(low, high)


def _roundest_moment(low: float, high: float) -> float:
    for grid in CALENDAR:
        points = grid.point(grid.index(np.array([(low + high) / 2])) + np.array([0, 1]))
        inside = points[(low < points) & (points <= high)]
        if len(inside):
            return float(inside[0])
    return high


def _shortest_decimal(low: float, high: float) -> float:
    if low <= 0 < high:
        return 0.0
    if math.isinf(low):
        low = max(2 * high - 1, -np.finfo(np.float64).max)
    if math.isinf(high):
        high = min(2 * low, np.finfo(np.float64).max)
    middle = low / 2 + high / 2
    for grid in decimal_grids(max(abs(low), abs(high))):
        if grid.step < math.ulp(middle) / 10:
            break
        nearest = round(middle / grid.step)
        for index in (nearest, nearest - 1):
            point = float(f"{index * grid.multiple}e{grid.exponent}")
            if low <= point < high and not _same_in_single_precision(point, low, high):
                return point
    return float(low)


def _same_in_single_precision(point: float, low: float, high: float) -> bool:
    """A float32 0.2 is a little above 0.2. Engines disagree on `x <= 0.2` for it, and readers are misled."""
    if high - point > 1e-7 * abs(high) or not _SMALLEST_SINGLE < abs(high) < _LARGEST_SINGLE:
        return False
    return float(np.float32(point)) == high and float(np.float32(low)) == low
