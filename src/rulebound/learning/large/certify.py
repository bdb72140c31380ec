"""Certifying a list on a table that stays in an engine."""

from dataclasses import replace
from typing import Any

import numpy as np

from rulebound.base.arrays import Ints
from rulebound.base.errors import RuleboundError
from rulebound.certificate.certificate import Certificate, Idleness
from rulebound.certificate.comparison import Comparison
from rulebound.certificate.counting import align, relabel
from rulebound.learning.large.origins import to_keep, to_match, totals_in_engine
from rulebound.learning.large.population import Population, Tally, in_commonest_spelling
from rulebound.learning.request import MAX_GROUPS, Request, group_members
from rulebound.learning.study import begin_study
from rulebound.model.model import Model
from rulebound.model.profiles import warn_of_surprises
from rulebound.rules.decision_list import DecisionList
from rulebound.rules.in_engine import deciding_sql, outcome_sql
from rulebound.tables.engines.table import EngineTable
from rulebound.tables.labels import read_labels

_MOST_CHANGED_ROWS = 100_000  # whose positions are kept
_MOST_CELLS = 2_000_000  # of a tally by groups


class _LargeComparison(Comparison):
    """`changed_rows` has only the first of them."""

    @property
    def changed(self) -> int:
        return sum(self.changes.values())


def certify_large(request: Request, table: EngineTable) -> Model:
    study = begin_study(table.outline(), request.target, request.options, request.reading)
    by = [] if request.by is None else [study.table.find(request.by).name]
    request.check_columns(study)
    population = Population(table, study)
    census = population.census("FALSE")
    totals = totals_in_engine(table, population.target)
    request.check_freshness(study, lambda _: to_match(totals))
    prints = to_keep(totals, request.rules)
    labels = request.align(
        study, read_labels(in_commonest_spelling(census.table[population.target], census.rows))
    )
    rules = request.with_origin(study, labels.classes, prints)
    aside = "FALSE" if request.fresh else population.pilot
    tally = population.tally([rules, *request.others], labels.classes, aside, by, _MOST_CELLS)
    if len(tally.groups.rows) > _MOST_CELLS:
        raise RuleboundError(f"by: {request.by!r} has more values than the limit of {MAX_GROUPS} groups.")
    certificate = Certificate(
        rules=rules,
        classes=labels.classes,
        counts=tally.counts(~tally.aside),
        basis="fresh" if request.fresh else "unknown",
        delta=request.options.delta,
        prefix_bits=(0.0,) * (len(rules) + 1),
        n_columns=request.columns_to_charge(study),
    )
    certificate = certificate if request.fresh else population.with_pilot(certificate)
    if isinstance(request.subject, Model):
        warn_of_surprises(table, request.subject.profiles, population.usable)
    population.warn_of_drift()
    certificate = replace(
        certificate,
        groups=_groups(certificate, tally, by[0]) if by else {},
        comparison=_comparison(population, tally, rules, request.others[0]) if request.others else None,
        idle_rules=_idle_rules(population, rules, tally.counts()),
    )
    profiles = population.profiles(rules, population.usable)
    return request.as_model(study, certificate, tally.counts(), profiles, population.record(prints[0]))


def _groups(whole: Certificate, tally: Tally, name: str) -> dict[Any, Certificate]:
    column = in_commonest_spelling(tally.groups.table[name], tally.groups.rows)
    return {
        key: replace(whole, counts=tally.counts(~tally.aside & members))
        for key, members in group_members(column)
    }


def _comparison(population: Population, tally: Tally, rules: DecisionList, other: DecisionList) -> Comparison:
    table, rows = population.table, tally.groups.rows
    labels = align(tally.labels, [*tally.labels.classes, *other.labels])
    lists = [rules, other]
    says = [[labels.classes.index(label) for label in relabel(each, labels.classes).labels] for each in lists]
    new, old = (np.array(own)[deciding] for own, deciding in zip(says, tally.groups.keys[1:], strict=True))
    changed = new != old
    changes = {
        (labels.classes[before], labels.classes[after]): int(rows[(old == before) & (new == after)].sum())
        for before, after in sorted({*zip(old[changed].tolist(), new[changed].tolist(), strict=True)})
    }
    positions: Ints = np.empty(0, dtype=np.int64)
    if changes and table.engine.ordered:
        differ = " <> ".join(
            outcome_sql(*each, table.syntax, table.aliases) for each in zip(lists, says, strict=True)
        )
        where, first = f"{population.usable} AND {differ}", f"ORDER BY pos LIMIT {_MOST_CHANGED_ROWS}"
        positions = table.select(["pos"], where, "Comparing", first).column(0).to_numpy()
    fixed, broken = (
        np.bincount(labels.codes, rows * (changed & (each == labels.codes)), len(labels.classes))
        .astype(np.int64)
        .tolist()
        for each in (new, old)
    )
    by_class = dict(zip(labels.classes, zip(fixed, broken, strict=True), strict=True))
    return _LargeComparison(int(rows.sum()), positions, changes, sum(fixed), sum(broken), by_class)


def _idle_rules(population: Population, rules: DecisionList, counts: Ints) -> dict[int, Idleness]:
    idle = np.flatnonzero(~counts.any(axis=1)).tolist()
    tested = [position for position in idle if position < len(rules)]
    alone = (DecisionList((rules.rules[position],), rules.default) for position in tested)
    firsts = [f"MIN({deciding_sql(each, population.table)})" for each in alone]
    found = (
        population.table.select(firsts, population.usable, "Looking at idle rules").columns if tested else []
    )
    fires = {position for position, first in zip(tested, found, strict=True) if first[0].as_py() == 0}
    return {position: "shadowed" if position in fires else "never fires" for position in idle}
