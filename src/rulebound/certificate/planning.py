"""How many examples a guarantee takes: the limits of `binomial.py`, read backwards."""

import math
from collections.abc import Callable
from typing import Literal, get_args

from scipy import special

from rulebound.base.errors import RuleboundError, check_amount, check_count, check_share, suggest
from rulebound.certificate.binomial import upper_bound

Method = Literal["textbook", "exact", "agnostic", "agnostic_best"]

_MOST_ROWS = 10**13  # beyond this, floats cannot tell one count's limit from the next


def sample_size(ln_size: float, epsilon: float, delta: float, *, method: Method = "textbook") -> int:
    """The examples that suffice for a class of `exp(ln_size)` concepts, except with chance `delta`.

    - `"textbook"`: every concept that fits them errs by at most `epsilon`.
    - `"exact"`: the same promise, without rounding `1 - epsilon` up to `exp(-epsilon)`.
    - `"agnostic"`: no concept's true error is more than `epsilon` above its error on them.
    - `"agnostic_best"`: the concept that errs least on them is within `epsilon` of the class's best.
    """
    epsilon, delta = check_share("epsilon", epsilon), check_share("delta", delta)
    if method not in get_args(Method):
        raise RuleboundError(f"There is no method {method!r}. {suggest(method, get_args(Method))}")
    if ln_size == math.inf:
        raise RuleboundError(
            "The class is too large to count: ln_size is infinite, so no sample size follows."
        )
    nats = check_amount("ln_size", ln_size, zero=True) - math.log(delta)
    examples = {
        "textbook": nats / epsilon,
        "exact": nats / -math.log1p(-epsilon),
        "agnostic": nats / 2 / epsilon / epsilon,
        "agnostic_best": 2 * (nats + math.log(2)) / epsilon / epsilon,
    }[method]
    if examples == math.inf:
        raise RuleboundError("The sample size is too large to compute: it has over 300 digits.")
    return math.ceil(examples)


def rows_for_bound(bound: float, delta: float, errors: int = 0, bits: float = 0) -> int:
    """The fewest rows on which `errors` mistakes still certify an error of at most `bound`."""
    bound, errors = check_share("epsilon", bound), check_count("errors", errors)
    return first_passing(lambda rows: upper_bound(errors, rows, delta, bits) <= bound, errors + 1)


def cases_for_recall(recall: float, delta: float, misses: int = 0) -> int:
    """The fewest held-out cases that certify `recall`, if `misses` of them are missed."""
    return rows_for_bound(1 - check_share("recall", recall), delta, check_count("misses", misses))


def errors_allowed(rows: int, bound: float, delta: float, bits: float = 0) -> int | None:
    """The most mistakes in `rows` that still certify `bound`. None if even a perfect fit does not."""
    rows, bound = check_count("rows", rows), check_share("epsilon", bound)
    too_many = first_passing(
        lambda errors: errors >= rows or upper_bound(errors, rows, delta, bits) > bound, 0
    )
    return too_many - 1 if too_many else None


def rows_for_power(bound: float, delta: float, rate: float, power: float, bits: float = 0) -> tuple[int, int]:
    """Rows on which a list that truly errs at `rate` certifies `bound` with chance `power`, and the errors
    that they allow."""
    rate, power = check_share("rate", rate, closed=True), check_share("power", power)
    if rate >= bound:
        raise RuleboundError(f"No number of rows certifies {bound:g} for a list that errs at {rate:g}.")

    def likely_to_pass(errors: int) -> bool:
        rows = rows_for_bound(bound, delta, errors, bits)
        return bool(special.betaincc(errors + 1, rows - errors, rate) >= power)

    errors = first_passing(likely_to_pass, 0)
    return rows_for_bound(bound, delta, errors, bits), errors


def pilot_size(n_rows: int) -> int:
    """The rows that fix an Occam certificate's code, and so are not counted."""
    return min(round(2 * math.sqrt(n_rows)), n_rows // 10)


def first_passing(passes: Callable[[int], bool], start: int) -> int:
    """The least count from `start` that passes, for a test that goes on passing once it has."""
    low, high = start - 1, start
    while not passes(high):
        if high > _MOST_ROWS:
            raise RuleboundError(f"That would take more than {_MOST_ROWS:,} rows.")
        low, high = high, 2 * high + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if passes(middle) else (middle, high)
    return high
