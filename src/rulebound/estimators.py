"""scikit-learn adapters. They check arguments as scikit-learn expects, and leave the work to `learning`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rulebound.base.arrays import Floats
from rulebound.base.control import Control
from rulebound.base.errors import RuleboundError
from rulebound.base.options import Options
from rulebound.learning.learn import learn_from
from rulebound.learning.study import Study, open_study
from rulebound.tables.labels import Label, find_class
from rulebound.tables.loading import ReadOptions, load_table
from rulebound.tables.native import is_dataframe
from rulebound.tables.table import Column, Kind, Table


class _ListClassifier(ClassifierMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _open_study(self, X: Any, y: Any, sample_weight: Any, options: Options) -> Study:
        """`X`, `y` and the weights as one table. Sets the attributes that describe them."""
        rows = X if is_dataframe(X) else _as_array(X, self)
        validate_data(self, rows, y, skip_check_array=True)
        name, y = getattr(y, "name", None), column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        check_consistent_length(rows, y)
        features = load_table(rows, ignore=options.ignore)
        self._column_names = list(features.columns) if len(features.columns) == self.n_features_in_ else None
        target = replace(
            load_table({"y": y})["y"],
            name=_unused_name(name if isinstance(name, str) and name else "y", features),
        )
        extra = [target]
        if sample_weight is not None:
            if options.weights is not None:
                raise RuleboundError("weights and sample_weight both weigh the rows. Give one of them.")
            extra.append(
                Column(_unused_name("sample_weight", features), Kind.NUMBER, _weights(sample_weight, len(y)))
            )
            options = replace(options, weights=extra[-1].name)
        table = Table.of([*features.columns.values(), *extra], features.n_rows)
        study = open_study(table, target.name, options, ReadOptions())
        self.classes_ = np.unique(y[study.usable])
        return study

    def _new_rows(self, X: Any) -> Any:
        """Named columns are matched by name, and others by position."""
        check_is_fitted(self)
        if is_dataframe(X) and hasattr(self, "feature_names_in_"):
            return X
        rows = X if is_dataframe(X) else _as_array(X, self)
        validate_data(self, rows, reset=False, skip_check_array=True)
        if self._column_names is None:
            return rows
        cells = np.asarray(rows, dtype=object) if is_dataframe(rows) else rows
        return dict(zip(self._column_names, cells.T, strict=True))

    def _positions(self, labels: tuple[Label, ...]) -> list[int]:
        """Where each label is in `classes_`."""
        classes = self.classes_.tolist()
        return [find_class(label, classes, "The model") for label in labels]

    def _spread(self, probabilities: Floats, labels: tuple[Label, ...]) -> Floats:
        """With a column for each of `classes_`. A class that only held-out rows have gets zeros."""
        spread = np.zeros((len(probabilities), len(self.classes_)))
        spread[:, self._positions(labels)] = probabilities
        return spread


class DecisionListClassifier(_ListClassifier):
    """`rulebound.learn` as a scikit-learn classifier. docs/reference.md lists the options.

    `X` may hold numbers, text, booleans, dates and blanks. After `fit`, `model_` has the list, its
    certificate and the search's result.
    """

    def __init__(
        self,
        *,
        objective: str = "probability",
        rule_penalty: float | None = None,
        max_rules: int | None = 10,
        max_conditions: int = 3,
        min_rows: int = 1,
        prove: bool = False,
        time_limit: float | None = None,
        max_memory: int = 1024,
        holdout: float | str | None = "auto",
        delta: float = 0.05,
        class_weight: Any = None,
        weights: str | None = None,
        positive: Any = None,
        min_recall: float | None = None,
        pinned: str | None = None,
        ignore: Any = None,
        directions: Any = None,
        falling: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.objective = objective
        self.rule_penalty = rule_penalty
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_rows = min_rows
        self.prove = prove
        self.time_limit = time_limit
        self.max_memory = max_memory
        self.holdout = holdout
        self.delta = delta
        self.class_weight = class_weight
        self.weights = weights
        self.positive = positive
        self.min_recall = min_recall
        self.pinned = pinned
        self.ignore = ignore
        self.directions = directions
        self.falling = falling
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = Options.of(self.get_params())
        study = self._open_study(X, y, sample_weight, options)
        # The checks on the table would repeat for every fold of a grid search.
        self.model_ = learn_from(study, Control(options.threads), quiet=True)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        rows = self._new_rows(X)
        return self.classes_[self._positions(self.model_.rules.labels)][self.model_.which_rule(rows)]

    def predict_proba(self, X: Any) -> Floats:
        rows = self._new_rows(X)
        return self._spread(self.model_.predict_proba(rows), self.model_.class_labels)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")


class BayesianListClassifier(_ListClassifier):
    """`rulebound.posterior` as a scikit-learn classifier. docs/posterior.md lists the options.

    It predicts by the average over all lists. After `fit`, `posterior_` has the probable lists, the columns
    that they use, and credible intervals.
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        prior: str = "code",
        noise: Any = None,
        concentration: float = 0.5,
        effort: float = 1.0,
        max_rules: int | None = 10,
        max_conditions: int = 3,
        min_rows: int = 1,
        time_limit: float | None = None,
        max_memory: int = 1024,
        weights: str | None = None,
        positive: Any = None,
        ignore: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.prior = prior
        self.noise = noise
        self.concentration = concentration
        self.effort = effort
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_rows = min_rows
        self.time_limit = time_limit
        self.max_memory = max_memory
        self.weights = weights
        self.positive = positive
        self.ignore = ignore
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from rulebound.inference.settings import Settings
        from rulebound.learning.posterior import HONOURED, posterior_from

        settings = Settings.of(self.method, self.prior, self.noise, self.concentration, self.effort)
        options = Options.of({name: getattr(self, name) for name in HONOURED})
        study = self._open_study(X, y, sample_weight, options)
        self.posterior_ = posterior_from(study, settings, Control(options.threads), quiet=True)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> Floats:
        rows = self._new_rows(X)
        return self._spread(self.posterior_.predict_proba(rows), self.posterior_.class_labels)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")


def _as_array(X: Any, estimator: BaseEstimator) -> NDArray[Any]:
    # NumPy would turn a list of mixed rows into text.
    dtype = object if isinstance(X, list | tuple) else None
    return check_array(X, dtype=dtype, ensure_all_finite=False, estimator=estimator, input_name="X")


def _weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise RuleboundError(f"sample_weight has the shape {weights.shape}, but there are {n_rows} rows.")
    return np.full(n_rows, weights)


def _unused_name(name: str, table: Table) -> str:
    while name in table.columns:
        name += "_"
    return name
