"""What a model remembers of each column that it uses, so that new rows are read as the old ones were."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rulebound.base.arrays import Ints
from rulebound.base.errors import warn
from rulebound.base.phrases import counted, listed
from rulebound.rules.condition import Condition, Operator
from rulebound.rules.text import format_value
from rulebound.tables.loading import ReadOptions, load_table
from rulebound.tables.table import Column, Kind, Table

_MOST_CATEGORIES = 10_000  # a column with more is free text, where new values are no news


@dataclass(frozen=True)
class Profile:
    kind: Kind | None  # None for a column that is only tested for blanks
    had_blanks: bool
    values: tuple[str, ...] | tuple[float, ...] | None  # those seen, where the rules match them one by one
    named: tuple[str, ...] = ()  # the texts that the rules name


def profile_columns(conditions: Iterable[Condition], table: Table) -> dict[str, Profile]:
    by_column: dict[str, list[Condition]] = {}
    for condition in conditions:
        by_column.setdefault(condition.column, []).append(condition)
    return {name: _profile(own, table[name]) for name, own in by_column.items()}


def _profile(conditions: list[Condition], column: Column) -> Profile:
    kind = column.kind if any(condition.kind for condition in conditions) else None
    values: tuple[Any, ...] | None = None
    if kind is Kind.TEXT:
        values = tuple(sorted(column.categories[code] for code in np.flatnonzero(_uses(column))))
    elif kind is Kind.NUMBER and any(each.operator in (Operator.IN, Operator.NOT_IN) for each in conditions):
        values = tuple(np.unique(column.values[np.isfinite(column.values)]).tolist())
    named = sorted({value for each in conditions for value in each.values if isinstance(value, str)})
    few = values is not None and len(values) <= _MOST_CATEGORIES
    return Profile(kind, bool(column.missing().any()), values if few else None, tuple(named))


def _uses(column: Column) -> Ints:
    """How many rows have each of a text column's categories."""
    return np.bincount(column.values + 1, minlength=len(column.categories) + 1)[1:]


def known_texts(profiles: Mapping[str, Profile]) -> dict[str, set[str]]:
    """In a file, an `NA` among these is a value and not a blank."""
    return {
        name: {*map(str, profile.values or ()), *profile.named}
        for name, profile in profiles.items()
        if profile.kind is Kind.TEXT
    }


def load_new_rows(source: Any, reading: ReadOptions, profiles: Mapping[str, Profile]) -> Table:
    """Read the profiled columns, and warn of what training never saw."""
    kinds = {name: profile.kind for name, profile in profiles.items()}
    table = load_table(source, reading, kinds=kinds, only=kinds, categories=known_texts(profiles))
    warn_of_surprises(table, profiles)
    return table


def warn_of_surprises(table: Table, profiles: Mapping[str, Profile]) -> None:
    for name, profile in profiles.items():
        column = table[name]
        if not profile.had_blanks and (blanks := int(np.count_nonzero(column.missing()))):
            warn(
                f"Column {name!r} is blank in {counted(blanks, 'row')}, and never was in training. "
                "A comparison with a missing value is false, so those rows pass no comparison on it."
            )
        if unseen := _unseen(column, profile):
            warn(
                f"Column {name!r} has a value that training never saw (an unseen category) in "
                f"{counted(sum(unseen.values()), 'row')}: {listed(map(format_value, sorted(unseen)))}. "
                "Such a value fails `=` and `in`, and passes `!=` and `not in`."
            )


def _unseen(column: Column, profile: Profile) -> dict[Any, int]:
    if profile.values is None:
        return {}
    if column.kind is Kind.TEXT:
        seen = set(profile.values)
        new = [code for code, text in enumerate(column.categories) if text not in seen]
        uses = _uses(column) if new else ()
        return {column.categories[code]: int(uses[code]) for code in new if uses[code]}
    strange = column.values[~(np.isin(column.values, profile.values) | column.missing())]
    return dict(zip(*(each.tolist() for each in np.unique(strange, return_counts=True)), strict=True))
