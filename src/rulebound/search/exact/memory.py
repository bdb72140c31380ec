"""Dividing `max_memory` among the rules, the threads' stacks and the memo."""

from dataclasses import dataclass

from rulebound.search.exact.bitsets import words_for
from rulebound.search.exact.layout import ENTRY, LANES, PAIR, RULE_BITS
from rulebound.search.problem import Problem

_MEGABYTE = 1 << 20
_FEWEST_LEVELS = 8  # a pool is accepted if one stack of this depth fits beside it
_LONGEST_PREFIX = 48  # longer ones are not remembered


@dataclass(frozen=True)
class Shares:
    levels: int  # of each stack
    threads: int
    prefix_length: int
    memo_slots: int


@dataclass(frozen=True)
class Footprint:
    """The bytes that a proof takes, from the size of its merged table."""

    problem: Problem
    patterns: int
    plane_words: int

    @property
    def _words(self) -> int:
        return words_for(self.patterns) + self.plane_words

    @property
    def _rule(self) -> int:
        return 8 * self._words + 12 * self.problem.limits.max_conditions + 64

    @property
    def _rule_level(self) -> int:
        return 11 * self.problem.n_classes + 24

    @property
    def _table(self) -> int:
        return 8 * self._words * (len(self.problem.truth) + LANES) + 250 * self.patterns

    @property
    def _table_level(self) -> int:
        return 8 * self._words + 2 * PAIR.itemsize * self.patterns

    def most_rules(self, memory_mb: int) -> int:
        max_rules = self.problem.limits.max_rules
        levels = _FEWEST_LEVELS if max_rules is None else min(max_rules + 1, _FEWEST_LEVELS)
        room = 0.95 * memory_mb * _MEGABYTE - self._table - levels * self._table_level
        return min(max(0, int(room) // (self._rule + levels * self._rule_level)), 1 << RULE_BITS)

    def share(self, memory_mb: int, n_rules: int, levels: int, threads: int) -> Shares:
        """Depth comes first, then more threads, and the memo has the rest."""
        room = memory_mb * _MEGABYTE - self._table - n_rules * self._rule
        level = self._table_level + n_rules * self._rule_level
        levels = max(
            2, min(levels, room // level, max(_FEWEST_LEVELS, room // (2 * level)) if levels > 64 else 64)
        )
        threads = max(1, min(threads, int(0.9 * room) // (levels * level)))
        prefix_length = min(levels - 1, _LONGEST_PREFIX)
        # While the memo grows, the old one, up to half its size, is still there.
        slots = (room - threads * levels * level) // (1.5 * (1 + ENTRY.itemsize + 4 * prefix_length))
        return Shares(levels, threads, prefix_length, 1 << (max(int(slots), 1).bit_length() - 1))
