"""Seeded tables whose true rule is known."""

import numpy as np
import pandas as pd


def patients(n_rows, seed=0, flip=0.05):
    """The outcome is 'yes' if age > 60 and the patient smokes, or if the ward is 'icu'. Some are flipped."""
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": generator.integers(20, 91, n_rows),
            "smoker": generator.random(n_rows) < 0.5,
            "ward": generator.choice(["icu", "day", "night", "home"], n_rows, p=[0.15, 0.35, 0.3, 0.2]),
            "noise": generator.normal(size=n_rows).round(3),
        }
    )
    ill = ((table["age"] > 60) & table["smoker"]) | (table["ward"] == "icu")
    return table.assign(outcome=np.where(ill ^ (generator.random(n_rows) < flip), "yes", "no"))


def graded(n_rows, seed=0, slope=2.0, offset=-1.0):
    """The risk rises smoothly with `a`, falls with `b`, and has nothing to do with `c`."""
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(generator.normal(size=(n_rows, 3)).round(2), columns=["a", "b", "c"])
    risk = 1 / (1 + np.exp(-(slope * table["a"] - table["b"] + offset)))
    return table.assign(y=np.where(generator.random(n_rows) < risk, "yes", "no"))
