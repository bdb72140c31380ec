"""Simulated annealing over lists, in the array form of `scoring`."""

import math
from typing import NamedTuple

from rulebound.base.arrays import Floats, Ints, Words
from rulebound.search.kernels.bits import bare_inner, bare_kernel
from rulebound.search.kernels.draws import below, uniform
from rulebound.search.kernels.growing import Bins, Histogram, best_addition, tabulate_losses
from rulebound.search.kernels.scoring import Scoring, Trail, delete_rule, score

GROUP_START, GROUP_END, OPPOSITE = range(3)
NO_CHANGE = -1


class Moves(NamedTuple):
    """Where proposals come from. The conditions of a group lie together, thresholds in their order."""

    links: Ints  # [condition, field]
    urn: Ints  # conditions, each as many times as it deserves to be drawn
    max_rules: int
    grown_share: float  # of the proposals, those that are grown from the rows and not drawn blindly


class Chain(NamedTuple):
    current: Ints
    proposal: Ints
    draft: Ints
    best: Ints
    costs: Floats  # of the current list, and of the best
    generator: Words


@bare_inner
def _copy_list(source: Ints, target: Ints) -> int:
    """Returns the number of rules."""
    rule = 0
    while source[rule, 0] > 0:
        for slot in range(source.shape[1]):
            target[rule, slot] = source[rule, slot]
        rule += 1
    target[rule, 0] = 0
    return rule


@bare_inner
def _insert_rule(rules: Ints, n_rules: int, position: int, model: Ints, rule: int) -> None:
    """Put a copy of `model[rule]` at `position`."""
    for later in range(n_rules, position - 1, -1):
        for slot in range(rules.shape[1]):
            rules[later + 1, slot] = rules[later, slot]
    for slot in range(rules.shape[1]):
        rules[position, slot] = model[rule, slot]


@bare_inner
def _drop_condition(rules: Ints, rule: int, slot: int) -> None:
    rules[rule, slot] = rules[rule, rules[rule, 0]]
    rules[rule, 0] -= 1


@bare_inner
def _add_condition(links: Ints, rules: Ints, rule: int, condition: int, generator: Words) -> None:
    """It takes the place of one from its group, and in a full rule of any one."""
    size = rules[rule, 0]
    for slot in range(1, size + 1):
        if links[rules[rule, slot], GROUP_START] == links[condition, GROUP_START]:
            rules[rule, slot] = condition
            return
    if size + 1 < rules.shape[1]:
        rules[rule, 0], rules[rule, size + 1] = size + 1, condition
    else:
        rules[rule, 1 + below(generator, size)] = condition


@bare_inner
def _draw_condition(moves: Moves, rules: Ints, n_rules: int, generator: Words) -> int:
    """From the urn, or now and then one that the list already uses, either way round."""
    if n_rules == 0 or uniform(generator) < 0.75:
        return moves.urn[below(generator, len(moves.urn))]
    rule = below(generator, n_rules)
    condition = rules[rule, 1 + below(generator, rules[rule, 0])]
    return condition if uniform(generator) < 0.5 else moves.links[condition, OPPOSITE]


@bare_inner
def _edit_rule(moves: Moves, chain: Chain, n_rules: int, rule: int) -> None:
    """Shift, negate, replace, drop or add one condition of a rule of the proposal."""
    rules, links, generator = chain.proposal, moves.links, chain.generator
    slot = 1 + below(generator, rules[rule, 0])
    old, kind = rules[rule, slot], uniform(generator)
    if kind < 0.08 and rules[rule, 0] > 1:
        _drop_condition(rules, rule, slot)
        return
    start, span = links[old, GROUP_START], links[old, GROUP_END] - links[old, GROUP_START]
    if kind < 0.25 and span > 2:
        distance = 1 + below(generator, 2 if uniform(generator) < 0.5 else span - 1)
        new = start + (old - start + (distance if uniform(generator) < 0.5 else span - distance)) % span
    elif 0.25 <= kind < 0.29:
        new = links[old, OPPOSITE]
    else:
        new = _draw_condition(moves, chain.current, n_rules, generator)
    if kind < 0.65:
        _drop_condition(rules, rule, slot)
    _add_condition(links, rules, rule, new, generator)


@bare_inner
def _factor_out(moves: Moves, chain: Chain, n_rules: int, rule: int) -> None:
    """Send away first the rows that fail a condition of `rule`, so that later rules need not repeat it."""
    rules = chain.proposal
    shared = rules[rule, 1 + below(chain.generator, rules[rule, 0])]
    for later in range(rule, n_rules):
        for slot in range(1, rules[later, 0] + 1):
            if rules[later, slot] == shared and rules[later, 0] > 1:
                _drop_condition(rules, later, slot)
                break
    _insert_rule(rules, n_rules, rule, chain.current, rule)
    rules[rule, 0], rules[rule, 1] = 1, moves.links[shared, OPPOSITE]


