import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from naive import theory as naive

from rulebound.base.errors import RuleboundError, RuleboundWarning
from rulebound.concepts import DNF, Conjunctions, DecisionLists, InitialIntervals, NoConsistentHypothesis
from rulebound.rules.decision_list import DecisionList

LECTURE_X = np.array(
    [[1, 0, 0, 1, 1], [0, 1, 1, 0, 0], [1, 1, 1, 0, 0], [0, 0, 0, 1, 0], [1, 1, 0, 1, 1], [1, 0, 0, 0, 1]]
)
LECTURE_Y = np.array([1, 0, 1, 0, 1, 0])
SPORT_VALUES = {
    "Sky": ["Sunny", "Cloudy", "Rainy"],
    "AirTemp": ["Warm", "Cold"],
    "Humidity": ["Normal", "High"],
    "Wind": ["Strong", "Weak"],
    "Water": ["Warm", "Cool"],
    "Forecast": ["Same", "Change"],
}
SPORT_DAYS = (
    "Sunny Warm Normal Strong Warm Same",
    "Sunny Warm High Strong Warm Same",
    "Rainy Cold High Strong Warm Change",
    "Sunny Warm High Strong Cool Change",
)
SPORT = pd.DataFrame([day.split() for day in SPORT_DAYS], columns=list(SPORT_VALUES))
ENJOYED = np.array(["Yes", "Yes", "No", "Yes"])


def random_examples(seed, sizes, most_rows):
    generator = np.random.default_rng(seed)
    rows = int(generator.integers(1, most_rows + 1))
    X = generator.integers(sizes, size=(rows, len(sizes)))
    return X, (generator.random(rows) < generator.choice([0.1, 0.3, 0.6])).astype(int)


def errors(rules, X, y):
    return int((rules.predict(X) != y).sum())


@pytest.mark.parametrize(
    ("concepts", "rows"),
    [(InitialIntervals(), 60), (Conjunctions(10), 280), (DecisionLists(10), 2267), (DNF(10), 14256)],
)
def test_textbook_sample_sizes(concepts, rows):
    assert concepts.sample_size(0.05, 0.05) == rows
    assert concepts.sample_size(0.05, 0.05, method="exact") < rows
    assert concepts.sample_size(0.05, 0.05, method="agnostic_best") > concepts.sample_size(
        0.05, 0.05, method="agnostic"
    )


def test_sizes_of_the_classes():
    assert InitialIntervals().ln_size == math.inf
    assert InitialIntervals().sample_size(0.05, 0.05, method="exact") == 59
    assert Conjunctions(10).ln_size == pytest.approx(math.log(3**10 + 1), abs=1e-12)
    assert DecisionLists(10).ln_size == pytest.approx(math.log(math.factorial(40)))
    assert DecisionLists(4, k=2).ln_size == pytest.approx(
        math.log(math.factorial(2 * len(naive.terms(4, 2))))
    )
    assert DNF(10).ln_size == pytest.approx(1024 * math.log(2))


@pytest.mark.parametrize(("n", "k"), [(1, 1), (2, 1), (3, 1), (4, 1), (2, 2), (3, 2), (2, 5)])
def test_the_closer_count_of_lists_is_never_below_the_true_count(n, k):
    true_count = len(naive.list_functions(n, k, naive.inputs([2] * n)))
    assert math.log(true_count) - 1e-12 <= DecisionLists(n, k).tight_ln_size <= DecisionLists(n, k).ln_size


def test_the_lectures_table():
    with pytest.raises(
        NoConsistentHypothesis, match="positive rows 1 and 3 also covers the negative row 6"
    ) as raised:
        Conjunctions(5).consistent(LECTURE_X, LECTURE_Y)
    assert raised.value.rows == (0, 2, 5)
    assert pickle.loads(pickle.dumps(raised.value)).rows == (0, 2, 5)
    lists = DecisionLists(5)
    assert len(lists.shortest(LECTURE_X, LECTURE_Y)) == 3
    assert lists.count_consistent(LECTURE_X, LECTURE_Y) == 20
    assert lists.count_by_length(LECTURE_X, LECTURE_Y)[3] == 12


