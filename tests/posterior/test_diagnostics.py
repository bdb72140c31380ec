"""R-hat and the effective sample size: against plain sums, and on chains whose behaviour is known."""

import numpy as np
import pytest
from naive import posterior_diagnostics as naive
from scipy.signal import lfilter

from rulebound.inference.diagnostics import effective_size, r_hat


def sticky_chains(memory, shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=(shape[0], shape[1] + 200))
    return lfilter([1], [1, -memory], noise)[:, 200:]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("memory", "digits"), [(0, 6), (0.8, 6), (0.6, 0)])
def test_they_match_their_slow_twins(memory, digits, seed):
    chains = sticky_chains(memory, (4, 41), seed).round(digits)
    assert r_hat(chains) == pytest.approx(naive.r_hat(chains.tolist()))
    assert effective_size(chains) == pytest.approx(naive.effective_size(chains.tolist()))


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_the_effective_size_of_an_autoregression(memory):
    chains = sticky_chains(memory, (16, 4000))
    assert effective_size(chains) == pytest.approx(chains.size * (1 - memory) / (1 + memory), rel=0.15)
    assert r_hat(chains) < 1.01


@pytest.mark.parametrize(
    "spoil",
    [
        lambda chains: chains + np.array([[0], [0], [0], [2]]),
        lambda chains: chains * np.array([[1], [1], [1], [8]]),
        lambda chains: chains + np.linspace(0, 3, chains.shape[1]),
        lambda chains: 0 * chains + np.array([[0], [0], [0], [1]]),
    ],
    ids=["one is elsewhere", "one is wider", "all drift", "all are stuck"],
)
def test_r_hat_sees_chains_that_disagree(spoil):
    assert r_hat(spoil(sticky_chains(0, (4, 500)))) > 1.1


def test_a_quantity_that_never_varies_raises_no_alarm():
    assert (r_hat(np.ones((4, 50))), effective_size(np.ones((4, 50)))) == (1, 200)
