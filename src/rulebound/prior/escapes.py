"""Chances for values that a code's reference rows lack. Each function's chances sum to 1 at most."""

import math
import string
from datetime import date
from decimal import Decimal

import numpy as np

from rulebound.prior.grids import CALENDAR
from rulebound.tables.table import Value, to_stored

_END_BITS = 3.0
_BYTE_BITS = (
    dict.fromkeys(range(256), math.log2(2048))
    | dict.fromkeys((string.ascii_uppercase + string.digits + " _-").encode(), math.log2(168))
    | dict.fromkeys(string.ascii_lowercase.encode(), math.log2(48))
)


def count_chance(count: int) -> float:
    """A chance for each of 1, 2, 3, ... that falls slowly. The sum telescopes to 1."""
    return 1 / (count * (count + 1))


def spelled_out_bits(value: Value) -> float:
    """The bits that name `value` among all values of its kind."""
    if isinstance(value, bool):
        return 1.0
    if isinstance(value, str):
        return _END_BITS + sum(_BYTE_BITS[byte] for byte in value.encode("utf-8", "surrogatepass"))
    if isinstance(value, date):
        stored = np.array([to_stored(value)])
        grid = next((each for each in CALENDAR if each.point(each.index(stored)) == stored), CALENDAR[-1])
        return math.log2(len(CALENDAR)) + _number_bits(float(grid.index(stored)[0]))
    return _number_bits(value)


def _number_bits(number: float) -> float:
    """A quarter goes to zero, an eighth to each infinity, and a quarter to each sign of the rest."""
    if number == 0:
        return 2.0
    if math.isinf(number):
        return 3.0
    decimal = Decimal(repr(float(number)))
    n_digits = len("".join(map(str, decimal.as_tuple().digits)).strip("0"))
    magnitude = decimal.adjusted()
    chance = count_chance(n_digits) * count_chance(magnitude + 1 if magnitude >= 0 else -magnitude) / 2
    return 2 - math.log2(chance) + math.log2(9) + (n_digits - 1) * math.log2(10)
