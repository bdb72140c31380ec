"""Tables that stay in an engine: a sample is searched here, and every row is counted there."""
