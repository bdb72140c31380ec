"""The outside of a saved file: what it holds, its format's version, and a checksum of the rest."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rulebound.base.errors import RuleboundError
from rulebound.base.files import PathLike, write_text

FORMAT_VERSION = 1
MAX_FILE_BYTES = 100_000_000
MAX_NESTING = 16
_PREFIX = "rulebound "


def write_document(path: PathLike, kind: str, body: dict[str, Any]) -> None:
    document = {
        "format": _PREFIX + kind,
        "format_version": FORMAT_VERSION,
        "checksum": _checksum(body),
        **body,
    }
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > MAX_FILE_BYTES:
        raise RuleboundError(
            f"The {kind} would take {len(text):,} bytes, and the limit is {MAX_FILE_BYTES:,}."
        )
    write_text(path, text)


def read_limited(path: PathLike) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise RuleboundError(
            f"Cannot read {os.fspath(path)!r}: {getattr(error, 'strerror', error)}."
        ) from error
    if len(content) > MAX_FILE_BYTES:
        raise RuleboundError(
            f"{os.fspath(path)!r} is too large for a model or rules: the limit is {MAX_FILE_BYTES:,} bytes."
        )
    return content


@contextmanager
def naming_damage(name: str) -> Iterator[None]:
    """Whatever goes wrong in taking a file's contents apart is damage to the file."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise RuleboundError(f"{name!r} is damaged, or is not a model file: {cause[:200]}.") from error


def open_document(content: bytes, name: str) -> tuple[str, dict[str, Any]]:
    """The kind of thing that a file holds, and its body."""
    with naming_damage(name):
        body = json.loads(content)
        if not isinstance(body, dict) or not str(body.get("format")).startswith(_PREFIX):
            raise ValueError("it does not say that rulebound wrote it")
        kind, version = body.pop("format").removeprefix(_PREFIX), body.pop("format_version")
        if type(version) is not int or version < 1:
            raise ValueError(f"{version!r} is no format version")
    if version > FORMAT_VERSION:
        raise RuleboundError(
            f"{name!r} is from a later version of rulebound: it has format version {version}, and "
            "this release "
            f"reads up to {FORMAT_VERSION}. Upgrade to a newer rulebound."
        )
    with naming_damage(name):
        _check_nesting(body)
        if body.pop("checksum") != _checksum(body):
            raise ValueError(
                "it has changed since it was saved, so its figures cannot be trusted. To edit a "
                "list, export it "
                "as text and certify that"
            )
    return kind, body


def _check_nesting(body: Any) -> None:
    level = [body]
    for _ in range(MAX_NESTING):
        inner = (
            each for parent in level for each in (parent.values() if isinstance(parent, dict) else parent)
        )
        level = [each for each in inner if isinstance(each, dict | list)]
    if level:
        raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING}")


def _checksum(body: dict[str, Any]) -> str:
    """Of the values, so that another layout or another line ending does not matter."""
    return hashlib.sha256(json.dumps(body, sort_keys=True, allow_nan=False).encode()).hexdigest()
