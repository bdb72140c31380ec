"""The `rulebound` command: its subcommands, and how their mistakes and warnings reach the user."""

import io
import sys
import warnings
from typing import Annotated, Any

import typer

import rulebound
from rulebound.base.errors import RuleboundError, RuleboundWarning
from rulebound.cli.certify import certify
from rulebound.cli.diagnose import diagnose
from rulebound.cli.export import export
from rulebound.cli.learn import learn
from rulebound.cli.plan import plan
from rulebound.cli.posterior import posterior
from rulebound.cli.predict import predict
from rulebound.cli.shared import print_note, switch
from rulebound.cli.simulate import simulate
from rulebound.cli.split import split

USER_MISTAKE = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (learn, predict, certify, export, split, posterior, plan, simulate, diagnose):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rulebound {rulebound.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, switch("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Learn a short if / else-if list from a table, and say how far to trust it."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print_note(f"Warning: {message}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # or a redirected list could lose letters on Windows
    with warnings.catch_warnings():
        warnings.simplefilter("default", RuleboundWarning)
        warnings.showwarning = _show_warning
        try:
            app(prog_name="rulebound")
        except RuleboundError as error:
            print_note(f"Error: {error}")
            sys.exit(USER_MISTAKE)
