"""Conditions, rules and lists, and their written forms."""
