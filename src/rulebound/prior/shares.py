"""The prior on the class shares within a rule."""

from rulebound.base.arrays import Floats

CONCENTRATION = 0.5  # Jeffreys' Dirichlet prior


def class_probabilities(counts: Floats) -> Floats:
    """The posterior mean of the class shares, along the last axis."""
    smoothed = counts + CONCENTRATION
    return smoothed / smoothed.sum(axis=-1, keepdims=True)
