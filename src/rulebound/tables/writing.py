"""Writing columns as CSV, TSV, Parquet or JSON Lines."""

import gzip
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulebound.base.errors import RuleboundError
from rulebound.base.files import PathLike, replacing
from rulebound.tables.buffers import from_numpy, from_texts
from rulebound.tables.frames import to_column
from rulebound.tables.table import Column, Kind, Table

_FORMATS = {
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_UNWRITTEN = (".xlsx", ".xlsm", ".xls", ".ods", ".json", ".zip")
_BATCH_CELLS = 1_000_000
_DAY = 86_400_000_000  # microseconds
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]\s*\S|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?%?|[+-]+")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def write_table(columns: Mapping[str, Any], path: PathLike | None) -> None:
    """Write results to a file, in the format that its name asks for, or as CSV to standard output."""
    write_batches([columns], path)


def write_batches(batches: Iterable[Mapping[str, Any]], path: PathLike | None) -> None:
    """The same for results that come in batches. As text, only one of them is in memory at a time."""
    tables = map(_as_table, batches)
    if path is not None and str(path) != "-":
        with replacing(path) as scratch:
            save_tables(tables, scratch, format_of(path), _inert)
        return
    protect = (lambda text: _inert(_visible(text))) if sys.stdout.isatty() else _inert
    for block in _delimited(tables, ",", protect):
        sys.stdout.write(block.decode())
    sys.stdout.flush()


def _as_table(columns: Mapping[str, Any]) -> Table:
    n_rows = len(next(iter(columns.values()), ()))
    return Table.of((to_column(name, values) for name, values in columns.items()), n_rows)


def format_of(path: PathLike) -> str:
    """The format that a file's name asks for, such as "csv" or "tsv.gz"."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _UNWRITTEN or (name.endswith(".gz") and _FORMATS.get(suffix) == "parquet"):
        raise RuleboundError(f"Cannot write {str(path)!r}: end its name in .csv, .tsv, .parquet or .jsonl.")
    return _FORMATS.get(suffix, "csv") + (".gz" if name.endswith(".gz") else "")


def save_tables(tables: Iterable[Table], path: Path, form: str, protect: Callable[[str], str] = str) -> None:
    """Write them in place, as one. `protect` is applied to the names and texts of a CSV or TSV file."""
    if form == "parquet":
        save_parquet(pa.concat_tables(map(to_arrow, tables)), path)
        return
    if form.startswith("jsonl"):
        blocks: Iterable[bytes] = chain.from_iterable(map(_json_lines, tables))
    else:
        blocks = _delimited(tables, "\t" if form.startswith("tsv") else ",", protect)
    with gzip.GzipFile(path, "wb", 4, mtime=0) if form.endswith(".gz") else path.open("wb") as stream:
        stream.writelines(blocks)


def save_parquet(table: pa.Table, path: Path) -> None:
    from pyarrow import parquet

    with path.open("wb") as stream:
        parquet.write_table(table, stream)


def to_arrow(table: Table) -> pa.Table:
    return pa.Table.from_arrays([_to_arrow(column) for column in table.columns.values()], list(table.columns))


def _inert(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def _visible(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _to_arrow(column: Column, spell: Callable[[str], str] = str) -> pa.Array:
    blank = column.missing()
    values = np.where(blank, 0, column.values)
    if column.kind is Kind.TEXT:
        return from_texts([spell(text) for text in column.categories]).take(from_numpy(values, blank))
    if column.kind is Kind.DATE:
        moments = from_numpy(values.astype(np.int64).view("datetime64[us]"), blank)
        return moments if (values % _DAY).any() else moments.cast(pa.date32())
    dtype = np.bool_ if column.kind is Kind.BOOLEAN else np.int64 if column.integer else np.float64
    return from_numpy(values.astype(dtype), blank)


def _as_texts(array: pa.Array) -> pa.Array:
    texts = array.cast(pa.large_string())
    if pa.types.is_floating(array.type):  # so that it reads back as a float
        return pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0")
    if pa.types.is_timestamp(array.type):
        return pc.replace_substring_regex(texts, r"\.0+$", "")
    return texts


def _batches(table: Table, spell: Callable[[str], str]) -> Iterator[list[pa.Array]]:
    arrays = [_to_arrow(column, spell) for column in table.columns.values()]
    step = _BATCH_CELLS // max(len(arrays), 1) + 1
    for start in range(0, table.n_rows, step):
        yield [array[start : start + step] for array in arrays]


def _joined(parts: list[pa.Array | str], blank: str) -> bytes:
    """For each row, its `parts` in order. A string among them is the same in every row."""
    arguments = [from_texts([part])[0] if isinstance(part, str) else part for part in [*parts, ""]]
    lines = pc.binary_join_element_wise(*arguments, null_handling="replace", null_replacement=blank)
    _, offsets, data = lines.buffers()
    return data[: int(np.frombuffer(offsets, np.int64)[len(lines)])].to_pybytes()


def _delimited(tables: Iterable[Table], separator: str, protect: Callable[[str], str]) -> Iterator[bytes]:
    def spell(text: str) -> str:
        text = protect(text)
        # Any separator is quoted, since a spreadsheet may split on another than ours.
        return '"' + text.replace('"', '""') + '"' if re.search('[,;|\t"\r\n]', text) else text

    for position, table in enumerate(tables):
        if position == 0:
            yield (separator.join(map(spell, table.columns)) + "\n").encode(errors="replace")
        for arrays in _batches(table, spell):
            parts = [part for array in arrays for part in (_as_texts(array), separator)]
            yield _joined([*parts[:-1], "\n"], '""' if len(arrays) == 1 else "")


def _json_lines(table: Table) -> Iterator[bytes]:
    def spell(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    for arrays in _batches(table, spell):
        parts: list[pa.Array | str] = []
        for column, array in zip(table.columns.values(), arrays, strict=True):
            texts = _as_texts(array)
            if column.kind in (Kind.DATE, Kind.NUMBER):  # JSON has neither dates nor infinity
                texts = pc.replace_substring_regex(texts, r"^(\d{4}-.*|-?inf)$", r'"\1"')
            parts += [f"{', ' if parts else '{'}{spell(column.name)}: ", texts]
        yield _joined([*parts, "}\n"], "null")
