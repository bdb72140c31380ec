"""Proving a list optimal by branch and bound. docs/proofs.md gives each bound and why it is valid."""
