"""Running the kernel on one thread or several, in slices, between which work is shared and the memo grows."""

import math
from dataclasses import dataclass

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
from rulebound.search.exact.memory import Shares, TooDeepError, most_pairs
from rulebound.search.exact.meter import SLICE, Meter
from rulebound.search.kernels.exact.descent import descend

_FIRST_SLOTS = 1 << 12
_CALL_WORK = 100_000
_SOLO_WORK = 2_000_000  # a pass that is shorter is not worth sharing
_MOST_PAIR_BLOCKS = 3_000_000  # keeps a node brief in a large pool
_ROOT_SWEEPS, _NODE_SWEEPS = 30, 5
_FAR_SHARE = 0.45  # a node's pairs are balanced while it has this share of the root's gap left to close
_SURPLUS_SHARES = (0, 1 / 16, 1 / 8, 1 / 4, 1 / 2)  # of the budget for each rule


@dataclass
class Pass:
    """A depth-first search of the lists that cost less than `limit`, with a stack for each thread."""

    limit: int
    stacks: list[Stack]
    work: int = 0

    @property
    def busy(self) -> list[Stack]:
        return [stack for stack in self.stacks if _depth(stack) >= 0]


class Crew:
    """Runs passes. They share the memo, the best list and the expansion of the root."""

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
        self.terms, self._rules, self._pairing, self._root = terms, rules, pairing, root
        self._ceiling, self._shares, self._control, self._meter = ceiling, shares, control, meter
        self._shared = np.zeros(5, dtype=np.int64)
        self._stacks: list[Stack] = []
        self._memo = self._new_memo(min(_FIRST_SLOTS, shares.memo_slots))
        self._firsts = np.empty(0, dtype=np.int64)
        self.root_bound = 0
        self.work = 0

    @property
    def nodes(self) -> int:
        return sum(int(stack.state[0].nodes) for stack in self._stacks)

    @property
    def goal(self) -> int:
        """Lists that tie with the start are not wanted. Those that tie with a better list are."""
        return min(self._ceiling, self.best()[0] + self.terms.slop)

    def best(self) -> tuple[int, list[int]]:
        """The top list's cost and rules, or the ceiling and no rules."""
        states = [(stack.state[0], stack.best) for stack in self._stacks]
        found = [(int(own.best_cost), best[: own.best_length].tolist()) for own, best in states]
        return min(found, key=lambda each: (each[0], len(each[1]), each[1]), default=(self._ceiling, []))

    def expand_root(self) -> Pass:
        """Start the pass that is the proof."""
        stack = self._new_stack()
        self._choose_surplus(stack)
        price, blocks = self._pairing.typical_price, len(self._rules.prices)
        sweep = len(self._pairing.links) * (25 + 8 * blocks) // 2 + 1
        sweeps = min(_ROOT_SWEEPS, int(min(2 * SLICE, self._meter.left / 3)) // sweep)
        self._shared[:] = self._ceiling, 0, price, sweeps if price and sweeps > 2 else 0, 0
        self._run_root(stack)
        self._shared[SWEEPS] = min(_NODE_SWEEPS, self._shared[SWEEPS])
        self._firsts = stack.children[0, : stack.frames[0].end].copy()
        bounds = self._firsts >> layout.RULE_BITS << layout.RULE_BITS
        self.root_bound = min(int(bounds.min(initial=self._ceiling)), self.best()[0]) - self.terms.slop
        return Pass(self._ceiling, [stack])

    def _run_root(self, stack: Stack) -> None:
        stack.rest[0], stack.totals[0] = self._root
        stack.frames[0] = (0, -math.inf, math.inf, 0, 0, -1, len(self._rules.prices), 0, 0, 0)
        stack.active[0] = ~np.uint64(0)
        stack.state[0].depth = 0
        self._run([stack], 0)

    def _choose_surplus(self, stack: Stack) -> None:
        """Under a cap on rules, double the surplus while the root's pairs gain more than it costs."""
        plain, cap, budget = self._pairing, self.terms.max_rules, self._ceiling - int(self._root[1][-2])
        if cap == 1 or cap == layout.UNLIMITED or cap * self.terms.min_price > budget / 2:
            return
        self._shared[:] = self._ceiling, 0, 0, 0, 1
        capacities, best = plain.capacities.copy(), (-math.inf, 0)

        def set_surplus(surplus: int) -> None:
            np.add(capacities, surplus, out=plain.capacities)
            self._pairing = plain._replace(surplus=surplus, typical_price=plain.typical_price + surplus)

        for share in _SURPLUS_SHARES:
            set_surplus(int(share * (budget >> plain.grain_bits) / cap))
            self._run_root(stack)
            # Further down there are fewer rows to pair, and the looser the cap, the less it has tightened.
            bound = stack.frames[0].paired - (0.6 + 0.1 * cap) * cap * self._pairing.surplus
            if bound < best[0]:
                break
            best = (bound, self._pairing.surplus)
        set_surplus(best[1])

    def start(self, limit: int, finished: Pass | None) -> Pass:
        """Start another pass, on the stacks of one that has finished."""
        stacks = [self._new_stack()] if finished is None else finished.stacks
        _copy_path(self._stacks[0], stacks[0], 0)
        _set_children(stacks[0], 0, self._firsts)
        return Pass(limit, stacks)

    def advance(self, current: Pass) -> int:
        """Go on with a pass for a slice, which is short while the pass is young. Returns the work done."""
        if current.work >= _SOLO_WORK:
            current.stacks += [self._new_stack() for _ in range(self._shares.threads - len(current.stacks))]
            _share_work(current.stacks)
        self._grow_memo()
        limit = min(current.limit, self.goal)
        gap, price = (limit - self.root_bound) >> self._pairing.grain_bits, self._pairing.typical_price
        self._shared[LIMIT], self._shared[FAR] = limit, max(2 * price, _FAR_SHARE * gap)
        work = self._run(current.busy, min(max(_SOLO_WORK, current.work // 4), 2 * SLICE))
        current.work += work
        return work

    def _run(self, stacks: list[Stack], most_work: int) -> int:
        """Run until one stack has done that much work or has none left. Returns the work of all."""
        self._meter.spend(0)
        most_work = int(min(most_work, self._meter.left))
        self._shared[PAUSE] = 0

        def run(stack: Stack) -> int:
            stack.state[0].work = 0
            return descend(self.terms, self._rules, self._pairing, stack, self._memo, self._shared, most_work)

        outcomes = self._control.map(run, stacks) if len(stacks) > 1 else [run(stacks[0])]
        work = _CALL_WORK + sum(int(stack.state[0].work) for stack in stacks)
        self._meter.left -= work
        self.work += work
        if layout.TOO_DEEP in outcomes:
            raise TooDeepError
        return work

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
        levels, blocks, channels = self._shares.levels, len(self._rules.prices), self.terms.classes + 2
        sides, links = self._pairing.n_sides, len(self._pairing.links)
        pairs = max(1, min(most_pairs(len(self._pairing.masses)), _MOST_PAIR_BLOCKS // blocks))
        state = aligned((1,), layout.STATE)
        state[0] = (-1, 0, 0, self._ceiling, 0)
        stack = Stack(
            frames=aligned((levels,), layout.FRAME),
            rest=aligned((levels, len(self._root[0])), np.uint64),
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
            left=self._pairing.masses.copy(),
            free=aligned((self._rules.pattern_words,), np.uint64),
            full=aligned((sides + 1, blocks), np.uint64),
            open=np.zeros_like(self._pairing.usable_links),
            wishes=np.zeros(links, dtype=np.int32),
            busy=np.empty(links, dtype=np.int32),
            rule_debts=np.zeros((sides, blocks, LANES), dtype=np.int32),
            pattern_debts=np.zeros(len(self._pairing.masses)),
        )
        self._stacks.append(stack)
        return stack


def _depth(stack: Stack) -> int:
    return int(stack.state[0].depth)


def _share_work(stacks: list[Stack]) -> None:
    """Give each idle stack every other child of the shallowest node that has any to spare."""
    for idle in [stack for stack in stacks if _depth(stack) < 0]:
        offers = [
            (depth, frame.next - frame.end, index)
            for index, stack in enumerate(stacks)
            for depth, frame in enumerate(stack.frames[: _depth(stack) + 1])
            if frame.end - frame.next > (depth == _depth(stack))
        ]
        if offers:
            depth, _, index = min(offers)
            busy = stacks[index]
            _copy_path(busy, idle, depth)
            waiting = busy.children[depth, busy.frames[depth].next : busy.frames[depth].end].copy()
            _set_children(idle, depth, waiting[::2])
            _set_children(busy, depth, waiting[1::2])


def _copy_path(source: Stack, target: Stack, depth: int) -> None:
    """Put `target` at the node that `source` has at `depth`, with nothing to do above it."""
    for name in Stack._fields[: Stack._fields.index("state")]:
        getattr(target, name)[: depth + 1] = getattr(source, name)[: depth + 1]
    target.frames["next"][:depth] = target.frames["end"][:depth]
    target.state[0].depth = depth


def _set_children(stack: Stack, depth: int, keys: Ints) -> None:
    stack.children[depth, : len(keys)] = keys
    stack.frames[depth].next, stack.frames[depth].end = 0, len(keys)
