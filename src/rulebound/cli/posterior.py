"""`rulebound posterior`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rulebound.base.errors import RuleboundError
from rulebound.base.files import check_outputs
from rulebound.cli import search_flags as flags
from rulebound.cli.reading import FileArgument, with_reading_flags
from rulebound.cli.search_flags import SEARCH, flag
from rulebound.cli.shared import JsonFlag, TargetOption, print_note, show_and_save, terminal_control
from rulebound.tables.options import ReadOptions

_MODEL = "Prior and noise"


@with_reading_flags
def posterior(
    file: FileArgument,
    target: TargetOption,
    reading: ReadOptions,
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the posterior, as JSON.")] = None,
    report: flags.ReportOption = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the columns and thresholds: .png, .svg or .pdf.")
    ] = None,
    as_json: JsonFlag = False,
    max_rules: flags.MaxRules = None,
    max_conditions: flags.MaxConditions = None,
    min_rows: flags.MinRows = None,
    positive: flags.Positive = None,
    ignore: flags.Ignore = None,
    weights: flags.Weights = None,
    prior: Annotated[
        str, flag(_MODEL, "code: short lists are likelier. Or: uniform.", "NAME", "code")
    ] = "code",
    noise: Annotated[
        str | None,
        flag(_MODEL, "Rules carry labels, flipped at this rate. 0 or 'free' for no noise.", "RATE"),
    ] = None,
    concentration: Annotated[float, flag(_MODEL, "Of the prior on each rule's risk.", "AMOUNT", "0.5")] = 0.5,
    method: Annotated[str, flag(SEARCH, "exact, sample, or auto: exact if quick.", "NAME", "auto")] = "auto",
    effort: Annotated[float, flag(SEARCH, "Multiplies the chains' moves.", "FACTOR", "1")] = 1.0,
    time_limit: flags.TimeLimit = None,
    max_memory: Annotated[
        int | None, flag(SEARCH, "The memory that an exact sum may use.", "MB", "1024")
    ] = None,
    n_jobs: flags.Jobs = -1,
    random_state: Annotated[int, flag(SEARCH, "The seed of the draws.", "N", "0")] = 0,
) -> None:
    """Weigh all lists by Bayes' rule: which are probable, which columns they use, and where they cut."""
    from rulebound.base.options import Options
    from rulebound.inference.settings import Settings
    from rulebound.report.figures import check_figure_path

    check_outputs([out, report, plot], [file])
    if plot is not None:
        check_figure_path(plot)
    settings = Settings.of(method, prior, _noise(noise), concentration, effort)
    given = flags.given_options(
        max_rules=max_rules,
        max_conditions=max_conditions,
        min_rows=min_rows,
        positive=positive,
        ignore=ignore,
        weights=weights,
        time_limit=time_limit,
        max_memory=max_memory,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    options = Options.of(given)  # before the imports, so that a mistake is reported at once
    from rulebound.learning.posterior import posterior_from, study_in_memory
    from rulebound.report.posterior_plots import plot_posterior
    from rulebound.tables.checks import describe

    with terminal_control(options.threads) as control:
        study = study_in_memory(file, target, options, reading, control)
        print_note(describe(study.table))
        result = posterior_from(study, settings, control, stop_on_interrupt=True)
    show_and_save(result, as_json, out, report)
    if plot is not None:
        plot_posterior(result, plot)
        print_note(f"Wrote the plot to {plot}.")


def _noise(text: str | None) -> Any:
    from rulebound.bayes.noise import LabelFlip

    if text is None:
        return None
    try:
        rate = 0.0 if text.lower() == "free" else float(text)
    except ValueError:
        raise RuleboundError(f"--noise must be a rate such as 0.05, or 'free', not {text!r}.") from None
    return LabelFlip(rate)