def test_enjoy_sport():
    concepts = Conjunctions(SPORT_VALUES)
    assert concepts.size == 973
    assert [concepts.count_consistent(SPORT[:seen], ENJOYED[:seen]) for seen in range(5)] == [
        973,
        64,
        32,
        28,
        6,
    ]
    for order in ([0, 1, 2, 3], [2, 3, 1, 0]):
        found = concepts.boundaries(SPORT.iloc[order], ENJOYED[order])
        assert (
            str(found.specific)
            == "if Sky = 'Sunny' and AirTemp = 'Warm' and Wind = 'Strong' then 'Yes'\nelse 'No'"
        )
        assert [str(each.rules[0].conditions[0]) for each in found.general] == [
            "Sky = 'Sunny'",
            "AirTemp = 'Warm'",
        ]
    assert Conjunctions(6).consistent(SPORT, ENJOYED) == found.specific
    assert len(concepts.boundaries(SPORT[2:3], ENJOYED[2:3]).general) == 7


@pytest.mark.parametrize("seed", range(120))
def test_conjunctions_match_enumeration(seed):
    sizes = [[2, 2, 2, 2], [3, 2, 3], [2, 2]][seed % 3]
    X, y = random_examples(seed, sizes, 9)
    concepts, space = Conjunctions([range(size) for size in sizes]), naive.version_space(sizes, X, y)
    assert concepts.count_consistent(X, y) == len(space)
    fewest = min(naive.errors(naive.labelling(each, X), y) for each in naive.conjunctions(sizes))
    assert errors(concepts.best(X, y), X, y) == fewest
    if not space:
        with pytest.raises(NoConsistentHypothesis) as raised:
            concepts.shortest(X, y)
        rows = list(raised.value.rows)
        assert not naive.version_space(sizes, X[rows], y[rows])
        return
    everything = np.array(naive.inputs(sizes))

    def covered(rules):
        return frozenset(map(tuple, everything[rules.predict(everything) == 1].tolist()))

    found, (specific, general) = concepts.boundaries(X, y), naive.extremes(sizes, space)
    assert {covered(found.specific)} == {covered(concepts.consistent(X, y))} == specific
    assert sorted(map(sorted, map(covered, found.general))) == sorted(map(sorted, general))
    shortest = concepts.shortest(X, y)
    assert (errors(shortest, X, y), shortest.n_conditions) == (0, min(len(each or {}) for each in space))


def test_the_smallest_conjunction_beats_the_greedy_cover():
    # x1 and x2 each shut out half of the negatives. The greedy choice is x3, then x4, then x5.
    shut_out = [range(7), range(7, 14), [3, 4, 5, 6, 10, 11, 12, 13], [1, 2, 8, 9], [0, 7]]
    X = np.array([[1] * 5, *([int(row not in rows) for rows in shut_out] for row in range(14))])
    assert str(Conjunctions(5).shortest(X, [1] + [0] * 14)) == "if x1 = 1 and x2 = 1 then 1\nelse 0"


@pytest.mark.parametrize("seed", range(80))
def test_lists_match_enumeration(seed):
    n, k, most_rows = (4, 1, 9) if seed % 4 else (3, 2, 4)
    X, y = random_examples(seed, [2] * n, most_rows)
    concepts, lists = DecisionLists(n, k), naive.consistent_lists(n, k, X, y)
    assert concepts.count_consistent(X, y) == len(lists)
    assert errors(concepts.best(X, y), X, y) == min(
        naive.errors(each, y) for each in naive.list_functions(n, k, X)
    )
    if not lists:
        with pytest.raises(NoConsistentHypothesis) as raised:
            concepts.consistent(X, y)
        rows = list(raised.value.rows)
        assert not naive.consistent_lists(n, k, X[rows], y[rows])
        return
    shortest = concepts.shortest(X, y)
    assert errors(concepts.consistent(X, y), X, y) == errors(shortest, X, y) == 0
    assert (len(shortest), shortest.n_conditions) == min((len(each), sum(map(len, each))) for each in lists)


def test_exclusive_or_needs_two_literals_in_a_rule():
    X, y = np.array(naive.inputs([2, 2])), np.array([0, 1, 1, 0])
    with pytest.raises(NoConsistentHypothesis, match="rows 1, 2, 3 and 4"):
        DecisionLists(2).consistent(X, y)
    assert errors(DecisionLists(2).best(X, y), X, y) == 1
    assert len(DecisionLists(2, k=2).shortest(X, y)) == 2


