"""Running the kernel on one thread or several, in slices, between which work is shared and the memo grows."""

import math
from collections.abc import Callable

import numpy as np

from rulebound.base.arrays import Ints, Words
from rulebound.base.control import Control
from rulebound.search.exact import layout
from rulebound.search.exact.layout import LANES, LIMIT, PAUSE, Memo, Pairing, Rules, Stack, Terms, aligned
from rulebound.search.exact.memory import Shares
from rulebound.search.exact.meter import SLICE, Meter
from rulebound.search.kernels.exact.descent import descend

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
        self._shared = np.zeros(2, dtype=np.int64)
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

    def begin(self, limit: int) -> int:
        """Start a pass by expanding the root. Returns a bound on every list, up to the limit."""
        for stack in self._stacks:
            stack.state["depth"] = -1
        stack = self._stacks[0]
        stack.rest[0], stack.totals[0] = self._root
        stack.frames[0] = (0, -math.inf, math.inf, 0, 0, -1, len(self._rules.prices), 0, 0)
        stack.active[0] = ~np.uint64(0)
        stack.room[0] = self._rules.prices >> self._pairing.grain_bits
        stack.state["depth"] = 0
        self._shared[LIMIT] = limit
        self._run_slice(0)
        keys = stack.children[0, : stack.frames[0].end] >> layout.RULE_BITS << layout.RULE_BITS
        return min(int(keys.min(initial=limit)), self.best()[0]) - self._terms.slop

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
        sides = 1 if self._terms.ticks_per_nat else self._terms.classes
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
            room=aligned((levels, sides, blocks, LANES), np.int16),
            pairs=aligned((levels, most_pairs), layout.PAIR),
            state=state,
            best=np.zeros(levels, dtype=np.int64),
            leaf=aligned((channels,), np.int64),
            tails=aligned((2, LANES), np.int64),
            left=self._pairing.masses.copy(),
            free=aligned((self._rules.pattern_words,), np.uint64),
            full=aligned((sides, blocks), np.uint64),
        )


def _hand_over(busy: Stack, idle: Stack, depth: int) -> None:
    for source, target in zip(busy[: Stack._fields.index("state")], idle, strict=False):
        target[: depth + 1] = source[: depth + 1]
    idle.frames["next"][:depth] = idle.frames["end"][:depth]
    idle.state["depth"] = depth
    waiting = busy.children[depth, busy.frames[depth].next : busy.frames[depth].end].copy()
    for stack, own in ((idle, waiting[::2]), (busy, waiting[1::2])):
        stack.children[depth, : len(own)] = own
        stack.frames[depth].next, stack.frames[depth].end = 0, len(own)
