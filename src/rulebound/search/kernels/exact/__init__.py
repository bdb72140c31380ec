"""The compiled parts of the branch and bound."""
