"""DuckDB over Parquet files, in this process."""

import glob
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from rulebound.base.control import Control
from rulebound.base.errors import RuleboundError
from rulebound.base.files import check_writable, replacing
from rulebound.base.options import Options
from rulebound.tables.engines.engine import DUCKDB, Engine, failure
from rulebound.tables.engines.parts import Parts, folder_cells

_MEGABYTES, _MEGABYTES_PER_THREAD = 512, 192
_POLL_SECONDS = 0.2
_POSITION_COLUMNS = {"file_index", "file_row_number"}


class Duck(Engine):
    syntax = DUCKDB
    ordered = writes_in_order = True

    def __init__(self, parts: Parts, scratch: Path, threads: int | None, control: Control) -> None:
        threads = threads or Options(n_jobs=-1).threads
        self.fields, self.n_rows, self.description = parts.columns, sum(parts.sizes), parts.description
        self._parts, self._control = parts, control
        self._connection = duckdb.connect(
            config={
                "threads": threads,
                "memory_limit": f"{_MEGABYTES + _MEGABYTES_PER_THREAD * threads}MB",
                "temp_directory": str(scratch / "spill"),
                "enable_external_file_cache": False,  # or memory would grow with the table
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
            }
        )
        self._connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        self.source = _scan(parts)

    def close(self) -> None:
        self._connection.close()

    def run(self, query: str, stage: str) -> pa.Table:
        with self._working(stage):
            # `pa.table` would import pandas, which takes as long as a pass.
            return pa.RecordBatchReader.from_stream(self._connection.sql(query)).read_all()

    def whole(self) -> pa.Table:
        return self._parts.whole()

    def write(self, query: str, names: list[str], path: str, stage: str) -> None:
        check_writable(path, *self._parts.paths)
        columns = (f"#{at} AS {quoted(name)}" for at, name in enumerate(names, 1))
        with replacing(path) as scratch, self._working(stage):
            self._connection.sql(f"SELECT {', '.join(columns)} FROM ({query})").write_parquet(str(scratch))

    @contextmanager
    def _working(self, stage: str) -> Iterator[None]:
        finished = threading.Event()

        def watch() -> None:
            while not finished.wait(_POLL_SECONDS):
                percentage = self._connection.query_progress()
                self._control.report(stage, percentage / 100 if percentage >= 0 else None)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            with translating_errors(self._parts.find_damage):
                yield
        finally:
            finished.set()
            watcher.join()


@contextmanager
def translating_errors(find_damage: Callable[[], None] = lambda: None) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise error.__cause__ from None
        raise
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise failure(error, DUCKDB, find_damage) from error


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _scan(parts: Parts) -> str:
    files = ", ".join(DUCKDB.text(glob.escape(str(Path(path).absolute()))) for path in parts.paths)
    cells = [f"r{index}" for index in range(len(parts.fields))]
    scan = (
        f"read_parquet([{files}], hive_partitioning = false, union_by_name = {parts.own})"
        f" AS parts({', '.join(cells)})"
    )

    def by_file(values: list[Any]) -> str:
        return f"[{', '.join(map(str, values))}][CAST(file_index AS BIGINT) + 1]"

    position = "file_row_number"
    if len(parts.paths) > 1:
        position += f" + {by_file([0, *accumulate(parts.sizes)])}"
    if hidden := _POSITION_COLUMNS.intersection(each.name.lower() for each in parts.fields):
        if parts.folders:
            raise RuleboundError(f"DuckDB keeps the name {hidden.pop()!r} for itself. Rename that column.")
        position = "ROW_NUMBER() OVER () - 1"  # the same numbers, on one thread
    for values in parts.folders.values():
        cells.append(f"{by_file(folder_cells(values, DUCKDB))} AS r{len(cells)}")
    return f"(SELECT CAST({position} AS BIGINT) AS pos, {', '.join(cells)} FROM {scan})"
