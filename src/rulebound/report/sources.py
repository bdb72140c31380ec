"""What a page calls the rows behind a figure."""

from rulebound.certificate.certificate import Certificate
from rulebound.model.model import Model
from rulebound.report.blocks import Source

TRAINING = Source("training rows")
_COUNTED = {
    "training": TRAINING,
    "held_out": Source("held-out rows", unseen=True),
    "backtest": Source("held-out rows, the table's last", unseen=True),
    "fresh": Source("held-out rows, asserted fresh", unseen=True),
    "unknown": Source("rows treated as training rows"),
}


def counted_source(certificate: Certificate) -> Source:
    """The rows of the certificate's counts, which leave the pilot out."""
    return _with_size(
        _COUNTED[certificate.basis], certificate.rows, " counted" * bool(certificate.pilot_rows)
    )


def own_source(model: Model) -> Source:
    """The rows of the model's counts and probabilities."""
    source = _COUNTED[model.certificate.basis] if is_given(model) else TRAINING
    return _with_size(source, int(model.counts.sum()))


def both_sources(model: Model) -> Source:
    """For a figure that sets the model's own counts against the certificate's."""
    own, counted = own_source(model), counted_source(model.certificate)
    if has_holdout(model):
        return Source(f"{own.name} and {counted.name}")
    return own if own == counted else Source(f"{own.name}, {model.certificate.rows:,} of them counted")


def is_given(model: Model) -> bool:
    """Whether the list was handed to `certify`, and not learned from this table."""
    return model.certificate.basis in ("fresh", "unknown")


def has_holdout(model: Model) -> bool:
    """Whether the model's rows and the certificate's are two separate sets."""
    return model.certificate.method == "holdout" and not is_given(model)


def _with_size(source: Source, rows: int, adjective: str = "") -> Source:
    name = source.name.replace("rows", "row") if rows == 1 else source.name
    return Source(f"{rows:,}{adjective} {name}", source.unseen)
