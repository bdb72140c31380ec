"""Any source of rows as a `Table`. Arrow is imported only when one is read."""

from collections.abc import Collection, Mapping
from typing import Any

from rulebound.tables.options import ReadOptions
from rulebound.tables.table import Kind, Table, spelling_key

__all__ = ["ReadOptions", "load_table"]


def load_table(
    source: Any,
    reading: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
    *,
    kinds: Mapping[str, Kind | None] | None = None,
    only: Collection[str] | None = None,
    categories: Mapping[str, Collection[str]] | None = None,
    ignore: Collection[str] = (),
    needed: Collection[str] | None = None,
) -> Table:
    """Read a file or a table in memory.

    `kinds` gives the kind that a column must come back as, and `only` the columns to read. `categories`
    gives texts that a model knows as values, so that a file's `NA` is read as it was in training.
    A column in `ignore`, or outside `needed`, is no reason to refuse a file: if ambiguous, it is text.
    """
    from rulebound.tables.assembly import Assembly, open_source

    frame = open_source(source, reading)
    if needed is not None:
        keys = {spelling_key(str(name)) for name in needed}
        ignore = [*ignore, *(name for name in frame.names if spelling_key(name) not in keys)]
    return Assembly(frame, reading, kinds, categories, ignore).table(only)