@bare_inner
def _propose(moves: Moves, chain: Chain) -> int:
    """Write a changed copy of the current list to the proposal, and return the first rule that differs."""
    rules, generator = chain.proposal, chain.generator
    n_rules = _copy_list(chain.current, rules)
    kind = uniform(generator) if n_rules > 0 else 1.0
    rule = below(generator, n_rules)
    if kind < 0.55:
        _edit_rule(moves, chain, n_rules, rule)
        return rule
    if kind < 0.58:
        delete_rule(rules, rule)
        return rule
    position = below(generator, n_rules + 1)
    if kind < 0.68:  # move a rule, and perhaps edit it on the way
        position = below(generator, n_rules)
        delete_rule(rules, rule)
        _insert_rule(rules, n_rules - 1, position, chain.current, rule)
        if position == rule or uniform(generator) < 0.5:
            _edit_rule(moves, chain, n_rules, position)
        return position if position < rule else rule
    if kind < 0.70:
        position = rule
        _factor_out(moves, chain, n_rules, rule)
    elif kind < 0.84:  # a variant of a rule, most often right beside it
        if uniform(generator) < 0.7:
            position = rule + below(generator, 2)
        _insert_rule(rules, n_rules, position, chain.current, rule)
        _edit_rule(moves, chain, n_rules, position)
    else:
        _insert_rule(rules, n_rules, position, chain.current, rule)
        rules[position, 0] = 0
        for _ in range(1 + below(generator, 2)):
            condition = _draw_condition(moves, chain.current, n_rules, generator)
            _add_condition(moves.links, rules, position, condition, generator)
    if n_rules < moves.max_rules:
        return position
    rule = below(generator, n_rules + 1)  # a full list gives up a rule for the new one
    delete_rule(rules, rule)
    return NO_CHANGE if rule == position else position if position < rule else rule


@bare_inner
def _grow(
    scoring: Scoring, trail: Trail, moves: Moves, bins: Bins, histogram: Histogram, chain: Chain, noise: float
) -> int:
    """Write to the draft the current list with one rule regrown or added, and return that rule."""
    rules, generator = chain.draft, chain.generator
    n_rules = _copy_list(chain.current, rules)
    tabulate_losses(scoring, trail, n_rules, histogram.losses)
    kind = uniform(generator) if n_rules > 0 else 1.0
    barred = ~n_rules  # no group is negative. For a literal, Numba would compile `best_addition` twice.
    rule = below(generator, n_rules + (kind >= 0.5))
    later = rule + (kind < 0.5)
    if kind >= 0.5:
        model = rule - below(generator, 2) if rule > 0 else 0
        _insert_rule(rules, n_rules, rule, chain.current, model)
    if kind >= 0.7:
        rules[rule, 0] = 0
    for _ in range(1 + below(generator, rules[rule, 0]) if rules[rule, 0] > 0 else 0):
        if uniform(generator) < 0.8 or rules[rule, 0] + 1 == rules.shape[1]:
            slot = 1 + below(generator, rules[rule, 0])
            barred = bins.groups[rules[rule, slot]]
            _drop_condition(rules, rule, slot)
    if rules[rule, 0] == 0 and rules.shape[1] > 2:
        _add_condition(
            moves.links, rules, rule, _draw_condition(moves, chain.current, n_rules, generator), generator
        )
    previous = math.inf
    for _ in range(rules.shape[1] - 1 - rules[rule, 0]):
        size = rules[rule, 0]
        new = best_addition(
            scoring, trail, bins, histogram, rules, rule, chain.current, later, barred, noise, generator
        )
        if new < 0 or histogram.estimate[0] + scoring.rule_costs[size + 1] >= previous:
            break
        _add_condition(moves.links, rules, rule, new, generator)
        previous = histogram.estimate[0] - scoring.condition_costs[new] + scoring.rule_costs[size + 1]
        barred = ~n_rules
    return rule if rules[rule, 0] > 0 else NO_CHANGE


@bare_inner
def _evict(scoring: Scoring, trail: Trail, chain: Chain, new: int, ceiling: float) -> int:
    """Propose the draft without the old rule that it misses least. Returns as `_propose` does."""
    evicted = new
    for rule in range(_copy_list(chain.draft, chain.proposal)):
        if rule != new:
            delete_rule(chain.proposal, rule)
            cost = score(scoring, trail, chain.proposal, rule if rule < new else new, ceiling, new < 0)
            if cost < math.inf:
                evicted, ceiling = rule, cost
            _copy_list(chain.draft, chain.proposal)
    if evicted == new:
        return NO_CHANGE
    delete_rule(chain.proposal, evicted)
    return evicted if evicted < new else new


@bare_kernel
def anneal(
    scoring: Scoring,
    trail: Trail,
    moves: Moves,
    bins: Bins,
    histogram: Histogram,
    chain: Chain,
    temperature: float,
    n_moves: int,
) -> None:
    """Try `n_moves` changes to the chain's current list, whose trail is `trail`."""
    costs, proposal = chain.costs, chain.proposal
    for _ in range(n_moves):
        # Drawing the tolerance beforehand lets `score` give up early.
        ceiling = costs[0] - temperature * math.log(1 - uniform(chain.generator))
        if uniform(chain.generator) >= moves.grown_share:
            first = _propose(moves, chain)
        else:
            first = _grow(scoring, trail, moves, bins, histogram, chain, 3 * temperature)
            if first != NO_CHANGE and _copy_list(chain.draft, proposal) > moves.max_rules:
                first = _evict(scoring, trail, chain, first, ceiling)
        # `keep` is computed, since a literal would have Numba compile `score` once for each value.
        if first != NO_CHANGE and score(scoring, trail, proposal, first, ceiling, first < 0) < math.inf:
            _copy_list(proposal, chain.current)
            costs[0] = score(scoring, trail, chain.current, first, math.inf, first >= 0)
            if costs[0] < costs[1]:
                costs[1] = costs[0]
                _copy_list(chain.current, chain.best)
