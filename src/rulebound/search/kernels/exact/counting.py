"""Counting the undecided rows under every rule, 64 rules at a time."""

import numpy as np

from rulebound.search.exact.layout import LANES, Rules, Stack, Terms
from rulebound.search.kernels.bits import bare_inner
from rulebound.search.kernels.exact.lanes import below, filled, load, lowest_bit, popcounts, store


@bare_inner
def count_rules(terms: Terms, rules: Rules, stack: Stack, depth: int, budget: int) -> None:
    """Fill in `counts`, and take from `active` the rules that are of no use here or further down."""
    counts, active, rest, planes = stack.counts, stack.active, stack.rest, rules.planes
    frame, parent, classes = stack.frames[depth], depth - (depth > 0), terms.classes
    blocks, words = 0, 0
    for block in range(stack.frames[parent].blocks):
        prices = load(rules.prices, (block,))
        usable = np.uint64(0)
        for side in range(active.shape[1]):
            usable |= active[parent, side, block]
        usable &= below(prices, budget)
        if usable:
            size = filled(0)
            for channel in range(classes + 2):
                total = filled(0)
                for plane in range(rules.channel_planes[channel], rules.channel_planes[channel + 1]):
                    bits = filled(0)
                    for word in range(planes[plane, 0], planes[plane, 1]):
                        undecided = rest[depth, rules.pattern_words + word]
                        if undecided:
                            bits = bits + popcounts(load(rules.members, (block, word)) & undecided)
                            words += 1
                    total = total + bits * planes[plane, 2]
                store(counts, (depth, block, channel), total)
                if channel < classes:
                    size = size + total
            if terms.min_size > 1:
                size = load(counts, (depth, block, classes + 1))
            store(counts, (depth, block, classes + 1), size)
            usable &= ~below(size, terms.min_size) & below(size, stack.totals[depth, classes + 1])
            words += len(planes) + 4
        for side in range(active.shape[1]):
            kept = usable & active[parent, side, block]
            if kept and terms.margins:
                kept &= below(prices, load(counts, (depth, block, side)))
            active[depth, side, block] = kept
            if kept:
                blocks = block + 1
    frame.blocks = blocks
    stack.state[0].work += 7 * words


@bare_inner
def find_free_rule(terms: Terms, stack: Stack, depth: int) -> int:
    """The largest active rule that makes no avoidable mistake, or -1."""
    counts, classes = stack.counts, terms.classes
    chosen, largest = -1, 0
    for block in range(stack.frames[depth].blocks):
        for side in range(classes):
            candidates = stack.active[depth, side, block]
            while candidates:
                lane = lowest_bit(candidates)
                candidates &= candidates - np.uint64(1)
                right = counts[depth, block, side, lane]
                wrong = counts[depth, block, classes + 1, lane] - right
                if wrong == counts[depth, block, classes, lane] and right > largest:
                    chosen, largest = block * LANES + lane, right
    stack.state[0].work += 2 * LANES * stack.frames[depth].blocks
    return chosen
