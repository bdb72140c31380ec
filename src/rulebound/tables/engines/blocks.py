"""A large CSV file, read a block at a time by the reader of small ones, and kept as Parquet for the engine.

A column's kind is judged from all of its cells, but a block shows only some. So some cells of the earlier
blocks, the witnesses, are read again beside each block. They settle what it leaves open, and if it changes
how they read, the file is refused.
"""

import csv
import gzip
import io
import os
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rulebound.base.control import Control
from rulebound.base.errors import RuleboundError, warn
from rulebound.tables.assembly import Assembly
from rulebound.tables.blanks import blank_among_values
from rulebound.tables.buffers import from_texts
from rulebound.tables.cells import Cells, quoted
from rulebound.tables.delimited import read_delimited
from rulebound.tables.engines.parts import Parts
from rulebound.tables.frames import Frame
from rulebound.tables.grid import Grid, tidy
from rulebound.tables.kinds import PLURALS
from rulebound.tables.limits import MAX_LINE_LENGTH
from rulebound.tables.loading import Wanted
from rulebound.tables.sources import to_utf8
from rulebound.tables.table import Column, Kind, Table
from rulebound.tables.writing import save_parquet, to_arrow

BLOCK_CHARACTERS = 16_000_000
_WITNESSES = 128  # of a column's first cells, and as many of its latest
_TYPES = {
    Kind.TEXT: pa.large_string(),
    Kind.NUMBER: pa.float64(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.DATE: pa.timestamp("us"),
}


def spill(tables: Iterable[Table], folder: Path) -> Parts:
    """Tables with the same columns as Parquet files. A column keeps its kind, unless it is all blank."""
    paths: list[str] = []
    sizes, description = [], ""
    kinds: dict[str, Kind | None] = {}
    fractional = set()
    for table in tables:
        arrays = to_arrow(table).columns
        for position, (name, column) in enumerate(table.columns.items()):
            blank = column.missing().all()
            arrays[position] = pa.nulls(table.n_rows) if blank else arrays[position].cast(_TYPES[column.kind])
            kinds[name] = kinds.get(name) if blank else column.kind
            fractional |= set() if blank or column.integer else {name}
        paths.append(str(folder / f"{len(paths)}.parquet"))
        sizes.append(table.n_rows)
        # A file needs a column to count its rows by, even where the list uses none.
        arrays = arrays or [pa.nulls(table.n_rows)]
        save_parquet(pa.Table.from_arrays(arrays, [f"r{at}" for at in range(len(arrays))]), Path(paths[-1]))
        description = description or table.description
    types = {
        name: pa.null() if kind is None else _TYPES[kind] if name in fractional else pa.int64()
        for name, kind in (kinds or {"": None}).items()
    }
    return Parts(paths, sizes, list(pa.schema(types)), description or "a copy of the table", own=True)


def read_blocks(path: str, wanted: Wanted, control: Control) -> Iterator[Table]:
    reader, said = _Reader(wanted), set[str]()
    for grid in _grids(path, wanted, control, said):
        with _once(said):
            table = reader.read(tidy(grid))
        yield table


@contextmanager
def _once(said: set[str]) -> Iterator[None]:
    """Keep back a warning that an earlier block gave, if only with another cell or line in it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for message in (str(each.message) for each in caught):
        if (gist := re.sub(r"('[^']*' )?\(?line \d+", "", message)) not in said:
            said.add(gist)
            warn(message)


def _grids(path: str, wanted: Wanted, control: Control, said: set[str]) -> Iterator[Grid]:
    skip = wanted.reading.skip
    with _opened(path, wanted.reading.encoding) as (stream, raw, notes):
        text = _next_block(stream, "")
        with _once(said):
            first = read_delimited(text.encode(), skip, notes)
        yield first
        if not len(first.columns[0]):
            if stream.read(BLOCK_CHARACTERS).strip():
                raise RuleboundError(f"The file has no row in its first {len(text):,} characters.")
            return
        above = int(first.place(0).removeprefix("line ")) - 1
        header, shift = "".join(islice(io.StringIO(text, newline=""), above)), _count_lines(text) - above
        while text := _next_block(stream, first.separator):
            control.report("Reading the file", raw.tell() / os.path.getsize(path))
            with _once(said):
                grid = _further_down((header + text).encode(), skip, shift)
            if (grid.header, grid.separator) != (first.header, first.separator):
                raise RuleboundError(f"From line {above + shift + 1}, the rows are laid out differently.")
            yield grid
            shift += _count_lines(text)


@contextmanager
def _opened(path: str, encoding: str | None) -> Iterator[tuple[io.TextIOWrapper, Any, list[str]]]:
    """The text, the file under it, and how the one comes from the other."""
    try:
        with open(path, "rb") as raw:
            packed = raw.peek(2).startswith(b"\x1f\x8b")
            data: Any = gzip.GzipFile(fileobj=raw) if packed else raw
            head = data.read(BLOCK_CHARACTERS)
            data.seek(0)
            if encoding is None:
                wide = head.startswith((b"\xff\xfe", b"\xfe\xff"))
                encoding = "utf_16" if wide else to_utf8(head[: head.rfind(b"\n") + 1] or head, None)[1]
            notes = ["gzip"] * packed + [encoding.replace("_", "-")] * (encoding != "utf_8")
            yield io.TextIOWrapper(data, encoding, newline=""), raw, notes
    except UnicodeError:
        raise RuleboundError(f"Not all of the file is valid {encoding}. Give its --encoding.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise RuleboundError(f"The file {path!r} is damaged or cut short: {error}.") from error


def _next_block(stream: io.TextIOWrapper, separator: str) -> str:
    """Whole records. A quoted cell may go on past a line's end."""
    text = (stream.read(BLOCK_CHARACTERS) + stream.readline(MAX_LINE_LENGTH + 1)).removeprefix("\ufeff")
    if "\0" in text:
        raise RuleboundError("The file is not plain text: it holds NUL characters. Give its --encoding.")
    if text.count('"') % 2 == 0:
        return text
    # The odd quote may be one inside a cell, as in 5" pipe. Only a parser can tell.
    own, more = io.StringIO(text, newline=""), list[str]()

    def lines() -> Iterator[str]:
        yield from own
        while len(more) < MAX_LINE_LENGTH // 100 and (line := stream.readline(MAX_LINE_LENGTH + 1)):
            more.append(line)
            yield line

    separator = separator or max("\t;,|", key=text[:100_000].count)
    with suppress(csv.Error):  # which the reader will meet too, and explain
        for _ in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            if own.tell() == len(text):
                break
    return text + "".join(more)


def _count_lines(text: str) -> int:
    return text.count("\n") + ("\r" in text and text.count("\r") - text.count("\r\n"))


def _further_down(data: bytes, skip: int | None, shift: int) -> Grid:
    """The grid of a header and a later block, with the lines numbered as in the file."""

    def renumbered(text: str) -> str:
        return re.sub(r"(?<=^[Ll]ine )\d+", lambda found: str(int(found[0]) + shift), text)

    try:
        grid = read_delimited(data, skip, [])
    except RuleboundError as error:
        raise RuleboundError(renumbered(str(error))) from None
    return replace(grid, place=lambda row: renumbered(grid.place(row)))


class _Reader:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted, self._kinds = wanted, dict(wanted.kinds)
        self._names: list[str] | None = None
        self._found: dict[str, Kind] = {}
        self._witnesses: dict[str, dict[str, Any]] = {}  # by column: each text, and what it was read as

    def read(self, frame: Frame) -> Table:
        self._names = self._names or list(frame.names)
        if self._names != list(frame.names):
            raise RuleboundError("A column with no name is empty in only a part of the file. Name it.")
        cells: dict[str, Cells] = {}

        def with_witnesses(index: int) -> Cells:
            if (name := frame.names[index]) not in cells:
                cells[name] = self._with_witnesses(frame.column(index), frame.n_rows)
            return cells[name]

        wanted, extended = self._wanted, replace(frame, column=with_witnesses)
        spare = wanted.spare(frame.names)
        table = Assembly(extended, wanted.reading, self._kinds, wanted.categories, spare).table(wanted.only)
        columns = []
        for name, column in table.columns.items():
            if self._is_consistent(column, cells.get(name) or cells[name.strip()], frame.n_rows):
                columns.append(replace(column, values=column.values[: frame.n_rows]))
            else:
                columns.append(Column(name, Kind.NUMBER, np.full(frame.n_rows, np.nan)))
        return Table.of(columns, frame.n_rows, table.description)

    def _with_witnesses(self, cells: Any, n_rows: int) -> Cells:
        """The cells, then the witnesses, then those cells again that will be witnesses from now on."""
        known = self._witnesses.setdefault(cells.name, {})
        spaced = cells.texts.take(
            np.linspace(0, len(cells.texts) - 1, min(len(cells.texts), _WITNESSES), dtype=int)
        )
        blanks = cells.distinct(blank_among_values(cells, self._wanted.reading.missing))
        for text in [*blanks.to_pylist(), *spaced.to_pylist()]:
            known.setdefault(text, _UNREAD)
        texts = pa.concat_arrays([cells.texts.cast(pa.large_string()), from_texts(list(known))])
        codes = np.concatenate([cells.codes, np.arange(len(cells.texts), len(texts), dtype=np.int32)])
        return replace(
            cells,
            codes=codes,
            texts=texts,
            place=lambda row: cells.place(row) if row < n_rows else "an earlier line",
        )

    def _is_consistent(self, column: Column, cells: Cells, n_rows: int) -> bool:
        """Check the witnesses and renew them. Only a spare column may fail, and is then left blank."""
        known, last = self._witnesses[cells.name], column.take(np.arange(n_rows, len(column.values)))
        values = [
            None if blank else column.categories[value] if column.kind is Kind.TEXT else value
            for value, blank in zip(last.values.tolist(), last.missing(), strict=True)
        ]
        read = dict(zip(known, values, strict=True))
        kind = column.kind if column.missing().all() else self._found.setdefault(column.name, column.kind)
        changed = [text for text, value in known.items() if value is not _UNREAD and read[text] != value]
        if changed or kind is not column.kind:
            if self._wanted.spare([column.name]):
                self._witnesses[cells.name] = {
                    text: known[text] for text in known if known[text] is not _UNREAD
                }
                return False
            raise cells.refusal(_change(cells, kind, column.kind, changed))
        if self._found.get(column.name) is Kind.TEXT:
            self._kinds[column.name] = Kind.TEXT  # no later cell could undo that
        kept = {*list(read)[:_WITNESSES], *list(read)[-_WITNESSES:]}
        self._witnesses[cells.name] = {
            text: value for text, value in read.items() if text in kept or value is None or len(text) < 3
        }
        return True


_UNREAD = object()


def _change(cells: Cells, before: Kind, after: Kind, changed: list[str]) -> str:
    beside = f"beside the cells from {cells.place(0)} on"
    if before is not after:
        return (
            f"starts with {PLURALS[before]}, but reads as {PLURALS[after]} {beside}. A large file is read in "
            f"blocks, so say which it is: --categorical {cells.name!r} for text, or --missing for a blank."
        )
    return (
        f"has {quoted(changed[0])}, which reads differently {beside}. A large file is read in blocks, so "
        "settle it with --decimal, --date-format or --missing."
    )