@pytest.mark.parametrize("seed", range(50))
def test_dnf_matches_enumeration(seed):
    X, y = random_examples(seed, [2] * 3, 8)
    everything = naive.inputs([2] * 3)
    places = [everything.index(tuple(row)) for row in X]
    mistakes = [naive.errors([function[place] for place in places], y) for function in naive.inputs([2] * 8)]
    assert DNF(3).count_consistent(X, y) == mistakes.count(0)
    assert errors(DNF(3).best(X, y), X, y) == min(mistakes)
    if min(mistakes):
        with pytest.raises(NoConsistentHypothesis, match="same values but different labels"):
            DNF(3).consistent(X, y)
        return
    memorised = DNF(3).consistent(X, y).predict(np.array(everything))
    assert set(np.flatnonzero(memorised)) == {place for place, label in zip(places, y, strict=True) if label}
    shortest = DNF(3).shortest(X, y)
    assert errors(shortest, X, y) == 0
    assert (len(shortest) + shortest.default, shortest.n_conditions) == naive.smallest_dnf(3, X, y)


def test_an_interval_ends_at_the_largest_positive():
    x, y = [0.1, 0.4123456789, 0.9, 0.3, 0.62], [1, 1, 0, 1, 0]
    for X in (x, np.array(x), np.array(x)[:, None], {"x1": x}):
        assert str(InitialIntervals().consistent(X, y)) == "if x1 <= 0.4123456789 then 1\nelse 0"
    assert str(InitialIntervals().shortest(x, y)) == "if x1 <= 0.5 then 1\nelse 0"
    assert str(InitialIntervals().consistent(x, [0] * 5)) == "else 0"
    with pytest.raises(
        NoConsistentHypothesis, match=r"row 3 is positive at 0\.9, but row 5 is negative at 0\.62"
    ):
        InitialIntervals().consistent(x, [1, 1, 1, 1, 0])
    with pytest.raises(NoConsistentHypothesis, match="row 2 is positive, but its value is blank"):
        InitialIntervals().consistent([1.0, np.nan], [1, 1])


@pytest.mark.parametrize("seed", range(30))
def test_the_best_interval_matches_enumeration(seed):
    X, y = random_examples(seed, [6], 15)
    fewest = min(naive.errors(X[:, 0] <= end, y) for end in range(-1, 6))
    assert errors(InitialIntervals().best(X, y), X, y) == fewest


@pytest.mark.parametrize("concepts", [Conjunctions(7), DecisionLists(7), DNF(7)])
@pytest.mark.parametrize("kind", [np.uint8, np.float64, np.bool_])
def test_arrays_and_tables_give_one_list_and_it_predicts_what_it_prints(concepts, kind):
    X = np.random.default_rng(0).integers(2, size=(4500, 7)).astype(kind)
    y = (X[:, 0] == 1) & (X[:, 4] == 0)
    rules = concepts.consistent(X, y)
    columns = {f"x{i}": cells for i, cells in enumerate(X.T, 1)}
    for table in (columns, pd.DataFrame(columns), pl.DataFrame(columns)):
        assert concepts.consistent(table, y) == rules
    assert errors(DecisionList.parse(str(rules)), X, y) == 0


@pytest.mark.parametrize(
    ("no", "yes"), [(0, 1), (False, True), (-1, 1), ("-", "+"), ("No", "Yes"), ("neg", "pos")]
)
def test_the_users_labels_come_back(no, yes):
    X = np.array([[1], [0]])
    assert Conjunctions(1).consistent(X, [yes, no]).labels == (yes, no)
    assert Conjunctions(1).consistent(X[:1], [yes]).labels == (yes, 0 if no == -1 else no)
    assert Conjunctions(1).consistent(X[1:], [no]).labels == (no,)
    assert Conjunctions(1).consistent(X, [yes, no], positive=no).labels == (no, yes)


@pytest.mark.filterwarnings("ignore:Column 'a' has more than two values")
@pytest.mark.parametrize("cells", [[True, False, None], [1, 0, None]])
def test_a_blank_in_a_dataframe_is_not_a_no(cells):
    for table in (pd.DataFrame({"a": cells}).convert_dtypes(), pl.DataFrame({"a": cells})):
        assert str(Conjunctions(1).consistent(table, [0, 0, 1])) == "if a is null then 1\nelse 0"


