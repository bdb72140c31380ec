"""Compiled loops over bitsets. They take arrays and scalars, and release the GIL."""
