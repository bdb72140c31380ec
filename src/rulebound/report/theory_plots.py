"""Pictures of a simulation and of a diagnosis."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rulebound.base.files import PathLike
from rulebound.report.figures import BLUE, GREY, ORANGE, literal, new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rulebound.bayes import Diagnosis
    from rulebound.pac import Simulation


def plot_simulation(simulation: "Simulation", path: PathLike | None = None) -> "Figure":
    """True error beside the bound, and the failure rate beside delta. With a `path`, it is saved too."""
    figure, (errors, failures) = new_figure(10, 4.6, columns=2, sharex=True)
    for run, colour in zip((simulation, simulation.beside), (BLUE, ORANGE), strict=True):
        if run is not None:
            _draw_run(errors, failures, run, colour)
    for axes, name, level in ((errors, "epsilon", simulation.epsilon), (failures, "delta", simulation.delta)):
        axes.axhline(level, color=GREY, linewidth=1, linestyle=":", label=f"{name} = {level:g}")
        axes.set(xscale="log", xlabel="Rows", ylim=(-0.02, 1.02))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(0, -0.17))
    errors.set_title("The error promised, and the error made", loc="left")
    failures.set_title(f"Trials that erred by over epsilon, of {simulation.trials:,}", loc="left")
    return _saved(figure, path)


def _draw_run(errors: Any, failures: Any, run: "Simulation", colour: str) -> None:
    name, rows = literal(run.concepts), [point.rows for point in run.curve]
    real = f"{name}: true error, in all but delta of the trials"
    errors.plot(rows, [point.bound for point in run.curve], "--", color=colour, label=f"{name}: bound")
    errors.plot(rows, [point.high_error for point in run.curve], ".-", color=colour, label=real)
    needs = f"over {rows[-1]:,}" if run.needed is None else f"{run.needed:,}"
    failures.plot(
        rows,
        [point.failure_rate for point in run.curve],
        ".-",
        color=colour,
        label=f"{name}: needs {needs} rows",
    )
    if run.needed is not None:
        failures.plot(run.needed, run.delta, "o", color=colour, fillstyle="none", markersize=9)
    if run.failure_rate is not None:
        failures.axvline(
            run.prescribed, color=colour, linestyle="--", label=f"{name}: {run.prescribed:,} rows prescribed"
        )


def plot_diagnosis(diagnosis: "Diagnosis", path: PathLike | None = None) -> "Figure":
    """Who gets these results, and what they mean at every prior. With a `path`, it is saved too."""
    figure, (people, curve) = new_figure(10, 4.2, columns=2)
    _draw_people(people, diagnosis)
    _draw_priors(curve, diagnosis)
    return _saved(figure, path)


def _draw_people(axes: Any, diagnosis: "Diagnosis") -> None:
    steps = diagnosis.steps
    places, shares = (
        np.arange(len(steps) + 1),
        np.array([diagnosis.prior, *(step.probability for step in steps)]),
    )
    axes.barh(places, shares, color=ORANGE, label="with the condition")
    axes.barh(places, 1 - shares, left=shares, color=BLUE, alpha=0.3, label="without it")
    people = [
        (10_000 * diagnosis.prior, 10_000),
        *((s.with_condition, s.with_condition + s.without_condition) for s in steps),
    ]
    for place, (ill, everyone) in enumerate(people):
        counts = f"{ill:,.1f} of {everyone:,.1f}".replace(".0 ", " ").removesuffix(".0")
        axes.text(1.02, place, counts, va="center", fontsize="small")
    results = [
        f"{'then ' if place else ''}{'positive' if s.positive else 'negative'}"
        for place, s in enumerate(steps)
    ]
    axes.set_yticks(places, ["untested", *results])
    axes.set(xlim=(0, 1), ylim=(len(steps) + 0.6, -0.6))
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.legend(frameon=False, ncols=2, fontsize="small", loc="upper left", bbox_to_anchor=(0, -0.1))
    axes.set_title("Of 10,000 people, those with these results", loc="left")


def _draw_priors(axes: Any, diagnosis: "Diagnosis") -> None:
    from rulebound.bayes import post_test

    test, results = (
        (diagnosis.sensitivity, diagnosis.specificity),
        [step.positive for step in diagnosis.steps],
    )
    marked = [each for each in (diagnosis.prior, diagnosis.break_even_prior) if each]
    priors = np.geomspace(max(min([1e-3, *marked]) / 3, 1e-300), 0.999, 200)
    axes.plot(
        priors,
        [post_test(prior, *test, results) for prior in priors],
        color=ORANGE,
        label="after these results",
    )
    if diagnosis.break_even_prior:
        if results != [True]:
            axes.plot(
                priors, [post_test(prior, *test) for prior in priors], color=GREY, label="after one positive"
            )
        label = f"break-even prior: {100 * diagnosis.break_even_prior:.3g}%"
        axes.axvline(diagnosis.break_even_prior, color=GREY, linestyle="--", linewidth=1, label=label)
    if diagnosis.prior:
        label = f"{100 * diagnosis.prior:.3g}% becomes {100 * diagnosis.probability:.3g}%"
        axes.plot(diagnosis.prior, diagnosis.probability, "o", color="black", label=label)
    axes.axhline(0.5, color=GREY, linestyle=":", linewidth=1)
    axes.set(xscale="log", xlabel="Prior", ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.legend(frameon=False, ncols=2, fontsize="small", loc="upper left", bbox_to_anchor=(0, -0.18))
    axes.set_title("The probability of the condition", loc="left")


def _saved(figure: "Figure", path: PathLike | None) -> "Figure":
    if path is not None:
        save_figure(figure, path)
    return figure
