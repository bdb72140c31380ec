import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from rulebound import bayes
from rulebound.base.errors import RuleboundError, RuleboundWarning
from rulebound.bayes import Gaussian, GeometricMultiple, LabelFlip, NoiseFree, infer
from rulebound.rules.decision_list import DecisionList

THRESHOLDS = [lambda x, a=a: x <= a for a in range(10)]


def test_without_noise_the_posterior_is_uniform_on_the_version_space():
    posterior = infer(THRESHOLDS, [3, 7], [True, False], NoiseFree())
    assert posterior.probabilities.tolist() == [0, 0, 0, 0.25, 0.25, 0.25, 0.25, 0, 0, 0]
    assert posterior.evidence == pytest.approx(4 / 10)
    assert posterior.map is posterior.maximum_likelihood is THRESHOLDS[3]


def test_the_lectures_geometric_noise():
    posterior = infer(
        [lambda x: x, lambda x: 2 * x], [1, 3, 11, 12, 20], [5, 6, 11, 36, 100], GeometricMultiple()
    )
    assert posterior.likelihoods == pytest.approx([1 / 65536, 0])


@pytest.mark.parametrize(
    ("true", "seen", "chance"),
    [
        (0, 0, 1),
        (0, 3, 0),
        (3, 0, 0),
        (2, 3, 0),
        (2, -4, 0),
        (-2, -4, 1 / 4),
        (0.1, 0.3, 1 / 8),
        (10**12, 10**12 + 1, 0),
    ],
)
def test_geometric_noise_at_its_edges(true, seen, chance):
    assert math.exp(GeometricMultiple().log_likelihood(true, seen)) == pytest.approx(chance)


def test_label_flips_match_exact_arithmetic():
    x, d, prior = [1, 4, 4, 6, 8], [True, False, True, True, False], range(1, 11)
    joint = [
        Fraction(weight, 55)
        * math.prod(Fraction(9 if h(a) == b else 1, 10) for a, b in zip(x, d, strict=True))
        for h, weight in zip(THRESHOLDS, prior, strict=True)
    ]
    posterior = infer(THRESHOLDS, x, d, LabelFlip(0.1), prior)
    assert posterior.evidence == pytest.approx(float(sum(joint)))
    assert posterior.probabilities == pytest.approx([float(each / sum(joint)) for each in joint])
    assert (posterior.map, posterior.maximum_likelihood) == (THRESHOLDS[7], THRESHOLDS[6])
    first = infer(THRESHOLDS, x[:2], d[:2], LabelFlip(0.1), prior)
    before = first.probabilities
    assert first.update(x[2:], d[2:]).probabilities == pytest.approx(posterior.probabilities)
    assert (first.probabilities == before).all()


def test_flips_among_more_labels():
    assert sum(math.exp(LabelFlip(0.3, classes=3)("a", seen)) for seen in "abc") == pytest.approx(1)
    with pytest.warns(RuleboundWarning, match="classes=3"):
        infer([lambda x: x], [1, 2, 3], [1, 2, 3], LabelFlip(0.1))


def test_gaussian_maximum_likelihood_is_least_squares():
    generator = np.random.default_rng(0)
    x = generator.random(30)
    d = 1.7 * x + generator.normal(0, 0.5, 30)
    slopes = np.linspace(0, 3, 61)
    lines = [lambda x, slope=slope: slope * x for slope in slopes]
    posterior, squares = infer(lines, x, d, Gaussian(0.5)), ((slopes[:, None] * x - d) ** 2).sum(axis=1)
    assert posterior.maximum_likelihood is lines[squares.argmin()]
    assert posterior.log_likelihoods == pytest.approx(-2 * squares - 15 * math.log(math.pi / 2))
    assert posterior.predict(2.0) == pytest.approx(2 * posterior.probabilities @ slopes)


def test_the_optimal_vote_can_overrule_the_map_hypothesis():
    posterior = infer([lambda x: "+", lambda x: "-", lambda x: "-"], [], [], NoiseFree(), [0.4, 0.3, 0.3])
    assert (posterior.map(0), posterior.predict(0)) == ("+", "-")
    assert posterior.predict([0, 1]).tolist() == ["-", "-"]
    assert posterior.predict_proba(0) == pytest.approx({"+": 0.4, "-": 0.6})
    assert (posterior.gibbs(range(5000), random_state=0) == "-").mean() == pytest.approx(0.6, abs=0.025)
    assert posterior.sample(5000, random_state=0).count(posterior.map) == pytest.approx(2000, abs=120)


def test_instances_may_be_rows_and_hypotheses_may_be_lists():
    X, d = np.array([[1, 0], [0, 1]]), [1, 0]
    posterior = infer([lambda row: row[0], lambda row: row[1]], X, d, NoiseFree())
    assert (posterior.predict((0, 1)), posterior.predict(X).tolist()) == (0, d)
    lists = [DecisionList.parse(f"if {name} = 1 then 1 else 0") for name in ("x2", "x1")]
    assert infer(lists, X, d, NoiseFree()).map is lists[1]


