"""The options of a fit, checked once. Names that depend on the table are matched later."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from rulebound.base.errors import RuleboundError, check_amount, check_count, check_share
from rulebound.base.holdout import Holdout

MAX_RULES = 200  # where `max_rules=None` stops the heuristic; a proof has no such cap
MAX_CONDITIONS = 12
_DIRECTIONS = {"up": 1, "increasing": 1, "+": 1, "1": 1, "down": -1, "decreasing": -1, "-": -1, "-1": -1}


@dataclass(frozen=True)
class Options:
    """docs/reference.md says what each one means."""

    objective: Literal["probability", "error"] = "probability"
    rule_penalty: float | None = None
    max_rules: int | None = 10
    max_conditions: int = 3
    min_rows: int = 1
    prove: bool = False
    time_limit: float | None = None
    max_memory: int = 1024
    holdout: Holdout | Literal["auto"] | None = "auto"
    delta: float = 0.05
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None
    weights: str | None = None
    positive: Any = None
    min_recall: float | None = None
    pinned: str | None = None
    ignore: tuple[str, ...] = ()
    directions: Mapping[str, int] | None = None
    falling: bool = False
    n_jobs: int | None = None
    random_state: int = 0

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """Check what a caller passed, and put each value in its one form."""
        options = cls(**{name: _check(name, value) for name, value in given.items()})
        options._refuse_contradictions()
        return options

    @property
    def threads(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        jobs = self.n_jobs or 1
        return jobs if jobs > 0 else max(1, cores + 1 + jobs)

    def as_json(self) -> dict[str, Any]:
        """The options that shape the result, in a form that `of` takes back."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "n_jobs"}
        if isinstance(self.holdout, Holdout):
            plain["holdout"] = f"last:{self.holdout.share}" if self.holdout.last else self.holdout.share
        if isinstance(self.class_weight, Mapping):
            plain["class_weight"] = {str(label): cost for label, cost in self.class_weight.items()}
        if not isinstance(self.positive, str | int | float | None):
            plain["positive"] = str(self.positive)
        if self.directions:
            plain["directions"] = {name: "up" if way > 0 else "down" for name, way in self.directions.items()}
        return plain | {"ignore": list(self.ignore)}

    def _refuse_contradictions(self) -> None:
        if self.rule_penalty is not None and self.objective != "error":
            raise RuleboundError("rule_penalty trades mistakes against rules, so it needs objective='error'.")
        if self.min_recall is not None:
            if self.holdout is None:
                raise RuleboundError("min_recall is tested on held-out rows, so holdout cannot be 0.")
            if self.class_weight is not None:
                raise RuleboundError("min_recall and class_weight both set the cut-off. Give one of them.")
            if self.prove:
                raise RuleboundError(
                    "min_recall picks among several lists, so prove has no one list to prove."
                )
            if self.rule_penalty is not None:
                raise RuleboundError(
                    "min_recall sets its own price on mistakes, so it cannot take rule_penalty."
                )
            if self.falling:
                raise RuleboundError(
                    "min_recall puts the rules that clear rows first, so that a blank clears nobody. "
                    "Risk then rises down the list, which contradicts falling."
                )
            if self.positive is None:
                raise RuleboundError("min_recall needs positive: the class whose cases must be found.")
        for name in self.directions or ():
            if name in self.ignore:
                raise RuleboundError(f"Column {name!r} is in both ignore and directions.")


def _check(name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None and (name in ("max_rules", "holdout") or getattr(Options, name) is None):
        return None
    match name:
        case "objective" if value not in ("probability", "error"):
            raise RuleboundError(f"objective must be 'probability' or 'error', not {value!r}.")
        case "rule_penalty" | "time_limit":
            return check_amount(name, value, zero=name == "rule_penalty")
        case "max_rules":
            return check_count(name, value)
        case "max_conditions" if check_count(name, value, least=1) > MAX_CONDITIONS:
            raise RuleboundError(f"max_conditions can be at most {MAX_CONDITIONS}, not {value}.")
        case "min_rows" | "max_memory":
            return check_count(name, value, least=1)
        case "prove" | "falling" if not isinstance(value, bool):
            raise RuleboundError(f"{name} must be True or False, not {value!r}.")
        case "holdout" if value != "auto":
            return None if value in (0, "0", "none") else Holdout.parse(value)
        case "delta" | "min_recall":
            return check_share(name, value)
        case "class_weight" if value != "balanced":
            return {label: _cost(label, cost) for label, cost in _pairs(name, value, "yes=9")}
        case "weights" | "pinned" if not isinstance(value, str):
            wanted = "the name of a column" if name == "weights" else "rules as text"
            raise RuleboundError(f"{name} must be {wanted}, not a {type(value).__name__}.")
        case "ignore":
            several = isinstance(value, Iterable) and not isinstance(value, str)
            return () if value is None else tuple(str(each) for each in (value if several else [value]))
        case "directions":
            return {str(column): _direction(column, way) for column, way in _pairs(name, value, "age=up")}
        case "n_jobs" if isinstance(value, bool) or not isinstance(value, int) or value == 0:
            raise RuleboundError(f"n_jobs must be a number of threads, or -1 for all cores, not {value!r}.")
        case "random_state":
            return _seed(value)
    return value


def _pairs(name: str, value: Any, example: str) -> list[tuple[Any, Any]]:
    """From a mapping, or from `key=value` texts. The key may hold `=` itself, as in `<=50K=2`."""
    if isinstance(value, Mapping):
        return [(key.item() if isinstance(key, np.generic) else key, each) for key, each in value.items()]
    texts = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(text, str) and "=" in text for text in texts):
        raise RuleboundError(f"{name} must be a mapping, or text such as {example!r}, not {value!r}.")
    return [(key, each) for key, _, each in (text.rpartition("=") for text in texts)]


def _cost(label: Any, cost: Any) -> float:
    try:
        number = float(cost)
    except (TypeError, ValueError):
        number = cost
    return check_amount(f"class_weight for {label!r}", number)


def _direction(column: Any, way: Any) -> int:
    if str(way) not in _DIRECTIONS:
        raise RuleboundError(f"directions for {column!r} must be 'up' or 'down', not {way!r}.")
    return _DIRECTIONS[str(way)]


def _seed(value: Any) -> int:
    if isinstance(value, np.random.RandomState):
        return int(value.randint(2**31))
    if value is None or isinstance(value, np.random.Generator):
        return int(np.random.default_rng(value).integers(2**31))
    return check_count("random_state", value)
