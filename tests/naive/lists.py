"""Slow, obvious twins of the heuristic's kernels and of the binomial limit."""

import math
from fractions import Fraction


def group_misfit(counts, scales, mistake_cost):
    scaled = [count * scale for count, scale in zip(counts, scales, strict=True)]
    if mistake_cost is not None:
        return mistake_cost * (sum(scaled) - max(scaled))
    half = len(scaled) / 2
    own = sum(math.lgamma(count + 0.5) - math.lgamma(0.5) for count in scaled)
    return math.lgamma(sum(scaled) + half) - math.lgamma(half) - own


def first_rule(rules, truth, row):
    return next(
        (place for place, rule in enumerate(rules) if all(truth[each][row] for each in rule)), len(rules)
    )


def tally(rules, truth, labels, weights, n_classes):
    rows = [0] * (len(rules) + 1)
    counts = [[0.0] * n_classes for _ in rows]
    for row, (label, weight) in enumerate(zip(labels, weights, strict=True)):
        place = first_rule(rules, truth, row)
        rows[place] += 1
        counts[place][label] += weight
    return rows, counts


def list_cost(rules, truth, labels, weights, scales, mistake_cost, condition_costs, rule_costs):
    _, counts = tally(rules, truth, labels, weights, len(scales))
    prices = sum(rule_costs[len(rule)] + sum(condition_costs[each] for each in rule) for rule in rules)
    return prices + sum(group_misfit(each, scales, mistake_cost) for each in counts)


def addition_costs(rules, position, draft, truth, labels, weights, n_classes, condition_costs):
    """For each condition that splits the rows that pass `draft`: the estimate for adding it, if the draft
    were put in at `position`."""
    _, counts = tally(rules, truth, labels, weights, n_classes)
    reaching = [
        row
        for row in range(len(labels))
        if first_rule(rules, truth, row) >= position and all(truth[each][row] for each in draft)
    ]
    costs = {}
    for condition, passes in enumerate(truth):
        taken = [row for row in reaching if passes[row]]
        if 0 < len(taken) < len(reaching):
            own, spared = [0.0] * n_classes, 0.0
            for row in taken:
                before = counts[first_rule(rules, truth, row)]
                spared -= weights[row] * math.log((before[labels[row]] + 0.5) / (sum(before) + n_classes / 2))
                own[labels[row]] += weights[row]
            costs[condition] = condition_costs[condition] + group_misfit(own, [1] * n_classes, None) - spared
    return costs


def log2_chance_of_at_most(errors, rows, rate):
    """In exact arithmetic."""
    top, bottom = Fraction(rate).as_integer_ratio()
    terms = (math.comb(rows, k) * top**k * (bottom - top) ** (rows - k) for k in range(errors + 1))
    return math.log2(sum(terms)) - rows * math.log2(bottom)


def splitmix(state):
    """The next state of SplitMix64, and its output."""
    state = (state + 0x9E3779B97F4A7C15) % 2**64
    mixed = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
    return state, mixed ^ mixed >> 31
