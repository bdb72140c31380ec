"""The concept classes by exhaustive enumeration. A concept is the tuple of its labels for some rows."""

import itertools
import math
from fractions import Fraction


def inputs(sizes):
    return list(itertools.product(*map(range, sizes)))


def conjunctions(sizes):
    """Each as a dict from variable to value. None is the one that is always false."""
    choices = itertools.product(*([None, *range(size)] for size in sizes))
    return [None, *({i: value for i, value in enumerate(each) if value is not None} for each in choices)]


def holds(conjunction, row):
    return conjunction is not None and all(row[i] == value for i, value in conjunction.items())


def labelling(conjunction, rows):
    return tuple(int(holds(conjunction, row)) for row in rows)


def errors(labels, y):
    return sum(int(a) != int(b) for a, b in zip(labels, y, strict=True))


def version_space(sizes, X, y):
    return [each for each in conjunctions(sizes) if errors(labelling(each, X), y) == 0]


def extremes(sizes, space):
    """The most specific and the most general of `space`, each as the set of inputs that it covers."""
    covers = [frozenset(row for row in inputs(sizes) if holds(each, row)) for each in space]
    specific = {each for each in covers if not any(other < each for other in covers)}
    return specific, {each for each in covers if not any(other > each for other in covers)}


def terms(n, k):
    return [each for each in conjunctions([2] * n) if each and len(each) <= k]


def consistent_lists(n, k, X, y):
    """Each as its terms, where every rule and the else decide at least one row."""
    candidates = terms(n, k)

    def extend(left):
        if len({y[i] for i in left}) == 1:
            yield ()
        for term in candidates:
            taken = [i for i in left if holds(term, X[i])]
            if len(taken) < len(left) and len({y[i] for i in taken}) == 1:
                yield from ((term, *rest) for rest in extend([i for i in left if i not in taken]))

    return list(extend(range(len(y))))


def list_functions(n, k, rows):
    """Every labelling of `rows` that some list gives: put one more rule in front until nothing is new."""
    tests = [labelling(term, rows) for term in terms(n, k)]
    found = newest = {(0,) * len(rows), (1,) * len(rows)}
    while newest:
        longer = {
            tuple(label if taken else other for taken, other in zip(test, rest, strict=True))
            for rest in newest
            for test in tests
            for label in (0, 1)
        }
        newest = longer - found
        found = found | newest
    return found


def smallest_dnf(n, X, y):
    """The terms, and then the literals, of the smallest formula that fits."""
    safe = [
        t
        for t in conjunctions([2] * n)[1:]
        if not any(holds(t, x) and not label for x, label in zip(X, y, strict=True))
    ]
    for size in itertools.count():
        fitting = [
            sum(map(len, formula))
            for formula in itertools.combinations(safe, size)
            if errors([any(holds(term, row) for term in formula) for row in X], y) == 0
        ]
        if fitting:
            return size, min(fitting)
    return None


def binomial_tail(errors, rows, rate):
    """The exact chance of at most `errors`."""
    rate = Fraction(rate)
    return float(sum(math.comb(rows, k) * rate**k * (1 - rate) ** (rows - k) for k in range(errors + 1)))