def test_the_positive_label_need_not_have_been_seen():
    assert Conjunctions(1).count_consistent([[0]], ["cat"], positive="dog") == 2


def test_guesses_are_announced():
    with pytest.warns(RuleboundWarning, match="Taking 'dog' as the positive label"):
        Conjunctions(1).consistent([[0], [1]], ["cat", "dog"])
    with pytest.warns(RuleboundWarning, match="sample_size of Conjunctions.1. do not cover"):
        Conjunctions(1).consistent([["a"], ["b"], ["c"]], [1, 0, 0])


def test_explanations_follow_the_learners():
    steps = Conjunctions(SPORT_VALUES).explain(SPORT, ENJOYED)
    assert "drop Humidity = 'Normal'" in steps[2]
    assert "Row 3 is negative" in steps[3]
    assert "drop Water = 'Warm' and Forecast = 'Same'" in steps[4]
    assert Conjunctions(5).explain(LECTURE_X, LECTURE_Y)[-1].startswith("No conjunction fits")
    assert (
        "if x1 = 0 then 0. It takes rows 2 and 4, leaving 4"
        in DecisionLists(5).explain(LECTURE_X, LECTURE_Y)[1]
    )
    assert sum("add x1" in step for step in DNF(5).explain(LECTURE_X, LECTURE_Y)) == 3
    growth = InitialIntervals().explain([2, 1, 5, 9], [1, 1, 1, 0])[1:-1]
    assert growth == ["Row 1 is positive: extend to 2.", "Row 3 is positive: extend to 5."]


@pytest.mark.parametrize("concepts", [Conjunctions(60), DecisionLists(60)])
def test_a_search_that_runs_out_of_time_says_so(concepts):
    generator = np.random.default_rng(0)
    X, y = generator.integers(2, size=(2000, 60)), generator.integers(2, size=2000)
    with pytest.warns(RuleboundWarning, match="stopped before proving"):
        assert errors(concepts.best(X, y, time_limit=0.05), X, y) <= y.sum()


WIDE = np.random.default_rng(0).integers(2, size=(80, 200))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: Conjunctions(0), "n must be"),
        (lambda: DecisionLists(3, k=0), "k must be"),
        (lambda: Conjunctions({"a": "yes"}), "as a list"),
        (lambda: Conjunctions(3).sample_size(5, 0.05), "write 0.05"),
        (lambda: DNF(3).sample_size(0.05, 0), "delta"),
        (lambda: DNF(3).sample_size(0.05, 0.05, method="exakt"), "Did you mean 'exact'"),
        (lambda: DNF(5000).sample_size(0.05, 0.05), "too large"),
        (lambda: Conjunctions(4).consistent(LECTURE_X, LECTURE_Y), "4 variables, but X has 5 columns"),
        (lambda: Conjunctions(5).consistent(LECTURE_X, [1, 0]), "6 rows, but y has 2"),
        (lambda: Conjunctions(5).consistent(LECTURE_X, [0, 1, 2, 0, 1, 2]), "two labels"),
        (lambda: Conjunctions(1).consistent([[0], [1]], [1, None]), "blank in row 2"),
        (
            lambda: DecisionLists(1).consistent(np.array([[0.5], [1]]), [1, 0]),
            "only yes/no values and categories",
        ),
        (lambda: Conjunctions({"a": [1, 2]}).consistent({"a": [1, 3]}, [1, 0]), "undeclared value in row 2"),
        (lambda: InitialIntervals().consistent(LECTURE_X, LECTURE_Y), "one column"),
        (lambda: InitialIntervals().consistent({"a": ["b"]}, [1]), "needs numbers"),
        (lambda: DecisionLists(200, k=5).consistent(WIDE, WIDE[:, 0]), "too large to enumerate"),
        (lambda: DecisionLists(200).count_consistent(WIDE[:30], WIDE[:30, 0]), "too large to count"),
        (lambda: Conjunctions(200).count_consistent(WIDE, [1] + [0] * 79), "too large to count"),
        (lambda: Conjunctions(200).boundaries(WIDE, [1] + [0] * 79), "too large to list"),
        (lambda: DNF(200).count_consistent(WIDE, WIDE[:, 0]), "too large to count"),
    ],
)
def test_mistakes_name_their_cause(mistake, cause):
    with pytest.raises(RuleboundError, match=cause):
        mistake()
