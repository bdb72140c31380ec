"""Errors, options and result records, which every other layer shares."""
