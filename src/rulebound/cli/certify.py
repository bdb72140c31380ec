"""`rulebound certify`."""

from pathlib import Path
from typing import Annotated

import typer

from rulebound.base.files import check_outputs
from rulebound.cli import large_flags
from rulebound.cli.reading import FileArgument, with_reading_flags
from rulebound.cli.search_flags import ReportOption
from rulebound.cli.shared import DeltaOption, JsonFlag, TargetOption, show_and_save, switch, terminal_control
from rulebound.tables.engines.choosing import Placement
from rulebound.tables.options import ReadOptions


@with_reading_flags
def certify(
    rules: Annotated[
        str,
        typer.Argument(
            metavar="RULES", help="A model, or a list as text or as an SQL CASE.", show_default=False
        ),
    ],
    file: FileArgument,
    target: TargetOption,
    reading: ReadOptions,
    fresh: Annotated[
        bool, switch("--fresh", help="Assert that the rows had no part in making the list.")
    ] = False,
    delta: DeltaOption = 0.05,
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Give the figures for each group too.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Compare with another list on the same rows.")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Lead with this class's recall and precision.")
    ] = None,
    n_columns: Annotated[
        int | None, typer.Option(metavar="N", help="The number of columns that the list was chosen from.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the list with these counts.")
    ] = None,
    report: ReportOption = None,
    as_json: JsonFlag = False,
    engine: large_flags.Engine = "auto",
    spark: large_flags.Spark = None,
) -> None:
    """Bound the error, the recalls and the precisions of any list, learned or typed."""
    from rulebound.learning.certify import certified_model
    from rulebound.learning.request import Request

    check_outputs([out, report], [rules, file, against])
    placement = Placement(engine, spark)
    with terminal_control() as control:
        request = Request.of(rules, against, target, delta, fresh, by, n_columns, reading, positive)
        model = certified_model(request, file, placement, control)
    show_and_save(model, as_json, out, report, shown=model.certificate)
