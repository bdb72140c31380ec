"""A column's distinct values, in an order that does not depend on the order of its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebound.base.arrays import Floats
from rulebound.tables.table import MISSING_CODE, Column, Kind, spelling_key

_COUNTING_SPAN = 1 << 16  # whole numbers this close together are ranked by counting, with no sort


@dataclass(frozen=True, eq=False)
class Levels:
    codes: NDArray[Any]  # each row's level, or MISSING_CODE, in the narrowest signed type
    values: Floats  # rising; for text, just the levels' positions
    spellings: tuple[tuple[str, ...], ...] = ()  # for text: how each level is spelt, the commonest way first

    def __len__(self) -> int:
        return len(self.values)


def levels_of(column: Column) -> Levels:
    return _text_levels(column) if column.kind is Kind.TEXT else _stored_levels(column.values)


def _code_type(n_levels: int) -> np.dtype[Any]:
    return np.min_scalar_type(-n_levels - 1)


def _text_levels(column: Column) -> Levels:
    counts = np.bincount(column.values + 1, minlength=len(column.categories) + 1)[1:]
    used = np.flatnonzero(counts).tolist()
    texts = [column.categories[each] for each in used]
    entries = sorted(zip(map(spelling_key, texts), (-counts[used]).tolist(), texts, used, strict=True))
    level_of = [MISSING_CODE] * (len(column.categories) + 1)
    spellings: list[tuple[str, ...]] = []
    previous = None
    for key, _, text, category in entries:
        if key == previous:
            spellings[-1] += (text,)
        else:
            spellings.append((text,))
        previous, level_of[category] = key, len(spellings) - 1
    codes = np.array(level_of, dtype=_code_type(len(spellings))).take(column.values)
    return Levels(codes, np.arange(len(spellings), dtype=np.float64), tuple(spellings))


def _stored_levels(cells: Floats) -> Levels:
    low, high = (cells.min(), cells.max()) if len(cells) else (np.nan, np.nan)
    if -(2**31) < low <= high < min(low + _COUNTING_SPAN, 2**31):  # false if there is a blank
        whole = cells.astype(np.int64)
        if (whole == cells).all():
            whole -= int(low)
            present = np.bincount(whole) > 0
            ranks = (np.cumsum(present) - 1).astype(_code_type(int(present.sum())))
            return Levels(ranks.take(whole), np.flatnonzero(present) + low)
    distinct, ranks = np.unique(cells, return_inverse=True)
    values = distinct[~np.isnan(distinct)] + 0.0  # the sum turns -0.0 into 0.0
    return Levels(np.where(ranks < len(values), ranks, MISSING_CODE).astype(_code_type(len(values))), values)
