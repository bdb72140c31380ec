"""What a table looks like, and the signs that a list learned from it would mislead."""

from collections import Counter

from rulebound.base.arrays import Words
from rulebound.tables.table import Column, Kind, Table


def describe(table: Table) -> str:
    counts = Counter(column.kind for column in table.columns.values())
    kinds = ", ".join(f"{counts[kind]:,} {kind}" for kind in Kind if counts[kind])
    return f"Read {table.n_rows:,} rows and {len(table.columns):,} columns ({kinds})."


def id_like(column: Column) -> bool:
    return column.kind is Kind.TEXT and len(column.categories) > max(20, 0.95 * len(column.values))


def table_warnings(features: Table, target: Column, hashes: Words) -> list[str]:
    return [f"Column {name!r} looks like an ID." for name, each in features.columns.items() if id_like(each)]
