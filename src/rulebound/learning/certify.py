"""Certifying any list, learned or typed, on a table."""

from dataclasses import replace
from typing import Any

import numpy as np

from rulebound.base.errors import RuleboundError, check_count
from rulebound.base.files import PathLike, check_outputs
from rulebound.base.options import Options
from rulebound.base.phrases import listed
from rulebound.certificate.certificate import Certificate, Idleness
from rulebound.certificate.comparison import Comparison, compare
from rulebound.certificate.counting import Outcomes, align, pilot_rows, relabel
from rulebound.certificate.drift import drift_warning
from rulebound.learning.opening import as_rules
from rulebound.learning.origins import fingerprints
from rulebound.learning.study import Study, begin_study, check_class_count, spelling_warning
from rulebound.model.model import Model
from rulebound.model.profiles import known_texts, profile_columns, warn_of_surprises
from rulebound.rules.decision_list import DecisionList, Origin, column_kinds, named_categories
from rulebound.tables.checks import duplicates_warning
from rulebound.tables.labels import Labels, match_class, read_labels
from rulebound.tables.levels import levels_of
from rulebound.tables.loading import ReadOptions, load_table
from rulebound.tables.table import MISSING_CODE, Column, Kind, Table, from_stored

MAX_GROUPS = 500


def certify(
    rules: Any,
    table: Any,
    target: str,
    delta: float = 0.05,
    fresh: bool = False,
    by: str | None = None,
    against: Any = None,
    *,
    n_columns: int | None = None,
    out: PathLike | None = None,
    report: PathLike | None = None,
    **reading: Any,
) -> Certificate:
    """Bound a list's error, recalls and precisions on new rows, from its counts on `table`.

    `rules` and `against` are each a model, a `DecisionList`, a list as text or SQL, or a file of one.
    `fresh` asserts that the rows had no part in making the list, and gives the tighter holdout bound.
    `n_columns` is the number of columns that the list was chosen from. `out` saves the list as a model,
    and `report` writes that model's page.
    """
    check_outputs([out, report], [rules, table, against])
    model = certified_model(
        rules, table, target, delta, fresh, by, against, n_columns, ReadOptions.of(reading)
    )
    if out is not None:
        model.save(out)
    if report is not None:
        model.report(report)
    return model.certificate


def certified_model(
    given: Any,
    source: Any,
    target: str,
    delta: float,
    fresh: bool,
    by: str | None,
    against: Any,
    n_columns: int | None,
    reading: ReadOptions,
) -> Model:
    """The list with counts and a certificate from this table alone. No earlier figure carries over."""
    if not isinstance(fresh, bool | np.bool_):
        raise RuleboundError(f"fresh must be True or False, not {fresh!r}.")
    options, subjects = (
        Options.of({"delta": delta}),
        [as_rules(each) for each in (given, against) if each is not None],
    )
    if given is None:
        raise RuleboundError("certify needs a list: a model, a DecisionList or text.")
    rules, *others = (each.rules if isinstance(each, Model) else each for each in subjects)
    if isinstance(subjects[0], Model):
        reading = reading.after(subjects[0].record.reading)
    study = begin_study(_load(subjects, source, target, by, reading), target, options, reading)
    _check_columns(study, [rules, *others])
    own_prints = fingerprints(study, rules, [study.usable])
    _check_freshness(study, fresh, rules, others, own_prints)
    features = study.features if study.usable.all() else study.features.take(study.usable)
    labels = _labels(study, subjects[0], rules)
    charged = _columns_to_charge(study, rules, n_columns)
    earlier = rules.origin.fingerprints if rules.origin else ()
    origin = Origin(tuple(dict.fromkeys((*earlier, *(() if fresh else own_prints)))), charged)
    outcomes = Outcomes(replace(relabel(rules, labels.classes), origin=origin), features, labels)
    certificate = outcomes.certify("fresh" if fresh else "unknown", options.delta, charged)
    if isinstance(subjects[0], Model):
        warn_of_surprises(features, subjects[0].profiles)
    study.warn(drift_warning(labels))
    study.warn(duplicates_warning(study.features, study.hashes))
    certificate = replace(
        certificate,
        groups={} if by is None else _groups(certificate, outcomes, study.table.find(by).take(study.usable)),
        comparison=_comparison(study, outcomes, others[0]) if others else None,
        idle_rules=_idle_rules(outcomes),
    )
    counts = outcomes.counts()
    return Model(
        rules=outcomes.rules,
        target=study.target.name,
        class_labels=labels.classes,
        counts=counts,
        weighted_counts=counts.astype(np.float64),
        certificate=certificate,
        search=None,
        profiles=profile_columns((each for rule in rules.rules for each in rule.conditions), features),
        record=replace(study.record(), options={"delta": options.delta, "fresh": bool(fresh)}),
        positive=subjects[0].positive if isinstance(subjects[0], Model) else None,
    )


