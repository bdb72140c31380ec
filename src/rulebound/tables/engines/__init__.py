"""Tables that stay in an engine, DuckDB or Spark, and are sampled and counted there."""
