"""Making the threads' stacks, and moving work between them."""

import numpy as np

from rulebound.base.arrays import Ints
from rulebound.search.exact import layout
from rulebound.search.exact.layout import LANES, Pairing, Rules, Stack, aligned
from rulebound.search.exact.memory import most_pairs

_MOST_PAIR_BLOCKS = 3_000_000  # keeps a node brief in a large pool


def new_stack(rules: Rules, pairing: Pairing, levels: int, ceiling: int) -> Stack:
    """An idle stack. Its levels take no memory until the search gets down to them."""
    blocks, channels = len(rules.prices), len(rules.channel_planes) - 1
    sides, links = pairing.n_sides, len(pairing.links)
    pairs = max(1, min(most_pairs(len(pairing.masses)), _MOST_PAIR_BLOCKS // blocks))
    state = aligned((1,), layout.STATE)
    state[0] = (-1, 0, 0, 0, ceiling, 0)
    return Stack(
        frames=aligned((levels,), layout.FRAME),
        rest=aligned((levels, rules.truth.shape[1]), np.uint64),
        totals=aligned((levels, channels), np.int64),
        counts=aligned((levels, blocks, channels, LANES), np.int64),
        active=aligned((levels, sides, blocks), np.uint64),
        children=aligned((levels, blocks * LANES), np.int64),
        room=aligned((levels, sides, blocks, LANES), np.int32),
        pairs=aligned((levels, pairs), layout.PAIR),
        state=state,
        best=np.zeros(levels, dtype=np.int64),
        leaf=aligned((channels,), np.int64),
        bounds=aligned((4, LANES), np.int64),
        left=pairing.masses.copy(),
        free=aligned((rules.pattern_words,), np.uint64),
        full=aligned((sides + 1, blocks), np.uint64),
        open=np.zeros_like(pairing.usable_links),
        wishes=np.zeros(links, dtype=np.int32),
        busy=np.empty(links, dtype=np.int32),
        rule_debts=np.zeros((sides, blocks, LANES), dtype=np.int32),
        pattern_debts=np.zeros(len(pairing.masses)),
    )


def depth_of(stack: Stack) -> int:
    return int(stack.state[0].depth)


def share_work(stacks: list[Stack]) -> None:
    """Give each idle stack every other child of the shallowest node that has any to spare."""
    for idle in [stack for stack in stacks if depth_of(stack) < 0]:
        offers = [
            (depth, frame.next - frame.end, index)
            for index, stack in enumerate(stacks)
            for depth, frame in enumerate(stack.frames[: depth_of(stack) + 1])
            if frame.end - frame.next > (depth == depth_of(stack))
        ]
        if offers:
            depth, _, index = min(offers)
            busy = stacks[index]
            copy_path(busy, idle, depth)
            waiting = busy.children[depth, busy.frames[depth].next : busy.frames[depth].end].copy()
            set_children(idle, depth, waiting[::2])
            set_children(busy, depth, waiting[1::2])


def copy_path(source: Stack, target: Stack, depth: int) -> None:
    """Put `target` at the node that `source` has at `depth`, with nothing to do above it."""
    for name in Stack._fields[: Stack._fields.index("state")]:
        getattr(target, name)[: depth + 1] = getattr(source, name)[: depth + 1]
    target.frames["next"][:depth] = target.frames["end"][:depth]
    target.state[0].depth = depth


def set_children(stack: Stack, depth: int, keys: Ints) -> None:
    stack.children[depth, : len(keys)] = keys
    stack.frames[depth].next, stack.frames[depth].end = 0, len(keys)
