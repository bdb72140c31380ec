"""The depth-first search, which can pause between any two nodes."""

from rulebound.base.arrays import Ints
from rulebound.search.exact.layout import (
    FAR,
    FINISHED,
    LIMIT,
    PAIRS_ONLY,
    PAUSE,
    PAUSED,
    RULE_BITS,
    SWEEPS,
    TOO_DEEP,
    Memo,
    Pairing,
    Rules,
    Stack,
    Terms,
)
from rulebound.search.kernels.bits import bare_inner, bare_kernel
from rulebound.search.kernels.exact.children import append_rule, list_children
from rulebound.search.kernels.exact.counting import count_rules, find_free_rule
from rulebound.search.kernels.exact.dominance import is_better_earlier, is_better_with_another, is_remembered
from rulebound.search.kernels.exact.pairs import overloads, pack_pairs
from rulebound.search.kernels.exact.passing import by_address

_RULES_WORTH_BALANCING = 5  # with fewer to go, a subtree is too small to repay it


@bare_inner
def _remove_rows(rules: Rules, stack: Stack, depth: int, rule: int) -> None:
    before, after = stack.rest[depth], stack.rest[depth + 1]
    for word in range(len(after)):
        taken = before[word]
        for position in range(rules.conditions.shape[1]):
            taken &= rules.truth[rules.conditions[rule, position], word]
        after[word] = before[word] ^ taken


@bare_kernel
def descend(
    terms: Terms, rules: Rules, pairing: Pairing, stack: Stack, memo: Memo, shared: Ints, until: int
) -> int:
    """Search on until the stack is empty, its work reaches `until`, or another thread pauses.

    A frame whose `end` is negative has not been expanded yet.
    """
    terms, rules, pairing = by_address(terms), by_address(rules), by_address(pairing)
    stack, memo = by_address(stack), by_address(memo)
    state, frames = stack.state[0], stack.frames
    while state.depth >= 0:
        depth = state.depth
        frame = frames[depth]
        if frame.end < 0:
            if depth + 1 == len(frames):
                return TOO_DEEP
            state.nodes += 1
            frame.next, frame.end, frame.pairs, frame.paired = 0, 0, 0, 0
            budget = shared[LIMIT] - frame.cost - stack.totals[depth, terms.classes]
            count_rules(terms, rules, stack, depth, budget)
            if (
                terms.margins
                and terms.min_size == 1
                and not terms.free_rules
                and is_better_with_another(terms, rules, stack, depth)
            ):
                continue
            rules_left = terms.max_rules - depth
            if terms.min_price > 0 and (budget - 1) // terms.min_price < rules_left:
                rules_left = (budget - 1) // terms.min_price
            enough, overload, frame.overload = ((budget - 1) >> pairing.grain_bits) + 1, 0, 0
            if frame.blocks > 0 and rules_left > 1:  # with one to go, trying them all is quicker than pairing
                wanted = enough + rules_left * pairing.surplus
                balances = depth == 0 or (rules_left >= _RULES_WORTH_BALANCING and state.credit > 0)
                pack_pairs(rules, pairing, stack, depth, wanted, shared[FAR], shared[SWEEPS] * balances)
                overload, frame.overload = overloads(pairing, stack, depth, rules_left)
            if frame.paired - overload < enough and not shared[PAIRS_ONLY]:
                only = find_free_rule(terms, stack, depth) if terms.free_rules else -1
                list_children(terms, rules, pairing, stack, shared, depth, rules_left <= 1, only)
        elif frame.next == frame.end:
            state.depth -= 1
        elif state.work >= until or shared[PAUSE]:
            shared[PAUSE] = 1
            return PAUSED
        else:
            key = stack.children[depth, frame.next]
            frame.next += 1
            rule = key & ((1 << RULE_BITS) - 1)
            if key - rule >= shared[LIMIT]:
                continue
            append_rule(terms, rules, stack, depth, rule)
            state.work += 30 + 20 * depth
            if not (terms.ordered or terms.free_rules) and is_better_earlier(terms, rules, stack, depth):
                continue
            _remove_rows(rules, stack, depth, rule)
            state.work += 200 + 3 * stack.rest.shape[1]
            budget = shared[LIMIT] - frames[depth + 1].cost - stack.totals[depth + 1, terms.classes]
            if not is_remembered(terms, rules, stack, memo, depth + 1, budget):
                frames[depth + 1].end = -1
                state.depth += 1
    shared[PAUSE] = 1
    return FINISHED
