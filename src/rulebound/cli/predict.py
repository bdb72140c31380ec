"""`rulebound predict`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rulebound.base.files import check_outputs
from rulebound.cli.reading import FileArgument, with_reading_flags
from rulebound.cli.shared import ModelArgument, print_json
from rulebound.tables.options import ReadOptions


@with_reading_flags
def predict(
    model: ModelArgument,
    file: FileArgument,
    reading: ReadOptions,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write .csv, .tsv, .parquet or .jsonl, and print nothing."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of CSV.")] = False,
) -> None:
    """Write each row's label, probabilities and deciding rule, in the order of the rows."""
    from rulebound.learning.opening import open_predictor
    from rulebound.learning.predictions import prediction_columns
    from rulebound.tables.writing import write_table

    check_outputs([out], [model, file])
    columns = prediction_columns(open_predictor(model), file, asdict(reading))
    if as_json:
        print_json(_records(columns))
    if out is not None or not as_json:
        write_table(columns, out)


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
