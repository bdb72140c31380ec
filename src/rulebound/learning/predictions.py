"""The columns that `rulebound predict` writes."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from rulebound.model.model import Model
from rulebound.model.summary import probability_column
from rulebound.rules.decision_list import DecisionList, label_array


def prediction_columns(predictor: Any, table: Any, reading: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """A typed list has no counts, and so no probabilities."""
    deciding = predictor.which_rule(table, **reading)
    rules: DecisionList = predictor.rules if isinstance(predictor, Model) else predictor
    columns = {"label": label_array(rules.labels).take(deciding)}
    if isinstance(predictor, Model):
        for label, chances in zip(predictor.class_labels, predictor.probabilities.T, strict=True):
            columns[probability_column(label)] = chances.take(deciding)
    return columns | {"rule": deciding}
