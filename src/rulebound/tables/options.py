"""The options that settle how an ambiguous file is read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from numbers import Real
from typing import Any

from rulebound.base.errors import RuleboundError, check_count, check_names


@dataclass(frozen=True)
class ReadOptions:
    decimal: str | None = None  # "." or ","
    date_format: str | None = None  # as for strptime
    sheet: str | int | None = None  # a name, or a position from 1
    skip: int | None = None  # lines above the header
    encoding: str | None = None
    missing: Sequence[str] = ()  # more spellings of a blank; "" among them turns the usual ones off
    categorical: Sequence[str] = ()  # columns to read as text

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise RuleboundError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_format is not None:
            _check_date_format(self.date_format)
        if self.sheet is not None and not isinstance(self.sheet, str):
            object.__setattr__(self, "sheet", check_count("sheet", self.sheet, least=1))
        if self.skip is not None:
            object.__setattr__(self, "skip", check_count("skip", self.skip))
        if self.encoding is not None:
            _check_encoding(self.encoding)
        for name in ("missing", "categorical"):
            object.__setattr__(self, name, _texts(name, getattr(self, name)))

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "ReadOptions":
        check_names("reading option", options, [field.name for field in fields(cls)])
        return cls(**options)

    def lasting(self) -> dict[str, Any]:
        """The options that say how values are spelt. They hold for later files too, as a layout does not."""
        spellings = {"decimal": self.decimal, "date_format": self.date_format, "missing": list(self.missing)}
        return {name: value for name, value in spellings.items() if value}

    def after(self, lasting: Mapping[str, Any]) -> "ReadOptions":
        """These options, with those that training kept wherever these are silent."""
        earlier = ReadOptions.of(lasting)
        return replace(
            self,
            decimal=self.decimal or earlier.decimal,
            date_format=self.date_format or earlier.date_format,
            missing=(*earlier.missing, *self.missing),
        )


def _texts(name: str, given: object) -> tuple[str, ...]:
    if given is None:
        return ()
    values = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else (given,)
    if not all(isinstance(value, str | Real) for value in values):
        raise RuleboundError(f"{name} must be a text or a list of texts, not {given!r}.")
    return tuple(str(value) for value in values)


def _check_date_format(pattern: str) -> None:
    moment = datetime.fromisoformat("2001-11-23T00:00:00Z")
    try:
        usable = datetime.strptime(moment.strftime(pattern), pattern).year == moment.year
    except (ValueError, TypeError, re.error):
        usable = False
    if not usable:
        raise RuleboundError(f"date_format must be a pattern such as '%d/%m/%Y', not {pattern!r}.")


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise RuleboundError(f"encoding must be a name such as utf-8 or cp1252, not {encoding!r}.") from None
