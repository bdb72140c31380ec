"""A fingerprint that is a sum over the rows, so an engine can take it. Memory, DuckDB and Spark agree on it.

Model files hold it, so its definition must never change. Each cell becomes a small whole number, a row is a
salted sum of those, and the table is the sum of the rows' squares.
"""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from rulebound.base.arrays import Bools, Ints
from rulebound.tables.engines.table import EngineTable
from rulebound.tables.table import Column, Kind, Table

_MASK = 2**20 - 1
_PRIME = 1_000_003
_LARGEST = 1e18  # a whole number below this fits in 64 bits
# Rows that fill this many buckets are so varied that two samples do not agree on every count by chance.
_VARIED, _BUCKETS = 30, 61
_TERMS = 32  # added at a time, since an engine limits how deep an expression may be


def _scale(kind: Kind) -> float:
    """Brings a cell's telling digits into the low bits."""
    return 1 / _PRIME if kind is Kind.DATE else float(_PRIME)


def _salt(name: str) -> int:
    digest = hashlib.sha256(name.strip().encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:4], "big") & _MASK | 1


def _digest(n_rows: int, total: int) -> str:
    return hashlib.sha256(f"{n_rows} {total}".encode()).hexdigest()[:32]


def memory_totals(table: Table, needed: Iterable[str], subsets: Iterable[Bools]) -> tuple[str, ...]:
    """Of the table, of these subsets of its rows, and of the `needed` columns if their rows are varied."""
    whole, narrow = (_row_numbers(table, names) for names in (table.columns, needed))
    parts = [whole, *(whole[rows] for rows in subsets)]
    parts += [narrow] if np.count_nonzero(np.bincount(narrow % _BUCKETS)) >= _VARIED else []
    return tuple(dict.fromkeys(_digest(len(each), int((each**2 % _PRIME).sum())) for each in parts))


def _row_numbers(table: Table, names: Iterable[str]) -> Ints:
    rows = np.zeros(table.n_rows, np.int64)
    for name in names:
        rows += (_cell_numbers(table[name]) & _MASK) * _salt(name)
    return rows % _PRIME


def _cell_numbers(column: Column) -> Ints:
    if column.kind is Kind.TEXT:
        texts = (text.strip(" ") for text in column.categories)
        numbers = [len(text) + 31 * ord(text[0]) + 961 * ord(text[-1]) if text else 0 for text in texts]
        return np.array([*numbers, 0])[column.values]
    with np.errstate(over="ignore"):
        scaled = column.values * _scale(column.kind)
    return np.floor(np.where(np.abs(scaled) < _LARGEST, scaled, 0)).astype(np.int64)


def engine_totals(table: EngineTable, needed: Iterable[str], subset: str) -> tuple[str, ...]:
    """The same, in one pass."""
    whole, narrow = (_sum([_cell_term(table, name) for name in names]) for names in (table.columns, needed))
    rows = f"SELECT {whole} % {_PRIME} AS a, {narrow} % {_PRIME} AS b, {subset} AS kept FROM {table.view}"
    sums = [
        f"SUM(a * a % {_PRIME})",
        "COUNT_IF(kept)",
        f"SUM(IF(kept, a * a % {_PRIME}, 0))",
        f"SUM(b * b % {_PRIME})",
        f"BIT_OR(CAST(1 AS BIGINT) << CAST(b % {_BUCKETS} AS INT))",
    ]
    query = f"SELECT {', '.join(sums)} FROM ({rows})"
    total, n_kept, part, few, seen = (
        int(each[0].as_py()) for each in table.engine.run(query, "Fingerprinting")
    )
    parts = [(table.n_rows, total), (n_kept, part), *[(table.n_rows, few)] * (seen.bit_count() >= _VARIED)]
    return tuple(dict.fromkeys(_digest(*each) for each in parts))


def _cell_term(table: EngineTable, name: str) -> str:
    cell, kind = table.aliases[name], table.columns[name].kind
    if kind is Kind.TEXT:
        text = f"TRIM({cell})"
        ends = f"31 * ASCII({text}) + 961 * ASCII(RIGHT({text}, 1))"
        number = f"COALESCE(CAST(LENGTH({text}) + {ends} AS BIGINT), 0)"
    else:
        scaled = f"{cell} * {_scale(kind):.17e}"
        number = f"CAST(FLOOR(IF(ABS({scaled}) < {_LARGEST:.1e}, {scaled}, 0)) AS BIGINT)"
    return f"({number} & {_MASK}) * {_salt(name)}"


def _sum(terms: Sequence[str]) -> str:
    sums = [f"({' + '.join(terms[start : start + _TERMS])})" for start in range(0, len(terms), _TERMS)]
    return sums[0] if len(sums) == 1 else _sum(sums)
