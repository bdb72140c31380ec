"""The prefix code over lists, and the conditions that a search may use."""
