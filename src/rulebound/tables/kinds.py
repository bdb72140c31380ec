"""Giving a typed column the kind that a model or a list expects of it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rulebound.base.errors import RuleboundError
from rulebound.tables.arrays import EXACT_INTEGERS, spell, text_column
from rulebound.tables.table import MISSING_CODE, Column, Kind, from_stored, spelling_key

PLURALS = {Kind.NUMBER: "numbers", Kind.TEXT: "text", Kind.BOOLEAN: "true and false", Kind.DATE: "dates"}


def as_text(column: Column, known: Collection[str] = ()) -> Column:
    """Each value spelled out, as a `known` category does where one differs only in letter case."""
    if column.kind is Kind.TEXT:
        return column
    distinct, codes = np.unique(column.values, return_inverse=True)
    texts = [None if np.isnan(value) else spell(from_stored(column.kind, value)) for value in distinct]
    if column.kind is Kind.BOOLEAN:
        spellings = {spelling_key(text): text for text in sorted(known)}
        texts = [text and spellings.get(text, text) for text in texts]
    return text_column(column.name, codes, texts)


def as_kind(column: Column, kind: Kind, known: Collection[str] = ()) -> Column:
    """`column` as `kind`, where that changes no value. Text must have been interpreted beforehand."""
    if column.kind is kind:
        return column
    present = column.values[~column.missing()]
    if len(present) == 0:
        blank = np.int32(MISSING_CODE) if kind is Kind.TEXT else np.nan
        return Column(column.name, kind, np.full(len(column.values), blank))
    misfits = present
    if kind is Kind.TEXT:
        text = as_text(column, known)
        # A fraction has several spellings, and only a known one is sure to be the one meant.
        misfits = present[(present != np.floor(present)) | (np.abs(present) >= EXACT_INTEGERS)]
        if column.kind is not Kind.NUMBER or len(misfits) == 0 or not set(known).isdisjoint(text.categories):
            return text
    elif {column.kind, kind} == {Kind.NUMBER, Kind.BOOLEAN}:
        misfits = present[(present != 0) & (present != 1)]
        if len(misfits) == 0:
            return replace(column, kind=kind, integer=kind is Kind.NUMBER)
    raise RuleboundError(
        f"Column {column.name!r} must hold {PLURALS[kind]}, but it holds {PLURALS[column.kind]}, "
        f"such as {spell(from_stored(column.kind, misfits[0]))}."
    )
