import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from rulebound.cli.app import main

LECTURE = "a,b,c,d,e,label\n1,0,0,1,1,+\n0,1,1,0,0,-\n1,1,1,0,0,+\n0,0,0,1,0,-\n1,1,0,1,1,+\n1,0,0,0,1,-\n"
PATIENT = "diagnose --prior 0.008 --sensitivity 0.98 --specificity 0.97"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("lecture.csv").write_text(LECTURE)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["rulebound", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert (stopped.value.code or 0) == status, err
        return err if status else json.loads(out) if "--json" in line else out

    return run


@pytest.mark.parametrize(
    ("options", "key", "value"),
    [
        ("", "rows", 59),
        ("--holdout --epsilon 0.01", "rows", 299),
        ("--concept interval", "exact_rows", 59),
        ("--concept conjunction --variables 10", "rows", 280),
        ("--concept conjunction --values 3,2,2,2,2,2 --epsilon 0.1", "rows", 99),
        ("--concept list --variables 10", "rows", 2267),
        ("--concept dnf --variables 10", "rows", 14256),
        ("--recall 0.99", "cases", 299),
        ("--recall 0.95 --cases 59", "misses_allowed", 0),
        ("--rows 1000 --errors 100", "error_bound", 0.116992),
        ("--rows 1000", "safe_bits", 67.812824),
    ],
)
def test_plan(run, options, key, value):
    assert run(f"plan {options} --json")[key] == pytest.approx(value, abs=1e-6)
    assert f"{round(value, 2 if value > 1 else 6):,}" in run(f"plan {options}")


def test_diagnose(run):
    shown = run(f"{PATIENT} --plot test.svg")
    assert all(figure in shown for figure in ("20.85%", "78.4", "297.6", "2.97%", "less likely than not"))
    assert Path("test.svg").read_text().startswith("<?xml")
    for results in ("--result + --result positive", "--results +,+"):
        assert run(f"{PATIENT} {results} --json")["probability"] == pytest.approx(0.895896, abs=1e-6)


def test_simulate(run):
    figures = run(
        "simulate --variables 4 --epsilon 0.2 --distribution 0.7 --trials 10 --json --plot bound.png"
    )
    assert (figures["prescribed"], figures["beside"]["concepts"]) == (37, "DNF(4)")
    assert Path("bound.png").read_bytes().startswith(b"\x89PNG")
    shown = run("simulate lecture.csv --target label --concept list --trials 5 --memoriser")
    assert "the table's 6 rows" in shown
    assert "Both learners fit every row they see" in shown


@pytest.mark.parametrize(("concept", "errors"), [("conjunction", 1), ("list", 0), ("dnf", 0)])
def test_a_concept_is_explained_saved_and_used(run, concept, errors):
    figures = run(f"learn lecture.csv --target label --concept {concept} --explain --json --out model.json")
    assert (figures["errors"], figures["guarantee"]["method"]) == (
        errors,
        "agnostic" if errors else "consistent",
    )
    shown = run(f"learn lecture.csv --target label --concept {concept} --explain")
    assert all(text in shown for text in (figures["rules"], *figures["steps"], "That says nothing"))
    given = [row["label"] for row in run("predict model.json lecture.csv --json")]
    assert sum(label != true for label, true in zip(given, "+-+-+-", strict=True)) == errors
    assert "not fresh" in run("certify model.json lecture.csv --target label --fresh", status=2)


def test_the_tutorials_commands_run(run):
    tutorial = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for line in re.findall(r"```sh\n(.*?)```", tutorial, flags=re.DOTALL)[0].splitlines():
        program, *arguments = shlex.split(line)
        if program == "printf":
            Path(arguments[-1]).write_text(arguments[0].replace("\\n", "\n"))
        else:
            assert run(shlex.join(arguments))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("diagnose --prior 0.008 --sensitivity 98 --specificity 0.97", "write 0.98"),
        (f"{PATIENT} --plot test.docx", ".png, .svg or .pdf"),
        ("plan --epsilon 0", "epsilon must be"),
        ("plan --concept list", "--variables"),
        ("plan --concept list --values 3,x", "--values takes counts"),
        ("plan --concept dnf --variables 2000", "too large"),
        ("plan --holdout --rules 3", "--holdout alone"),
        ("simulate --delta 1", "delta must be"),
        ("simulate --plot nowhere/bound.png", "no folder"),
        ("simulate --concept list --variables 300 --max-conditions 4", "too large"),
        ("simulate --target label", "give a FILE"),
        ("learn lecture.csv --target label --concept lists", "Did you mean 'list'"),
        ("learn lecture.csv --target label --concept list --out lecture.csv", "would overwrite"),
    ],
)
def test_mistakes_exit_with_their_cause(run, line, cause):
    assert cause in run(line, status=2)
