"""The options that only a posterior has, checked once."""

from dataclasses import dataclass
from typing import Any

from rulebound.base.errors import RuleboundError, check_amount
from rulebound.bayes.noise import LabelFlip, NoiseFree
from rulebound.inference.likelihood import Flips, Likelihood, Shares
from rulebound.prior.shares import CONCENTRATION

_CONCENTRATIONS = (1e-6, 1e6)  # beyond these, differences of log-gammas lose their digits


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    prior: str = "code"
    flip_rate: float | None = None  # None where each cell has its own class shares
    concentration: float = CONCENTRATION
    effort: float = 1.0
    flip_classes: int = 2  # as the noise model gave it

    @classmethod
    def of(cls, method: Any, prior: Any, noise: Any, concentration: Any, effort: Any) -> "Settings":
        if not isinstance(method, str) or method not in ("auto", "exact", "sample"):
            raise RuleboundError(f"method must be 'auto', 'exact' or 'sample', not {method!r}.")
        if not isinstance(prior, str) or prior not in ("code", "uniform"):
            raise RuleboundError(f"prior must be 'code' or 'uniform', not {prior!r}.")
        concentration, effort = check_amount("concentration", concentration), check_amount("effort", effort)
        if not _CONCENTRATIONS[0] <= concentration <= _CONCENTRATIONS[1]:
            raise RuleboundError(f"concentration must be between 1e-6 and 1e6, not {concentration:g}.")
        if method == "exact" and effort != 1:
            raise RuleboundError("effort lengthens the chains, and method='exact' runs none.")
        if noise is None:
            return cls(method, prior, None, concentration, effort)
        if not isinstance(noise, NoiseFree | LabelFlip):
            raise RuleboundError(f"noise must be None, NoiseFree() or LabelFlip(rate), not {noise!r}.")
        if concentration != CONCENTRATION:
            raise RuleboundError(
                "concentration is a prior on each rule's risk, which noise settles. Give one of them."
            )
        if isinstance(noise, NoiseFree):
            return cls(method, prior, 0.0, concentration, effort)
        if noise.rate == 1:
            raise RuleboundError("The noise's rate must be below 1, or no row would show its label.")
        return cls(method, prior, noise.rate, concentration, effort, noise.classes)

    def likelihood(self, n_classes: int) -> Likelihood:
        if self.flip_rate is None:
            return Shares(self.concentration)
        if self.flip_classes not in (2, n_classes):
            raise RuleboundError(
                f"The noise is for {self.flip_classes} classes, but the target has {n_classes}."
            )
        return Flips(self.flip_rate, n_classes)
