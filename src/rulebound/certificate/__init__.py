"""Bounds and sample sizes, from counts."""
