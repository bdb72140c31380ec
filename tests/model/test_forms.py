"""Every form of a model says what the model does."""

import duckdb
import pytest
from made_tables import patients

import rulebound as rb


@pytest.fixture(scope="module")
def model():
    return rb.learn(patients(800), "outcome")


def test_sql_gives_the_label_the_probability_or_the_rule(model):
    rows = patients(300, seed=1)
    expressions = [model.to_sql(output=each) for each in ("label", "probability", "rule")]
    expressions.append(model.to_sql(output="probability", positive="no"))
    label, risk, rule, safety = zip(
        *duckdb.sql(f"select {', '.join(expressions)} from rows").fetchall(), strict=True
    )
    assert list(label) == list(model.predict(rows))
    assert [list(safety), list(risk)] == model.predict_proba(rows).T.tolist()
    assert list(rule) == list(model.which_rule(rows))


def test_a_probability_among_many_classes_must_be_named():
    model = rb.learn(patients(300), "ward")
    with pytest.raises(rb.RuleboundError, match="positive"):
        model.to_sql(output="probability")
    with pytest.raises(rb.RuleboundError, match="output must be"):
        model.to_sql(output="score")


@pytest.mark.parametrize("backend", [None, "polars", "pyarrow"])
def test_the_frame_has_a_row_for_each_rule(model, backend):
    frame = model.to_frame(backend)
    columns = duckdb.sql("select label, rows, probability_yes from frame").fetchnumpy()
    assert len(frame) == len(model.rules) + 1
    assert tuple(columns["label"]) == model.rules.labels
    assert columns["rows"].sum() == 800
    assert list(columns["probability_yes"]) == list(model.probabilities[:, 1])


def test_the_printed_list_is_the_one_that_predicts(model):
    assert rb.DecisionList.parse(str(model).split("\nA comparison")[0]) == model.rules


def test_a_notebook_gets_tables(model):
    for shown in (model, model.certificate):
        page = shown._repr_html_()
        assert page.startswith("<table")
        assert "age &gt; 60" in page
        assert "With 95% confidence" in page
