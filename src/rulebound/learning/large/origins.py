"""Recognising a table whether it is in memory or in an engine, though a list was learned in the other."""

from collections.abc import Iterable

from rulebound.base.arrays import Bools
from rulebound.learning.study import Study
from rulebound.rules.decision_list import DecisionList, column_kinds
from rulebound.tables.engines.choosing import SMALL_ROWS
from rulebound.tables.engines.totals import memory_totals


def needed_columns(study: Study, rules: DecisionList) -> list[str]:
    return [study.target.name, *column_kinds(rules)]


def engine_fingerprints(study: Study, rules: DecisionList, subsets: Iterable[Bools] = ()) -> tuple[str, ...]:
    """What an engine would find for rows that are in memory. It fetches a small table, so that needs none."""
    if study.table.n_rows <= SMALL_ROWS:
        return ()
    return memory_totals(study.table, needed_columns(study, rules), subsets)
