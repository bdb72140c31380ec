"""`rulebound predict`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rulebound.base.errors import RuleboundError
from rulebound.base.files import check_outputs
from rulebound.cli import large_flags
from rulebound.cli.reading import FileArgument, with_reading_flags
from rulebound.cli.shared import ModelArgument, print_json, terminal_control
from rulebound.tables.engines.choosing import Placement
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
    engine: large_flags.Engine = "auto",
    spark: large_flags.Spark = None,
) -> None:
    """Write each row's label, probabilities and deciding rule, in the order of the rows."""
    from rulebound.learning.opening import open_predictor
    from rulebound.learning.predictions import prediction_columns
    from rulebound.model.model import Model
    from rulebound.rules.decision_list import DecisionList
    from rulebound.tables.writing import format_of, write_table

    check_outputs([out], [model, file])
    predictor, placement, options = open_predictor(model), Placement(engine, spark), asdict(reading)
    if isinstance(predictor, Model | DecisionList):
        if out is not None and format_of(out) == "parquet" and not as_json and placement.needs_engine(file):
            from rulebound.learning.large.predict import write_predictions

            with terminal_control() as control:
                write_predictions(predictor, file, reading, placement, str(out), control)
            return
        if spark is not None:
            raise RuleboundError(
                "--spark writes a folder of Parquet: give --out NAME.parquet, and no --json."
            )
        options["engine"] = engine
    elif spark is not None or engine == "duckdb":
        raise RuleboundError(
            "A posterior predicts in memory, so it takes neither --spark nor --engine duckdb."
        )
    columns = prediction_columns(predictor, file, options)
    if as_json:
        print_json(_records(columns))
    if out is not None or not as_json:
        write_table(columns, out)


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
