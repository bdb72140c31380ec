"""Which cells stand for a missing value."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from rulebound.base.arrays import Bools
from rulebound.tables.arrays import text_column
from rulebound.tables.buffers import from_texts, to_numpy
from rulebound.tables.cells import Cells
from rulebound.tables.table import Column, Kind

_DASHES = ("-", "--", "---", ".", "..", "\u2013", "\u2014")
_SPREADSHEET_ERRORS = ("#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# Among text the letter case counts, since `Na` is sodium and `Nan` is a name.
_IN_TEXT = frozenset(
    (
        *("NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT"),
        *("NULL", "null", "Null", "(null)", "\\N", "?", *_DASHES, *_SPREADSHEET_ERRORS),
    )
)
# Among numbers, dates or booleans, words that are ordinary categories elsewhere are blanks too.
_IN_VALUES = frozenset({*(text.lower() for text in _IN_TEXT), "none", "missing", "-nan", "(blank)"})
_REGION_CODE = re.compile("(?!NO|OK)[A-Z]{2}|EMEA|APAC|LATAM")


def blank_spellings(missing: Sequence[str]) -> list[str]:
    """In lower case, what stands for a blank in a column of numbers, dates or booleans."""
    usual = () if "" in missing else _IN_VALUES
    return sorted({"", *(text.strip().lower() for text in missing), *usual})


def blank_among_values(cells: Cells, missing: Sequence[str]) -> Bools:
    """The texts that are blanks, if this is a column of numbers, dates or booleans."""
    return to_numpy(pc.is_in(pc.utf8_lower(cells.texts), from_texts(blank_spellings(missing))), np.bool_)


def blanks_among_text(texts: Collection[str], missing: Sequence[str], known: Collection[str]) -> set[str]:
    """The texts that are blanks in a column of text. A model has met the `known` ones as values."""
    usual = set() if "" in missing else {text for text in _IN_TEXT.intersection(texts) if text not in known}
    if usual:
        others = {*texts, *known} - _IN_TEXT - {""}
        if all(map(str.isupper, others)) and any(map(_REGION_CODE.fullmatch, others)):
            usual.discard("NA")  # North America or Namibia
        if "+" in others:
            usual -= {"-", "--", "---"}
    return {"", *usual, *(text.strip() for text in missing)}


def with_blanks(column: Column, missing: Sequence[str]) -> Column:
    """`column` with the values that the user named as `missing` made blank."""
    if column.kind is Kind.TEXT and not set(missing).isdisjoint(column.categories):
        texts = [None if text in missing else text for text in column.categories]
        return text_column(column.name, column.values, texts)
    numbers = [float(text) for text in missing if re.fullmatch(r"-?\d+(\.\d*)?", text)]
    if column.kind is Kind.NUMBER and numbers:
        return replace(column, values=np.where(np.isin(column.values, numbers), np.nan, column.values))
    return column
