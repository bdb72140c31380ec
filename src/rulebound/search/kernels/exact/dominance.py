"""Recognising a prefix that another one beats, whatever follows.

Lists are ranked by cost, then by length, then by their rules' numbers. A prefix is dropped only for one
that ranks strictly higher, so the top list is never lost, in whatever order the threads get to them.
"""

import numpy as np

from rulebound.search.exact.layout import UNLIMITED, Memo, Rules, Stack, Terms
from rulebound.search.kernels.bits import bare_inner
from rulebound.search.kernels.exact.lanes import exchange
from rulebound.search.kernels.exact.leaves import misfit

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@bare_inner
def is_better_earlier(terms: Terms, rules: Rules, stack: Stack, depth: int) -> bool:
    """Whether the rule chosen at `depth` does better further up, where it may make others needless."""
    frames, counts, leaf, classes = stack.frames, stack.counts, stack.leaf, terms.classes
    rule = frames[depth].rule
    block, lane = rule >> 6, rule & 63
    passed, shorter = 0, False  # what the rules that it has passed cost without its rows
    for place in range(depth - 1, -1, -1):
        other = frames[place].rule
        weight = 0
        for channel in range(classes + 2):
            shared = counts[place, block, channel, lane] - counts[place + 1, block, channel, lane]
            leaf[channel] = counts[place, other >> 6, channel, other & 63] - shared
            weight += leaf[channel] if channel < classes else 0
        kept, size = rules.prices[other >> 6, other & 63] + misfit(terms, leaf), leaf[classes + 1]
        if size == 0 or (terms.margins and (weight <= kept or size < terms.min_size)):
            passed, shorter = passed + weight, True
        elif size < terms.min_size:
            return False
        else:
            passed += kept
        for channel in range(classes):
            leaf[channel] = counts[place, block, channel, lane]
        moved = frames[place].cost + rules.prices[block, lane] + misfit(terms, leaf) + passed
        if moved < frames[depth + 1].cost + (shorter or rule < other):
            return True
    return False


@bare_inner
def is_remembered(terms: Terms, rules: Rules, stack: Stack, memo: Memo, depth: int, budget: int) -> bool:
    """Whether the memo has a better prefix that leaves the same rows. If not, this one is stored."""
    frame, rest = stack.frames[depth], stack.rest
    mixed = np.uint64(0)
    for word in range(rules.pattern_words):
        mixed = (mixed ^ rest[depth, word]) * _MIXER
        mixed ^= mixed >> np.uint64(32)
    tag = np.int64((mixed * _MIXER) >> np.uint64(32))
    slot = tag & (len(memo.locks) - 1)
    if exchange(memo.locks, (slot,), 1):
        return False
    known, prefix = memo.entries[slot], memo.prefixes[slot]
    lead = known.cost - frame.cost if known.cost != frame.cost else known.length - depth
    beaten = known.tag == tag and known.length > 0
    if beaten:
        for place in range(depth):
            if lead == 0:
                lead = prefix[place] - stack.frames[place].rule
        affordable = (terms.max_rules - known.length + 1) * float(terms.min_price) > budget
        fits = known.length <= depth or affordable or terms.max_rules == UNLIMITED
        beaten = lead < 0 and fits and known.lowest <= frame.lowest and known.highest >= frame.highest
    # The hash is never trusted: the stored prefix must leave exactly these rows.
    for word in range(rules.pattern_words if beaten else 0):
        undecided = rest[0, word]
        for place in range(known.length):
            taken = undecided
            for position in range(rules.conditions.shape[1]):
                taken &= rules.truth[rules.conditions[prefix[place], position], word]
            undecided ^= taken
        beaten &= undecided == rest[depth, word]
    if not beaten and depth <= len(prefix):
        known.cost, known.lowest, known.highest = frame.cost, frame.lowest, frame.highest
        known.tag, known.length = tag, depth
        for place in range(depth):
            prefix[place] = stack.frames[place].rule
    exchange(memo.locks, (slot,), 0)
    return beaten
