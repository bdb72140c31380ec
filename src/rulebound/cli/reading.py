"""The argument and the flags by which a command reads a table."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from rulebound.tables.options import ReadOptions

FileArgument = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="A table: CSV, TSV, xlsx, JSON Lines, or a file, folder or pattern of Parquet. "
        "Give - for standard input.",
        show_default=False,
    ),
]

_FLAGS: dict[str, tuple[Any, str, str]] = {
    "decimal": (str | None, "MARK", "The decimal mark: '.' or ','."),
    "date_format": (str | None, "PATTERN", "How dates are written, such as %d/%m/%Y."),
    "sheet": (str | None, "NAME", "The workbook's sheet, by name or by position from 1."),
    "skip": (int | None, "N", "The number of lines above the header."),
    "encoding": (str | None, "NAME", "The text encoding, such as cp1250."),
    "missing": (
        list[str] | None,
        "TEXT",
        "Another spelling of a blank; repeatable. '' drops the usual ones.",
    ),
    "categorical": (list[str] | None, "COL", "A column to read as text; repeatable."),
}


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's parameter `reading: ReadOptions` to typer as one flag for each option."""

    @functools.wraps(command)
    def with_flags(*arguments: Any, **named: Any) -> None:
        reading = ReadOptions.of({name: named.pop(name, None) for name in _FLAGS})
        command(*arguments, **named, reading=reading)

    signature = inspect.signature(command, eval_str=True)
    own = [parameter for parameter in signature.parameters.values() if parameter.name != "reading"]
    parameters = [*own, *(_flag(name, *details) for name, details in _FLAGS.items())]
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def _flag(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
    option = typer.Option(
        "--" + name.replace("_", "-"),
        metavar=metavar,
        help=text,
        show_default=False,
        rich_help_panel="Reading the file",
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )
