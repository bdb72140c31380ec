"""Recognising a table whether it is in memory or in an engine, though a list was learned in the other."""

from collections.abc import Iterable, Sequence

from rulebound.base.arrays import Bools
from rulebound.learning.study import Study
from rulebound.rules.decision_list import DecisionList, column_kinds
from rulebound.tables.engines.choosing import SMALL_ROWS
from rulebound.tables.engines.table import EngineTable
from rulebound.tables.engines.totals import Totals, engine_totals, memory_totals
from rulebound.tables.table import Kind

_KEPT_COLUMNS = 2  # of a list's, so that its table is still known with other columns added or dropped


def totals_in_memory(study: Study, subsets: Iterable[Bools] = ()) -> list[Totals]:
    """Of the labelled rows, and of these parts of them. An engine fetches a small table, so that has none."""
    if study.table.n_rows <= SMALL_ROWS:
        return []
    distinct = {rows.tobytes(): rows for rows in (~study.target.missing(), *subsets)}
    return [memory_totals(study.table, study.target, rows) for rows in distinct.values()]


def totals_in_engine(table: EngineTable, target: str) -> list[Totals]:
    return [engine_totals(table, target, [name for name in table.columns if name != target])]


def to_match(totals: Sequence[Totals]) -> tuple[str, ...]:
    """Every fingerprint that some list may have kept of these rows."""
    return tuple(mark for each in totals for mark in (each.together, *each.alone.values()))


def to_keep(totals: Sequence[Totals], rules: DecisionList) -> tuple[str, ...]:
    """Those that this list keeps."""
    marks: list[str] = []
    for each in totals:
        used = [each.alone[name] for name in column_kinds(rules) if name in each.alone]
        marks += [each.together, *used[:_KEPT_COLUMNS]]
    return tuple(marks)


def to_keep_cheaply(table: EngineTable, target: str, rules: DecisionList) -> tuple[str, ...]:
    """Summing every column costs as much as the rest of learning, and one varied column tells as well."""
    for name, kind in column_kinds(rules).items():
        if kind in (Kind.NUMBER, Kind.DATE) and (alone := engine_totals(table, target, [name]).alone):
            return (alone[name],)
    return to_keep(totals_in_engine(table, target), rules)
