"""Dividing `max_memory` among the rules, the pair bound's links, the threads' stacks and the memo."""

from dataclasses import dataclass

from rulebound.search.exact.bitsets import words_for
from rulebound.search.exact.layout import ENTRY, LANES, PAIR, RULE_BITS
from rulebound.search.problem import Problem

_MEGABYTE = 1 << 20
_STACKS = 2  # for each thread: one for the proof, and one for the passes that raise the bound
_FEWEST_LEVELS = 12  # a pool is accepted if one thread's stacks fit beside it at this depth
_LONGEST_PREFIX = 48  # longer ones are not remembered
_LINKS_SHARE, _STACKS_SHARE = 0.05, 0.8


class TooDeepError(Exception):
    """A stack is as deep as the memory allows, and the search needs more."""


@dataclass(frozen=True)
class Shares:
    links: int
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
    memory_mb: int

    def most_rules(self) -> int:
        max_rules = self.problem.limits.max_rules
        levels = _STACKS * (_FEWEST_LEVELS if max_rules is None else min(max_rules + 2, _FEWEST_LEVELS))
        room = int(0.95 * self._room) - levels * self._level(0)
        return min(max(0, room) // (self._rule + levels * self._rule_level), 1 << RULE_BITS)

    def share(self, n_rules: int, levels: int, threads: int) -> Shares:
        """Depth comes first, then more threads, and the memo has the rest."""
        room, level = self._room - n_rules * self._rule, _STACKS * self._level(n_rules)
        fitting = int(_STACKS_SHARE * room) // level
        threads = max(1, min(threads, fitting // min(levels, 2 * _FEWEST_LEVELS)))
        levels = min(levels, max(_FEWEST_LEVELS, fitting // threads))
        prefix_length = min(levels - 1, _LONGEST_PREFIX)
        # While the memo grows, the old one, up to half its size, is still there.
        slots = int((room - threads * levels * level) / (1.5 * (1 + ENTRY.itemsize + 4 * prefix_length)))
        links = int(_LINKS_SHARE * self.memory_mb * _MEGABYTE) // (160 + len(self.problem.truth) // 2)
        return Shares(links, levels, threads, prefix_length, 1 << (max(slots, 1).bit_length() - 1))

    @property
    def _words(self) -> int:
        return words_for(self.patterns) + self.plane_words

    @property
    def _room(self) -> int:
        """What the merged table and the links leave."""
        table = 8 * self._words * (len(self.problem.truth) + 2 * LANES)
        table += self.patterns * (64 + 24 * self.problem.n_classes + len(self.problem.truth) // 4)
        return int((1 - _LINKS_SHARE) * self.memory_mb * _MEGABYTE) - table

    @property
    def _rule(self) -> int:
        return 8 * self._words + 12 * self.problem.limits.max_conditions + 16 * self.problem.n_classes + 64

    @property
    def _rule_level(self) -> int:
        return 12 * self.problem.n_classes + 25

    def _level(self, n_rules: int) -> int:
        return 8 * self._words + PAIR.itemsize * most_pairs(self.patterns) + n_rules * self._rule_level


def most_pairs(patterns: int) -> int:
    """How many pairs a node may hold. More would add little to the bound, and make a node slow."""
    return min(2 * patterns + 16, 50_000)
