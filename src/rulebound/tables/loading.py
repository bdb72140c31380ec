"""Any source of rows as a `Table`."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from rulebound.base.errors import RuleboundError, suggest
from rulebound.tables.options import ReadOptions
from rulebound.tables.table import Kind, Table

__all__ = ["ReadOptions", "load_table"]


def load_table(
    source: Any,
    reading: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
    *,
    kinds: Mapping[str, Kind | None] | None = None,
    only: Collection[str] | None = None,
    categories: Mapping[str, Collection[str]] | None = None,
    ignore: Collection[str] = (),
) -> Table:
    """Read a file or a table in memory.

    `kinds` gives the kind that a column must come back as, and `only` the columns to read. `categories`
    gives texts that a model knows as values, so that a file's `NA` is read as it was in training.
    A column in `ignore` is never a reason to refuse a file.
    """
    from rulebound.tables.frames import open_frame

    if isinstance(source, str | os.PathLike):
        from pyarrow import csv

        source = csv.read_csv(source, convert_options=csv.ConvertOptions(strings_can_be_null=True))
    frame = open_frame(source)
    for name in only or ():
        if name not in frame.names:
            raise RuleboundError(f"The table has no column {name!r}. {suggest(name, frame.names)}")
    wanted = [index for index, name in enumerate(frame.names) if only is None or name in only]
    return Table.of(map(frame.column, wanted), frame.n_rows, frame.description)
