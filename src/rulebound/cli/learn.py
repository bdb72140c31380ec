"""`rulebound learn`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from rulebound.base.errors import RuleboundError
from rulebound.base.files import check_outputs
from rulebound.cli import large_flags
from rulebound.cli import search_flags as flags
from rulebound.cli.reading import FileArgument, with_reading_flags
from rulebound.cli.search_flags import SEARCH, STEERING, flag
from rulebound.cli.shared import (
    DeltaOption,
    JsonFlag,
    TargetOption,
    show_and_save,
    switch,
    terminal_control,
)
from rulebound.tables.engines.choosing import Placement
from rulebound.tables.options import ReadOptions

_RULE_WORDS = re.compile(r"(?i)\bthen\b|^\s*(if|when|case)\s|^\s*--|[<=>]")
_THEORY = "Textbook learners"
_CONCEPT_OPTIONS = ("positive", "ignore", "max_conditions", "delta", "n_jobs", "random_state")


@with_reading_flags
def learn(
    file: FileArgument,
    target: TargetOption,
    reading: ReadOptions,
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model, as JSON.")] = None,
    report: flags.ReportOption = None,
    holdout: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="Rows to keep from the search for a tighter bound: 0.2, or last:0.2."
        ),
    ] = None,
    delta: DeltaOption = 0.05,
    as_json: JsonFlag = False,
    max_rules: flags.MaxRules = None,
    max_conditions: flags.MaxConditions = None,
    min_rows: flags.MinRows = None,
    class_weight: Annotated[
        list[str] | None,
        flag(STEERING, "The cost of a class, as yes=9; repeatable. Or: balanced.", "LABEL=COST"),
    ] = None,
    positive: flags.Positive = None,
    min_recall: Annotated[float | None, flag(STEERING, "A guaranteed floor on its recall.", "SHARE")] = None,
    pinned: Annotated[
        str | None, flag(STEERING, "First rules, with no else: text or a file.", "RULES")
    ] = None,
    ignore: flags.Ignore = None,
    directions: Annotated[
        list[str] | None, flag(STEERING, "How the risk may move with a column; repeatable.", "COL=up|down")
    ] = None,
    falling: Annotated[
        bool, switch("--falling", help="The risk falls down the list.", rich_help_panel=STEERING)
    ] = False,
    weights: flags.Weights = None,
    objective: Annotated[
        str | None,
        flag(SEARCH, "probability: calibrated risks. error: fewest mistakes.", "NAME", "probability"),
    ] = None,
    rule_penalty: Annotated[
        float | None, flag(SEARCH, "Minimise error + this for each rule.", "SHARE")
    ] = None,
    prove: Annotated[
        bool, switch("--prove", help="Go on until the list is proved the best.", rich_help_panel=SEARCH)
    ] = False,
    time_limit: flags.TimeLimit = None,
    max_memory: Annotated[int | None, flag(SEARCH, "The memory that a proof may use.", "MB", "1024")] = None,
    n_jobs: flags.Jobs = -1,
    random_state: flags.Seed = 0,
    engine: large_flags.Engine = "auto",
    tolerance: large_flags.Tolerance = None,
    spark: large_flags.Spark = None,
    concept: Annotated[str | None, flag(_THEORY, "interval, conjunction, list or dnf.", "CLASS")] = None,
    explain: Annotated[
        bool, switch("--explain", help="Show each step of the learner.", rich_help_panel=_THEORY)
    ] = False,
) -> None:
    """Learn a list from a table, and print it with its guarantee. Ctrl-C gives the best list so far."""
    # Text that has nothing of a rule in it is meant as a file's name.
    is_path = pinned and pinned.strip() and (os.path.isfile(pinned) or not _RULE_WORDS.search(pinned))
    pinned_file = pinned if is_path else None
    check_outputs([out, report], [file, pinned_file])
    options = flags.given_options(
        holdout=holdout,
        delta=delta,
        max_rules=max_rules,
        max_conditions=max_conditions,
        min_rows=min_rows,
        class_weight="balanced" if class_weight == ["balanced"] else class_weight,
        positive=positive,
        min_recall=min_recall,
        pinned=_read_rules(pinned_file) if pinned_file else pinned,
        ignore=ignore,
        directions=directions,
        falling=falling,
        weights=weights,
        objective=objective,
        rule_penalty=rule_penalty,
        prove=prove,
        time_limit=time_limit,
        max_memory=max_memory,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    if concept is not None:
        _learn_concept(
            file,
            target,
            concept,
            reading,
            options
            | flags.given_options(report=report, tolerance=tolerance, spark=spark, engine=engine == "duckdb"),
            explain,
            as_json,
            out,
        )
    elif explain:
        raise RuleboundError("--explain shows the steps of a textbook learner, so it needs --concept.")
    else:
        model = _learn_list(file, target, reading, options, Placement(engine, spark), tolerance)
        show_and_save(model, as_json, out, report)


def _read_rules(path: str) -> str:
    from rulebound.learning.opening import decode_rules
    from rulebound.model.envelope import read_limited

    return decode_rules(read_limited(path))


def _learn_list(
    file: str,
    target: str,
    reading: ReadOptions,
    given: dict[str, Any],
    placement: Placement,
    tolerance: float | None,
) -> Any:
    from rulebound.base.options import Options

    options = Options.of(given)  # before the imports, so that a mistake is reported at once
    from rulebound.learning.learn import learn_source

    placement = replace(placement, threads=options.threads)
    with terminal_control(options.threads) as control:
        return learn_source(file, target, options, reading, placement, tolerance, control, True)


def _learn_concept(
    file: str,
    target: str,
    concept: str,
    reading: ReadOptions,
    given: dict[str, Any],
    explain: bool,
    as_json: bool,
    out: Path | None,
) -> None:
    from rulebound.cli.concept import run_concept

    if others := [f"--{name.replace('_', '-')}" for name in given if name not in _CONCEPT_OPTIONS]:
        raise RuleboundError(f"--concept runs a textbook learner, which does not take {', '.join(others)}.")
    run_concept(
        file,
        target,
        concept,
        reading=reading,
        positive=given.get("positive"),
        ignore=given.get("ignore", ()),
        max_conditions=given.get("max_conditions"),
        delta=given["delta"],
        explain=explain,
        as_json=as_json,
        out=out,
    )