def _load(
    subjects: list[Model | DecisionList], source: Any, target: str, by: str | None, reading: ReadOptions
) -> Table:
    kinds: dict[str, Kind | None] = {}
    texts: dict[str, set[str]] = {}
    for subject in reversed(subjects):
        rules = subject.rules if isinstance(subject, Model) else subject
        kinds |= {name: kind or kinds.get(name) for name, kind in column_kinds(rules).items()}
        texts |= known_texts(subject.profiles) if isinstance(subject, Model) else named_categories(rules)
        texts[str(target)] = {label for label in rules.labels if isinstance(label, str)}
    return load_table(source, reading, kinds=kinds, categories=texts, needed=[*kinds, target, by or target])


def _check_columns(study: Study, lists: list[DecisionList]) -> None:
    for name in (name for rules in lists for name in column_kinds(rules)):
        if study.table[name] is study.target:
            raise RuleboundError(f"The list tests the target, {name!r}, which is not known for new rows.")


def _check_freshness(
    study: Study, fresh: bool, rules: DecisionList, others: list[DecisionList], prints: tuple[str, ...]
) -> None:
    if fresh and rules.origin and set(prints) & set(rules.origin.fingerprints):
        raise RuleboundError(
            "These rows are not fresh: the list was trained on this very table. Certify without fresh, which "
            "holds on any rows, or on rows that were set aside with split."
        )
    for other in others:
        if other.origin and set(fingerprints(study, other)) & set(other.origin.fingerprints):
            study.warn("The other list was trained on these rows, so the comparison flatters it.")


def _labels(study: Study, subject: Model | DecisionList, rules: DecisionList) -> Labels:
    labels = read_labels(study.target.take(study.usable))
    check_class_count(study.target.name, labels)
    study.warn(spelling_warning(study.target, is_target=True))
    known = subject.class_labels if isinstance(subject, Model) else rules.labels
    absent = [repr(each) for each in dict.fromkeys(rules.labels) if match_class(each, labels.classes) is None]
    classes = listed(map(repr, labels.classes), 12)
    if all(match_class(each, labels.classes) is None for each in known):
        raise RuleboundError(
            f"The list says {listed(absent)}, but {study.target.name!r} holds only {classes}."
        )
    if absent:
        study.warn(
            f"The list says {listed(absent)}, which no row of {study.target.name!r} is. It holds {classes}."
        )
    return align(labels, known)


def _columns_to_charge(study: Study, rules: DecisionList, n_columns: int | None) -> int:
    """What the list recorded, or else what the caller gives, or else the table's. A caller may only add."""
    used = len(column_kinds(rules))
    given = 0 if n_columns is None else check_count("n_columns", n_columns, least=max(used, 1))
    recorded = rules.origin.n_columns if rules.origin else 0
    return max(recorded, given, used) if recorded or given else study.n_columns


def _groups(whole: Certificate, outcomes: Outcomes, column: Column) -> dict[Any, Certificate]:
    """The same list and bits, counted within each value of `column`."""
    levels = levels_of(column)
    if len(levels) > MAX_GROUPS:
        raise RuleboundError(
            f"by: {column.name!r} has {len(levels):,} values, and the limit is {MAX_GROUPS} groups."
        )
    keys: list[Any] = [spellings[0] for spellings in levels.spellings] or [
        int(value) if column.integer else from_stored(column.kind, value) for value in levels.values
    ]
    members = dict(zip(keys, range(len(keys)), strict=True)) | (
        {None: MISSING_CODE} if column.missing().any() else {}
    )
    counted = ~pilot_rows(len(levels.codes)) if whole.method == "occam" else True
    return {
        key: replace(whole, counts=outcomes.counts(counted & (levels.codes == code)))
        for key, code in members.items()
    }


def _comparison(study: Study, outcomes: Outcomes, other: DecisionList) -> Comparison:
    labels = align(outcomes.labels, [*outcomes.labels.classes, *other.labels])
    own, theirs = (
        Outcomes(relabel(each, labels.classes), outcomes.table, labels) for each in (outcomes.rules, other)
    )
    return compare(labels.classes, labels.codes, own.given, theirs.given, np.flatnonzero(study.usable))


def _idle_rules(outcomes: Outcomes) -> dict[int, Idleness]:
    rules = outcomes.rules.rules
    return {
        position: "shadowed"
        if position < len(rules) and rules[position].holds(outcomes.table).any()
        else "never fires"
        for position in np.flatnonzero(~outcomes.counts().any(axis=1)).tolist()
    }
