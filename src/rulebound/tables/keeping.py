"""Columns that are carried from a table into its predictions."""

from collections.abc import Iterable, Sequence

from rulebound.tables.arrays import text_column
from rulebound.tables.assembly import column_positions, find_column
from rulebound.tables.cells import Cells
from rulebound.tables.frames import Frame
from rulebound.tables.table import Column

# Before the name of a kept column of a large text file, whose typed twin the list may need too.
AS_SPELT = "\0"


def kept_positions(wanted: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    found = [find_column(name, names, "--keep") for name in wanted]
    positions = column_positions(names, found)
    return {name: positions[name] for name in found}


def kept_columns(frame: Frame, wanted: Iterable[str]) -> list[Column]:
    """A text file's cells stay as they are spelt, since an ID such as 1.10 or NA must not change."""
    columns = map(frame.column, kept_positions(wanted, frame.names).values())
    return [
        text_column(each.name, each.codes, [text or None for text in each.texts.to_pylist()])
        if isinstance(each, Cells)
        else each
        for each in columns
    ]


def unused_names(wanted: list[str], taken: list[str]) -> list[str]:
    """Names for new columns. One that the table has already, in any letter case, gets a prefix."""
    used, names = {name.lower() for name in taken}, []
    for name in wanted:
        while name.lower() in used:
            name = f"predicted_{name}"
        used.add(name.lower())
        names.append(name)
    return names
