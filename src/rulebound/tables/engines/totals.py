"""Fingerprints that are sums over the rows, so an engine can take them. Memory, DuckDB and Spark agree.

Model files hold them, so their definition must never change. Each cell becomes a small whole number, and a
column's fingerprint has, for each class, the number of rows and the sum of those numbers.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rulebound.base.arrays import Bools, Ints
from rulebound.tables.engines.table import EngineTable
from rulebound.tables.table import Column, Kind, Table

_MASK = 2**20 - 1
_PRIME = 1_000_003
_LARGEST = 1e18  # a whole number below this fits in 64 bits
# Cells that fill this many buckets are so varied that two samples do not agree on every sum by chance.
_VARIED, _BUCKETS = 30, 61


@dataclass(frozen=True)
class Totals:
    together: str  # of all the columns that were summed
    alone: Mapping[str, str]  # of each one that is varied enough to tell a table by itself

    @classmethod
    def of(cls, sizes: Sequence[int], sums: Mapping[str, Sequence[int]], varied: Iterable[str]) -> "Totals":
        """`sizes` and each of `sums` have an entry for each class, in any one order."""
        own = {
            name: _digest((name.strip(), sorted(zip(sizes, each, strict=True))))
            for name, each in sums.items()
        }
        return cls(_digest(sorted(own.values())), {name: own[name] for name in varied})


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _scale(kind: Kind) -> float:
    """Brings a cell's telling digits into the low bits."""
    return 1 / _PRIME if kind is Kind.DATE else float(_PRIME)


def memory_totals(table: Table, target: Column, rows: Bools) -> Totals:
    """Of these rows, which all have a label."""
    classes = np.unique(target.values[rows], return_inverse=True)[1]
    sums, varied = {}, []
    for name, column in table.without(target.name).columns.items():
        numbers = _cell_numbers(column.take(rows)) & _MASK
        sums[name] = np.bincount(classes, numbers).astype(np.int64).tolist()
        if np.count_nonzero(np.bincount(numbers % _BUCKETS)) >= _VARIED:
            varied.append(name)
    return Totals.of(np.bincount(classes).tolist(), sums, varied)


def _cell_numbers(column: Column) -> Ints:
    if column.kind is Kind.TEXT:
        texts = (text.strip(" ") for text in column.categories)
        numbers = [len(text) + 31 * ord(text[0]) + 961 * ord(text[-1]) if text else 0 for text in texts]
        return np.array([*numbers, 0])[column.values]
    with np.errstate(over="ignore"):
        scaled = column.values * _scale(column.kind)
    return np.floor(np.where(np.abs(scaled) < _LARGEST, scaled, 0)).astype(np.int64)


def engine_totals(table: EngineTable, target: str, names: Sequence[str]) -> Totals:
    """The same for the labelled rows, in one pass over these columns."""
    label, places = table.aliases[target], range(len(names))
    cells = [f"{_cell_sql(table, name)} & {_MASK} AS k{at}" for at, name in enumerate(names)]
    aggregates = [
        "COUNT(*) AS n",
        *(f"CAST(SUM(k{at}) AS BIGINT) AS sum{at}" for at in places),
        *(f"BIT_OR(CAST(1 AS BIGINT) << CAST(k{at} % {_BUCKETS} AS INT)) AS seen{at}" for at in places),
    ]
    found = table.engine.run(
        f"SELECT {', '.join(aggregates)} FROM (SELECT {', '.join([label, *cells])} FROM {table.view})"
        f" WHERE {label} IS NOT NULL GROUP BY {label}",
        "Fingerprinting",
    ).to_pydict()
    filled = (int(np.bitwise_or.reduce(found[f"seen{at}"])).bit_count() for at in places)
    varied = [name for name, buckets in zip(names, filled, strict=True) if buckets >= _VARIED]
    return Totals.of(found["n"], {name: found[f"sum{at}"] for at, name in enumerate(names)}, varied)


def _cell_sql(table: EngineTable, name: str) -> str:
    cell, kind = table.aliases[name], table.columns[name].kind
    if kind is Kind.TEXT:
        text = f"TRIM({cell})"
        ends = f"31 * ASCII({text}) + 961 * ASCII(RIGHT({text}, 1))"
        return f"COALESCE(CAST(LENGTH({text}) + {ends} AS BIGINT), 0)"
    scaled = f"{cell} * {_scale(kind):.17e}"
    return f"CAST(FLOOR(IF(ABS({scaled}) < {_LARGEST:.1e}, {scaled}, 0)) AS BIGINT)"
