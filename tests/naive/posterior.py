"""Bayes' rule over decision lists, by writing every list down and weighing it in exact fractions.

A row is a dict, with None for a blank. A condition is a column and the values that pass, a rule is a set of
conditions, and a list is its rules and then the labels of those rules and of the else.
"""

import math
from collections import defaultdict
from fractions import Fraction
from itertools import combinations, product


def column_tests(rows, column):
    """Every way to test one column. Each is one condition, or the two ends of a range."""
    cells = {row[column] for row in rows}
    values = sorted(cells - {None})
    if all(isinstance(value, str | bool) for value in values):
        tests = [[each] for size in range(1, len(values)) for each in combinations(values, size)]
    else:
        cuts = range(1, len(values))
        tests = [[values[:cut]] for cut in cuts] + [[values[cut:]] for cut in cuts]
        tests += [[values[low:], values[:high]] for low, high in combinations(cuts, 2)]
    if None in cells:
        tests += [[values], [[None]]]
    return [[(column, frozenset(passing)) for passing in test] for test in tests]


def all_rules(rows, columns, max_conditions):
    choices = product(*([[], *column_tests(rows, column)] for column in columns))
    rules = (frozenset(condition for test in choice for condition in test) for choice in choices)
    return [rule for rule in rules if 1 <= len(rule) <= max_conditions]


def passes(rule, row):
    return all(row[column] in passing for column, passing in rule)


def deciding(rules, row):
    return next((place for place, rule in enumerate(rules) if passes(rule, row)), len(rules))


def all_lists(rows, rules, max_rules, min_rows):
    """Each list's rules, and the rows that each of them and the else decide."""
    passing = {rule: {place for place, row in enumerate(rows) if passes(rule, row)} for rule in rules}

    def extend(prefix, cells, left):
        yield prefix, (*cells, left)
        if len(prefix) != max_rules:
            for rule in rules:
                if min_rows <= len(taken := left & passing[rule]) < len(left):
                    yield from extend((*prefix, rule), (*cells, taken), left - taken)

    return extend((), (), frozenset(range(len(rows))))


def rising(start, count):
    if count != int(count):  # irrational, so only as exact as a float
        return Fraction(math.gamma(start + count) / math.gamma(start))
    return math.prod((start + step for step in range(int(count))), start=Fraction(1))


def shares(concentration):
    """A cell's one label, with the likelihood of its counts and a new row's class probabilities."""

    def outcomes(counts):
        mass, total = concentration * len(counts), sum(counts)
        likelihood = math.prod(rising(concentration, count) for count in counts) / rising(mass, total)
        risks = [(count + concentration) / (total + mass) for count in counts]
        return [(counts.index(max(counts)), likelihood, risks)]

    return outcomes


def flips(rate):
    """The same for each label that a cell may carry."""

    def outcomes(counts):
        found, classes = [], range(len(counts))
        for label in classes:
            risks = [1 - rate if each == label else rate / (len(counts) - 1) for each in classes]
            found.append(
                (label, math.prod(Fraction(r**n) for r, n in zip(risks, counts, strict=True)), risks)
            )
        return found

    return outcomes


class Posterior:
    """`rule_prior` gives a rule's weight, which its labels share. Without it, labelled lists weigh alike."""

    def __init__(self, rows, labels, weights, model, max_rules, max_conditions, min_rows=1, rule_prior=None):
        self.classes = sorted(set(labels))
        self.chances, self.risks, self.divisions = {}, {}, {}
        possible, prior_total, known = all_rules(rows, list(rows[0]), max_conditions), 0, {}
        for rules, cells in all_lists(rows, possible, max_rules, min_rows):
            for cell in set(cells) - set(known):
                counts = [sum(weights[row] for row in cell if labels[row] == each) for each in self.classes]
                known[cell] = model(counts)
            n_labellings = math.prod(len(known[cell]) for cell in cells)
            prior = math.prod(map(rule_prior, rules), start=Fraction(1, n_labellings)) if rule_prior else 1
            prior_total += prior * n_labellings
            for choice in product(*([each for each in known[cell] if each[1]] for cell in cells)):
                carried, likelihoods, risks = zip(*choice, strict=True)
                key = rules, tuple(self.classes[label] for label in carried)
                self.chances[key], self.risks[key] = prior * math.prod(likelihoods), risks
                self.divisions[key] = frozenset(zip(cells, key[1], strict=True))
        total = sum(self.chances.values())
        self.evidence = total / prior_total
        self.chances = {key: weight / total for key, weight in self.chances.items()}

    def chances_of(self, marks):
        """For each mark that `marks(list)` gives, the probability of the lists that have it."""
        found = defaultdict(float)
        for key, chance in self.chances.items():
            for mark in set(marks(key)):
                found[mark] += float(chance)
        return dict(found)

    def predict_proba(self, row):
        by_risks = self.chances_of(lambda key: [tuple(map(float, self.risks[key][deciding(key[0], row)]))])
        return [
            sum(chance * risks[k] for risks, chance in by_risks.items()) for k in range(len(self.classes))
        ]

    def votes(self, row):
        return self.chances_of(lambda key: [key[1][deciding(key[0], row)]])
