"""Whether chains agree: split R-hat on ranks, and the effective sample size. Values are [chain, draw]."""

import numpy as np
from scipy.special import ndtri

from rulebound.base.arrays import Floats

LARGEST_R_HAT = 100.0  # stands for infinity, which chains that never move would give


def r_hat(values: Floats) -> float:
    """The larger of that for the values and that for their distances from the median, which sees spread."""
    ratios = [1.0]
    for each in (values, np.abs(values - np.median(values))):
        within, pooled = _variances(_normal_halves(each))
        if pooled > 0:
            ratios.append(np.sqrt(pooled / max(within, pooled / LARGEST_R_HAT**2)))
    return float(max(ratios))


def effective_size(values: Floats) -> float:
    """The number of independent draws that would say as much, by Geyer's initial monotone sequence."""
    halves = _normal_halves(values)
    within, pooled = _variances(halves)
    if pooled == 0:
        return float(values.size)
    length = halves.shape[1]
    spectra = np.abs(np.fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * length)) ** 2
    covariances = np.fft.irfft(spectra.mean(axis=0))[: length // 2 * 2] / (length - 1)
    pairs = (1 - (within - covariances) / pooled).reshape(-1, 2).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    return float(halves.size / max(time, 1))


def _normal_halves(values: Floats) -> Floats:
    """Each chain cut in two, so that a drift shows, and each value replaced by its rank's normal score."""
    halves = values[:, : values.shape[1] // 2 * 2].reshape(2 * len(values), -1)
    _, places, repeats = np.unique(halves.round(9), return_inverse=True, return_counts=True)
    ranks = np.cumsum(repeats) - (repeats - 1) / 2
    return ndtri((ranks - 3 / 8) / (halves.size + 1 / 4))[places].reshape(halves.shape)


def _variances(halves: Floats) -> tuple[float, float]:
    """Within a chain, and over all of them."""
    within = float(halves.var(axis=1, ddof=1).mean())
    return within, within * (1 - 1 / halves.shape[1]) + float(halves.mean(axis=1).var(ddof=1))
