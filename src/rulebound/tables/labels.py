"""A target column as classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulebound.base.arrays import Ints
from rulebound.base.errors import RuleboundError, suggest
from rulebound.tables.levels import levels_of
from rulebound.tables.table import Column, Kind, spelling_key

Label = str | bool | int | float


@dataclass(frozen=True, eq=False)
class Labels:
    classes: tuple[Label, ...]  # sorted
    codes: Ints  # each row's position in `classes`


def read_labels(target: Column) -> Labels:
    """The classes of a column with no blanks. Spellings that differ only in letter case are one class."""
    if target.kind is Kind.DATE:
        raise RuleboundError(f"The target {target.name!r} holds dates. It must hold classes, such as yes and no.")
    levels = levels_of(target)
    codes = levels.codes.astype(np.int64)
    if target.kind is Kind.TEXT:
        names = [spellings[0] for spellings in levels.spellings]
        order = sorted(range(len(names)), key=names.__getitem__)
        return Labels(tuple(names[each] for each in order), np.argsort(order)[codes])
    if not np.isfinite(levels.values).all():
        raise RuleboundError(f"The target {target.name!r} holds an infinite value, which is no class.")
    convert = bool if target.kind is Kind.BOOLEAN else int if target.integer else float
    return Labels(tuple(convert(value) for value in levels.values), codes)


def label_key(label: Label) -> str | float:
    """Equal for labels that are one class: 1 and 1.0, or 'yes' and 'Yes'."""
    return spelling_key(label) if isinstance(label, str) else float(label)


def find_class(wanted: object, classes: Sequence[Label], option: str) -> int:
    """The position of the class that an option names, by its value or, as on a command line, by its text."""
    typed = spelling_key(str(wanted))
    for position, label in enumerate(classes):
        spellings = [str(label)] if isinstance(label, str) else [str(label), f"{label:.17g}", str(float(label))]
        if label == wanted or typed in map(spelling_key, spellings):
            return position
    raise RuleboundError(f"{option} names {wanted!r}, which is not a class. {suggest(wanted, classes)}")