def test_a_function_gets_each_row_of_a_table_as_a_dict():
    table = pd.DataFrame({"age": [30, 70], "smoker": [True, False]})
    posterior = infer(
        [lambda row: row["smoker"], lambda row: row["age"] > 50], table, [False, True], NoiseFree()
    )
    assert posterior.probabilities.tolist() == [0, 1]
    assert posterior.predict(table).tolist() == [False, True]
    assert posterior.predict({"age": 80, "smoker": False})


def test_a_users_own_noise_is_given_one_observation_at_a_time():
    def poisson(predicted, observed):
        return observed * math.log(predicted) - predicted - math.lgamma(observed + 1)

    class Poisson:
        log_likelihood = staticmethod(poisson)

    for noise in (poisson, Poisson()):
        posterior = infer([lambda x: 1, lambda x: 2], [0, 0], [2, 3], noise)
        assert posterior.likelihoods == pytest.approx([math.exp(-2) / 12, 32 * math.exp(-4) / 12])


def test_a_million_observations_do_not_underflow():
    x = np.arange(1_000_000)
    d = x % 10 != 0
    posterior = infer([lambda x: True, lambda x: x != 1], x, d, LabelFlip(0.1))
    assert posterior.probabilities == pytest.approx([0.9, 0.1])
    assert posterior.log_evidence == pytest.approx(
        1e5 * math.log(0.1) + 9e5 * math.log(0.9) + math.log(5 / 9)
    )


def test_the_lectures_patient():
    assert bayes.post_test(0.008, 0.98, 0.97) == pytest.approx(0.208511, abs=5e-7)
    assert bayes.post_test(0.008, 0.98, 0.97, results=(True, True)) == pytest.approx(0.895896, abs=5e-7)
    assert bayes.post_test(0.008, 0.98, 0.97, ["negative"]) == pytest.approx(1.6 / (1.6 + 9622.4))
    assert bayes.break_even_prior(0.98, 0.97) == pytest.approx(0.029703, abs=5e-7)
    assert bayes.post_test(bayes.break_even_prior(0.98, 0.97), 0.98, 0.97) == pytest.approx(0.5)
    assert list(bayes.diagnose(0.008, 0.98, 0.97).per_10000.values()) == pytest.approx(
        [78.4, 1.6, 297.6, 9622.4]
    )


def test_certainty_and_long_runs_of_results():
    assert bayes.post_test(0.3, 0.9, 0.9, [True, False] * 2000) == pytest.approx(0.3)
    assert bayes.post_test(0.3, 0.9, 0.9, []) == 0.3
    assert (bayes.post_test(0.3, 0.9, 1), bayes.post_test(0, 0.9, 0.9)) == (1, 0)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: infer(THRESHOLDS, [3, 7], [False, True], NoiseFree()), "version space is empty"),
        (lambda: infer([abs], [2], [3], GeometricMultiple()), "No hypothesis allows the data"),
        (lambda: infer([abs, str], [2], [2], NoiseFree(), [0, 1]), "whose prior is zero"),
        (lambda: infer([abs, str], [], [], NoiseFree(), [-1, 2]), "negative"),
        (lambda: infer([abs, str], [], [], NoiseFree(), [0, 0]), "all zero"),
        (lambda: infer([abs, str], [], [], NoiseFree(), [1, math.nan]), "finite"),
        (lambda: infer([abs, str], [], [], NoiseFree(), [1]), "2 hypotheses"),
        (lambda: infer([], [], [], NoiseFree()), "no hypotheses"),
        (lambda: infer([3], [], [], NoiseFree()), "not a function"),
        (lambda: infer([abs], [1], [1], NoiseFree), "noise must be"),
        (lambda: infer([abs], [1, 2], [1], NoiseFree()), "2 instances, but d has 1"),
        (lambda: infer([abs], [1], [math.nan], LabelFlip(0.1)), "NaN"),
        (lambda: infer([abs], [1], ["one"], Gaussian(1)), "needs numbers"),
        (lambda: infer([abs], [1], [1], lambda *_: math.nan), "log-likelihood of nan"),
        (lambda: LabelFlip(10), "write 0.1"),
        (lambda: Gaussian(0), "sigma"),
        (lambda: bayes.post_test(0.008, 98, 0.97), "sensitivity .* write 0.98"),
        (lambda: bayes.post_test(0.5, 1, 1, [True, False]), "impossible"),
        (lambda: bayes.post_test(0.5, 0.9, 0.9, ["maybe"]), "positive or negative"),
        (lambda: bayes.break_even_prior(0, 1), "never positive"),
    ],
)
def test_mistakes_name_their_cause(mistake, cause):
    with pytest.raises(RuleboundError, match=cause):
        mistake()
