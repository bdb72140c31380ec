"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rulebound.base.errors import RuleboundError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path of the same name, which takes the place of `path` if the block ends well."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe is written to, never replaced. A folder fails when it is opened.
            yield Path(path)
            return
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".rulebound-") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        raise RuleboundError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from error


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def check_writable(output: PathLike, *others: PathLike | None) -> None:
    """Refuse, before any work, an output with no folder to go in, or one that is also among `others`."""
    target = Path(output)
    if target.is_dir():
        raise RuleboundError(f"Cannot write {str(target)!r}: it is a folder.")
    if not target.resolve().parent.is_dir():
        raise RuleboundError(f"Cannot write {str(target)!r}: there is no folder {str(target.parent)!r}.")
    for other in (Path(each) for each in others if each is not None):
        both_exist = target.exists() and other.exists()
        if target.samefile(other) if both_exist else target.resolve() == other.resolve():
            raise RuleboundError(f"Writing {str(target)!r} would overwrite a file that this command uses.")


def check_outputs(outputs: Sequence[PathLike | None], inputs: Sequence[object]) -> None:
    """`check_writable` for each output that is given, against the others and the inputs that are paths."""
    paths = [
        Path(each).expanduser() for each in inputs if isinstance(each, str | os.PathLike) and _is_file(each)
    ]
    for position, output in enumerate(outputs):
        if output is not None:
            check_writable(output, *paths, *outputs[:position])


def _is_file(path: PathLike) -> bool:
    return os.path.isfile(os.path.expanduser(path))
