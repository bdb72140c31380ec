"""The flags that shape a search, which `learn` and `posterior` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rulebound.base.errors import RuleboundError


def flag(panel: str, text: str, metavar: str | None = None, default: str | bool = False) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=default, rich_help_panel=panel)


SIZE, STEERING, SEARCH = "Size of the list", "Steering", "Search"

MaxRules = Annotated[str | None, flag(SIZE, "The most rules, or none for no cap.", "N", "10")]
MaxConditions = Annotated[int | None, flag(SIZE, "The most conditions in a rule.", "N", "3")]
MinRows = Annotated[int | None, flag(SIZE, "The fewest rows that a rule may decide.", "N", "1")]
Ignore = Annotated[list[str] | None, flag(STEERING, "A column that rules may not use; repeatable.", "COL")]
Weights = Annotated[str | None, flag(STEERING, "A column of frequencies. Zero drops the row.", "COL")]
Positive = Annotated[str | None, flag(STEERING, "The class of interest.", "LABEL")]
TimeLimit = Annotated[float | None, flag(SEARCH, "Seconds for the whole search.", "SECONDS")]
Jobs = Annotated[int, flag(SEARCH, "Threads. The result is the same for any number.", "N", "all cores")]
Seed = Annotated[int, flag(SEARCH, "The seed of the search and of a holdout.", "N", "0")]
ReportOption = Annotated[Path | None, typer.Option(metavar="HTML", help="Write a report as one page.")]


def given_options(max_rules: str | None = None, **flags: Any) -> dict[str, Any]:
    """The flags that were given, as the options of the same names."""
    options = {name: value for name, value in flags.items() if value is not None and value is not False}
    if max_rules is None:
        return options
    if max_rules.lower() != "none" and not max_rules.isdecimal():
        raise RuleboundError(f"max_rules must be a whole number, or none for no cap, not {max_rules!r}.")
    return options | {"max_rules": int(max_rules) if max_rules.isdecimal() else None}
