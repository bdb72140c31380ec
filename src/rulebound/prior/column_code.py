"""The bits of a condition, once its column is known."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from rulebound.base.arrays import Floats
from rulebound.prior.escapes import count_chance, spelled_out_bits
from rulebound.prior.threshold_code import ThresholdCode
from rulebound.rules.condition import COMPARISONS, NULL_TESTS, Condition, Operator
from rulebound.tables.table import Kind, Value, from_stored, to_stored

_USUAL, _UNUSUAL = 1.0, 1 / 32  # relative weights of operators
_THRESHOLD_ESCAPE = 1 / 32
_LARGE_SET = 1 / 32  # the chance kept for sets of more than half the values
_RAREST_ESCAPE = 1 / 64


def is_flag(kind: Kind, values: Floats) -> bool:
    """Whether a column is yes/no, so that `= 1` reads better than a threshold."""
    return kind is Kind.BOOLEAN or (kind is Kind.NUMBER and values.tolist() in ([0], [1], [0, 1]))


def value_chances(masses: Floats) -> tuple[Floats, float]:
    """A chance for each known value, and one for all others, judged by the values seen just once."""
    unseen = (masses[masses <= 1].sum() + 0.5) / (masses.sum() + 1)
    escape = min(max(float(unseen), _RAREST_ESCAPE), 0.5) if len(masses) else 1.0
    roots = np.sqrt(masses)
    return (1 - escape) * roots / roots.sum(), escape


class ColumnCode:
    """Built from reference rows. The chances, `2^-bits`, of all conditions on the column sum to 1 at most."""

    def __init__(
        self, kind: Kind, values: Floats, masses: Floats, has_blanks: bool, categories: Sequence[str] = ()
    ) -> None:
        """`masses` says how often each of the distinct `values`, or for text each of `categories`, occurs."""
        self._kind, self._values, self._masses, self._categories = kind, values, masses, categories
        weights = self._operator_weights(has_blanks)
        total = sum(weights.values())
        self.operator_bits = {operator: math.log2(total / weight) for operator, weight in weights.items()}

    def _operator_weights(self, has_blanks: bool) -> dict[Operator, float]:
        if self._kind is Kind.TEXT or is_flag(self._kind, self._values):
            usual = [Operator.IN, Operator.NOT_IN] if len(self._masses) > 2 else [Operator.IN]
        elif self._kind is Kind.DATE:
            usual = [Operator.BELOW, Operator.AT_LEAST]
        else:
            usual = [Operator.AT_MOST, Operator.ABOVE]
        ordered = self._kind in (Kind.NUMBER, Kind.DATE)
        weights = {each: _UNUSUAL / 4 for each in Operator if ordered or each not in COMPARISONS}
        if has_blanks:
            weights |= {Operator.IS_NULL: _USUAL / 8, Operator.IS_NOT_NULL: _USUAL / 16}
        return weights | dict.fromkeys(usual, _USUAL / len(usual))

    def bits(self, condition: Condition) -> float:
        if condition.operator in NULL_TESTS:
            return self.operator_bits[condition.operator]
        keys = [value if isinstance(value, str) else to_stored(value) for value in condition.values]
        if condition.operator in COMPARISONS:
            return float(self.threshold_bits(condition.operator, np.array(keys))[0])
        member_bits = sum(map(self._member_bits, condition.values, map(self._positions.get, keys)))
        return self.set_bits(condition.operator, len(keys), member_bits)

    def threshold_bits(self, operator: Operator, thresholds: Floats) -> Floats:
        """For thresholds as a column stores them."""
        strict = operator in (Operator.BELOW, Operator.AT_LEAST)
        chances = (1 - _THRESHOLD_ESCAPE) * self._thresholds.chances(thresholds, strict)
        # The escape is worked out only where it could matter. Leaving chance out is always safe.
        for position in np.flatnonzero(chances < 2.0**-16):
            spelled = spelled_out_bits(from_stored(self._kind, thresholds[position]))
            chances[position] += _THRESHOLD_ESCAPE * 2.0**-spelled
        return self.operator_bits[operator] - np.log2(chances)

    def set_bits(self, operator: Operator, size: int, member_bits: float) -> float:
        """A size, then that many members. A set gets the chance of all its `size!` orders."""
        usual_sizes = max(1, len(self._masses) // 2)
        chance = _LARGE_SET * count_chance(size)
        if size <= usual_sizes:
            chance += (1 - _LARGE_SET) / (size * (math.log(usual_sizes) + 1))  # at least the harmonic sum
        orders = math.lgamma(size + 1) / math.log(2)
        return self.operator_bits[operator] - math.log2(chance) + member_bits - orders

    @cached_property
    def known_member_bits(self) -> Floats:
        return -np.log2(self._value_chances[0])

    def _member_bits(self, value: Value, position: int | None) -> float:
        if position is not None:
            return float(self.known_member_bits[position])
        return spelled_out_bits(value) - math.log2(self._value_chances[1])

    @cached_property
    def _value_chances(self) -> tuple[Floats, float]:
        return value_chances(self._masses)

    @cached_property
    def _positions(self) -> Mapping[str | float, int]:
        known = self._categories if self._kind is Kind.TEXT else self._values.tolist()
        return {value: position for position, value in enumerate(known)}

    @cached_property
    def _thresholds(self) -> ThresholdCode:
        return ThresholdCode(self._kind, self._values, self._masses)
