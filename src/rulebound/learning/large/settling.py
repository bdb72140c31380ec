"""The list from the sample, held to the counts of all the training rows."""

from dataclasses import replace

import numpy as np

from rulebound.base.arrays import Floats, Ints
from rulebound.base.options import Options
from rulebound.model.model import Model
from rulebound.prior.shares import class_probabilities
from rulebound.rules.condition import COMPARISONS, Condition, Operator
from rulebound.rules.decision_list import DecisionList, Rule


def broken_limit(model: Model, counts: Ints, weights: Floats, options: Options) -> tuple[int, str] | None:
    """The first learned rule that keeps a limit on the sample and not on all the rows, and that limit."""
    if options.min_recall is not None:  # its list was tested as it stands
        return None
    risks = class_probabilities(weights)[:, model.position_of_interest or 0]
    for position in range(model.record.n_pinned, len(model.rules)):
        trends = {_trend(each, options) for each in model.rules.rules[position].conditions}
        own, later = risks[position], risks[position + 1 :]
        if counts[position].sum() < options.min_rows:
            return position, "min_rows"
        if options.falling and own < later.max():
            return position, "falling"
        if (1 in trends and own < later.max()) or (-1 in trends and own > later.min()):
            return position, "directions"
    return None


def _trend(condition: Condition, options: Options) -> int:
    """+1 if a rule with this condition must be at least as risky as all after it, and -1 if at most."""
    direction = (options.directions or {}).get(condition.column, 0)
    if not direction or not condition.values:
        return 0
    if condition.operator in COMPARISONS:
        return direction if condition.operator in (Operator.ABOVE, Operator.AT_LEAST) else -direction
    is_set = any(condition.values)  # the search names values of an ordered column only if it is yes/no
    return direction if is_set == (condition.operator is Operator.IN) else -direction


def without_rule(rules: DecisionList, position: int) -> DecisionList:
    return replace(rules, rules=rules.rules[:position] + rules.rules[position + 1 :])


def relabelled(model: Model, weights: Floats, options: Options) -> DecisionList:
    """Each learned rule with the label that its full counts call for, so that the two never disagree."""
    if options.min_recall is not None:
        return model.rules
    merits = weights if options.objective == "error" else class_probabilities(weights)
    *labels, default = (
        model.class_labels[each] for each in np.argmax(merits * (model.class_costs or 1), axis=1)
    )
    pinned = model.rules.rules[: model.record.n_pinned]
    learned = [Rule(rule.conditions, label) for rule, label in zip(model.rules.rules, labels, strict=True)]
    return replace(model.rules, rules=(*pinned, *learned[len(pinned) :]), default=default)
