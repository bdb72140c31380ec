"""Exact binomial intervals by summing the distribution and bisecting."""

from math import comb


def chance_of_at_most(hits, rows, rate):
    return sum(comb(rows, each) * rate**each * (1 - rate) ** (rows - each) for each in range(hits + 1))


def upper_end(hits, rows, chance):
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if chance_of_at_most(hits, rows, middle) > chance else (low, middle)
    return high


def interval(hits, rows, chance):
    """Each end fails with that chance."""
    return 1 - upper_end(rows - hits, rows, chance), upper_end(hits, rows, chance)
