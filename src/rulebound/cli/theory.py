"""The flags that the commands about the theory share."""

from pathlib import Path
from typing import Annotated

import typer

PlotOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it too, as .png, .svg or .pdf.")]
EpsilonOption = Annotated[float, typer.Option("--epsilon", "--error", help="The error to stay within.")]
CONCEPT_NAMES = "interval|conjunction|list|dnf"
