"""`rulebound predict`."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from rulebound.base.errors import RuleboundError
from rulebound.base.files import check_outputs
from rulebound.cli import large_flags
from rulebound.cli.reading import FileArgument, with_reading_flags
from rulebound.cli.shared import ModelArgument, print_json, switch, terminal_control
from rulebound.tables.engines.choosing import Placement, form_of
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
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Carry a column, such as an ID, into the output; repeatable."),
    ] = None,
    as_json: Annotated[bool, switch("--json", help="Print JSON in place of CSV.")] = False,
    engine: large_flags.Engine = "auto",
    spark: large_flags.Spark = None,
) -> None:
    """Write each row's label, probabilities and deciding rule, in the order of the rows."""
    from rulebound.learning.opening import open_predictor
    from rulebound.learning.predictions import prediction_columns
    from rulebound.model.model import Model
    from rulebound.rules.decision_list import DecisionList
    from rulebound.tables.writing import format_of

    check_outputs([out], [model, file])
    predictor, placement = open_predictor(model), Placement(engine, spark)
    is_list = isinstance(predictor, Model | DecisionList)
    only_parquet = out is not None and format_of(out) == "parquet" and not as_json
    if not is_list and (spark is not None or engine == "duckdb" or form_of(file) == "parts"):
        raise RuleboundError(
            "A posterior predicts on one file, in memory, so it takes no folder, --spark or --engine duckdb."
        )
    if spark is not None and not only_parquet:
        raise RuleboundError("--spark writes a folder of Parquet: give --out NAME.parquet, and no --json.")
    if not is_list or not placement.needs_engine(file) or form_of(file) == "other":
        _emit([prediction_columns(predictor, file, reading, keep or ())], out, as_json)
        return
    from rulebound.learning.large.predict import write_predictions
    from rulebound.tables.engines.parts import read_batches

    with tempfile.TemporaryDirectory(prefix="rulebound-") as folder:
        path = str(out if only_parquet else Path(folder, "predictions.parquet"))
        with terminal_control() as control:
            write_predictions(predictor, file, reading, keep or (), placement, path, control)
        if not only_parquet:
            _emit(read_batches(path), out, as_json)


def _emit(batches: Iterable[dict[str, Any]], out: Path | None, as_json: bool) -> None:
    from rulebound.tables.writing import write_batches

    if as_json:
        batches = list(batches)
        print_json([record for columns in batches for record in _records(columns)])
    if out is not None or not as_json:
        write_batches(batches, out)


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    from rulebound.certificate.certificate import json_value

    cells = (each.to_pylist() if hasattr(each, "to_pylist") else each.tolist() for each in columns.values())
    return [dict(zip(columns, map(json_value, row), strict=True)) for row in zip(*cells, strict=True)]
