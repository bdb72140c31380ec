"""The flags for tables larger than memory, which `learn`, `certify` and `predict` share."""

from typing import Annotated

from rulebound.cli.search_flags import flag

_LARGE = "Large tables"

Engine = Annotated[
    str,
    flag(_LARGE, "memory: load the table. duckdb: leave it on disk. auto: go by its size.", "NAME", "auto"),
]
Spark = Annotated[str | None, flag(_LARGE, "Read Parquet on this Spark master.", "MASTER_URL")]
Tolerance = Annotated[
    float | None, flag(_LARGE, "How far the searched sample may misjudge a list's error.", "SHARE", "0.02")
]
