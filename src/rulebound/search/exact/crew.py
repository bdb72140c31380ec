"""Running the kernel on one thread or several, in slices, between which work is shared and the memo grows."""

import math
from collections.abc import Callable

import numpy as np

from rulebound.base.arrays import Ints, Words
from rulebound.base.control import Control
from rulebound.search.exact import layout
from rulebound.search.exact.layout import (
    FAR,
    LANES,
    LIMIT,
    PAUSE,
    SWEEPS,
    Memo,
    Pairing,
    Rules,
    Stack,
    Terms,
    aligned,
)
from rulebound.search.exact.memory import Shares
from rulebound.search.exact.meter import SLICE, Meter
from rulebound.search.kernels.exact.descent import descend

ROOT_SWEEPS, NODE_SWEEPS, F0, F1, F2 = 30, 5, 1, 2, 0.6
_FIRST_SLOTS = 1 << 12
_SOLO_WORK = 3_000_000  # a pass that is shorter is not worth sharing
_MOST_PAIR_BLOCKS = 5_000_000  # keeps a node brief in a large pool


class TooDeepError(Exception):
    """A stack is as deep as the memory allows, and the search needs more."""


class Crew:
    """Searches for lists under a limit. The memo and the best list carry over from pass to pass."""

    def __init__(
        self,
        terms: Terms,
        rules: Rules,
        pairing: Pairing,
        root: tuple[Words, Ints],
        ceiling: int,
        shares: Shares,
        control: Control,
        meter: Meter,
    ) -> None:
        """`root` is all rows, as a set and as each channel's total. Only lists under `ceiling` are kept."""
        self._terms, self._rules, self._pairing, self._root = terms, rules, pairing, root
        self._ceiling, self._shares, self._control, self._meter = ceiling, shares, control, meter
        self._shared = np.zeros(4, dtype=np.int64)
        self._stacks = [self._new_stack()]
        self._memo = self._new_memo(min(_FIRST_SLOTS, shares.memo_slots))

    @property
    def work(self) -> int:
        return sum(int(stack.state["work"][0]) for stack in self._stacks)

    @property
    def nodes(self) -> int:
        return sum(int(stack.state["nodes"][0]) for stack in self._stacks)

    def best(self) -> tuple[int, list[int]]:
        """The top list's cost and rules, or the ceiling and no rules."""
        states = [(stack.state[0], stack.best) for stack in self._stacks]
        cost, _, rules = min(
            (int(s.best_cost), s.best_length, best[: s.best_length].tolist()) for s, best in states
        )
        return cost, rules

    def expand_root(self) -> int:
        """Returns a bound on every list, up to the ceiling. All passes share this one expansion."""
        stack, pairing, blocks = self._stacks[0], self._pairing, len(self._rules.prices)
        stack.rest[0], stack.totals[0] = self._root
        stack.frames[0] = (0, -math.inf, math.inf, 0, 0, -1, blocks, 0, 0)
        stack.active[0] = ~np.uint64(0)
        stack.state["depth"] = 0
        sweep = len(pairing.links) * (25 + 8 * blocks) // 3 + 1
        sweeps = (
            min(ROOT_SWEEPS, int(min(2 * SLICE, self._meter.left / 3)) // sweep)
            if pairing.typical_price
            else 0
        )
        self._shared[:] = self._ceiling, 0, pairing.typical_price * F0, sweeps
        self._run_slice(0)
        self._shared[SWEEPS] = min(NODE_SWEEPS, sweeps)
        self._firsts = stack.children[0, : stack.frames[0].end].copy()
        bounds = self._firsts >> layout.RULE_BITS << layout.RULE_BITS
        self._root_bound = min(int(bounds.min(initial=self._ceiling)), self.best()[0]) - self._terms.slop
        return self._root_bound

    def begin(self, limit: int) -> None:
        """Start a pass, abandoning any other."""
        for stack in self._stacks:
            stack.state["depth"] = -1
        _set_children(self._stacks[0], 0, self._firsts)
        self._stacks[0].state["depth"] = 0
        gap, price = (limit - self._root_bound) >> self._pairing.grain_bits, self._pairing.typical_price
        self._shared[LIMIT], self._shared[FAR] = limit, max(F1 * price, F2 * gap)

    def finish(self, most_work: float, on_slice: Callable[[], None]) -> bool:
        """Go on with the pass. Returns whether it ended within `most_work`."""
        started = self.work
        while any(stack.state["depth"][0] >= 0 for stack in self._stacks):
            spent = self.work - started
            if spent >= most_work:
                return False
            if spent >= _SOLO_WORK:
                self._share_work()
            self._grow_memo()
            self._run_slice(min(most_work - spent, max(_SOLO_WORK, min(spent, 2 * SLICE))))
            on_slice()
        return True

    def _run_slice(self, work: float) -> None:
        self._meter.spend(1)
        work, before = int(min(work, self._meter.left + 1)), self.work
        self._shared[PAUSE] = 0

        def run(stack: Stack) -> int:
            until = int(stack.state["work"][0]) + work
            return descend(self._terms, self._rules, self._pairing, stack, self._memo, self._shared, until)

        busy = [stack for stack in self._stacks if stack.state["depth"][0] >= 0]
        outcomes = self._control.map(run, busy) if len(busy) > 1 else [run(busy[0])]
        self._meter.left -= self.work - before + 100_000
        if layout.TOO_DEEP in outcomes:
            raise TooDeepError

    def _share_work(self) -> None:
        """Give each idle thread every other child of the shallowest node that has any to spare."""
        self._stacks += [self._new_stack() for _ in range(self._shares.threads - len(self._stacks))]
        for idle in self._stacks:
            if idle.state["depth"][0] >= 0:
                continue
            offers = [
                (depth, frame.next - frame.end, index)
                for index, stack in enumerate(self._stacks)
                for depth, frame in enumerate(stack.frames[: stack.state["depth"][0] + 1])
                if frame.end - frame.next > (depth == stack.state["depth"][0])
            ]
            if offers:
                depth, _, index = min(offers)
                _hand_over(self._stacks[index], idle, depth)

    def _grow_memo(self) -> None:
        old, size = self._memo, len(self._memo.locks)
        if size == self._shares.memo_slots or 2 * self.nodes < size:
            return
        new = self._new_memo(min(4 * size, self._shares.memo_slots))
        for piece in self._meter.slices(size, 100):
            used = piece.start + np.flatnonzero(old.entries["length"][piece])
            slots = old.entries["tag"][used] & np.uint32(len(new.locks) - 1)
            new.entries[slots], new.prefixes[slots] = old.entries[used], old.prefixes[used]
        self._memo = new

    def _new_memo(self, slots: int) -> Memo:
        prefixes = np.empty((slots, self._shares.prefix_length), dtype=np.int32)
        return Memo(np.zeros(slots, dtype=np.uint8), np.zeros(slots, dtype=layout.ENTRY), prefixes)

    def _new_stack(self) -> Stack:
        levels, blocks, channels = self._shares.levels, len(self._rules.prices), self._terms.classes + 2
        sides, links = self._pairing.n_sides, len(self._pairing.links)
        most_pairs = max(1, min(2 * len(self._pairing.masses), _MOST_PAIR_BLOCKS // blocks))
        state = aligned((1,), layout.STATE)
        state[0] = (-1, 0, 0, self._ceiling, 0)
        return Stack(
            frames=aligned((levels,), layout.FRAME),
            rest=aligned((levels, len(self._root[0])), np.uint64),
            totals=aligned((levels, channels), np.int64),
            counts=aligned((levels, blocks, channels, LANES), np.int64),
            active=aligned((levels, sides, blocks), np.uint64),
            children=aligned((levels, blocks * LANES), np.int64),
            room=aligned((levels, sides, blocks, LANES), np.int32),
            pairs=aligned((levels, most_pairs), layout.PAIR),
            state=state,
            best=np.zeros(levels, dtype=np.int64),
            leaf=aligned((channels,), np.int64),
            tails=aligned((2, LANES), np.int64),
            left=self._pairing.masses.copy(),
            free=aligned((self._rules.pattern_words,), np.uint64),
            full=aligned((sides + 1, blocks), np.uint64),
            open=np.zeros(links // LANES + 1, dtype=np.uint64),
            wishes=np.zeros(links, dtype=np.int32),
            busy=np.empty(links, dtype=np.int32),
            rule_debts=np.zeros((sides, blocks, LANES), dtype=np.int32),
            pattern_debts=np.zeros(len(self._pairing.masses)),
        )


def _hand_over(busy: Stack, idle: Stack, depth: int) -> None:
    for source, target in zip(busy[: Stack._fields.index("state")], idle, strict=False):
        target[: depth + 1] = source[: depth + 1]
    idle.frames["next"][:depth] = idle.frames["end"][:depth]
    idle.state["depth"] = depth
    waiting = busy.children[depth, busy.frames[depth].next : busy.frames[depth].end].copy()
    _set_children(idle, depth, waiting[::2])
    _set_children(busy, depth, waiting[1::2])


def _set_children(stack: Stack, depth: int, keys: Ints) -> None:
    stack.children[depth, : len(keys)] = keys
    stack.frames[depth].next, stack.frames[depth].end = 0, len(keys)
