"""The two halves of policy iteration, made cheap by remembering the round before."""

from typing import Any

import numpy as np

from gym_mdp.jit import inline, kernel
from gym_mdp.model.table import Floats, Indices
from gym_mdp.planning.problem import Problem
from gym_mdp.planning.sweeps import backup, changes, pair_values
from gym_mdp.planning.threads import in_parts
from gym_mdp.prefetch import prefetch

_BLOCKS = 64
_AHEAD = 8
_BATCH = 1024  # challengers that are listed before any is computed, so that their cache misses overlap


class Pruner:
    """Backups that skip a pair while it cannot have caught up with the best one (Hastings 1976).

    Since it was last computed, Q(s, a) has risen by at most γ times the greatest rise of any value that it depends
    on. If states lead only to states nearby, that rise is tracked for each block of states.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, n_states = problem, problem.n_states
        self.values, self.ceilings = np.zeros(n_states), problem.rewards.copy()
        self.travelled = 0.0  # bounds every number here, and so their rounding
        self.block, self.rises, self.neighbours = n_states, np.zeros(1), None
        first, end = problem.outcome_starts[problem.pair_starts[n_states // 2 : n_states // 2 + 2]]
        if np.ptp(problem.next_states[first:end]) < n_states // 8:
            self.block = -(-n_states // _BLOCKS)
            starts = problem.outcome_starts[problem.pair_starts[: -1 : self.block]]
            lowest, highest = (ufunc.reduceat(problem.next_states, starts) for ufunc in (np.minimum, np.maximum))
            blocks, self.rises = np.arange(len(starts)), np.zeros(len(starts))
            self.neighbours = (lowest[:, None] // self.block <= blocks) & (blocks <= highest[:, None] // self.block)

    def backup(self, values: Floats, rule: Indices, chain: Problem) -> tuple[Floats, Indices]:
        problem = self.problem
        least, greatest, size = changes(self.values, values)
        rises: Floats | float = max(greatest, 0.0) if problem.leaky else greatest
        if self.neighbours is not None:
            by_block = np.maximum.reduceat(values - self.values, np.arange(0, len(values), self.block))
            rises = np.where(self.neighbours, by_block, least).max(axis=1, initial=0.0 if problem.leaky else least)
        self.travelled += size + max(greatest, -least)
        self.rises += problem.gamma * rises + 4 * problem.rounding(self.travelled)
        self.values, out, choices = values, pair_values(chain, values), rule.copy()
        arguments = problem, values, out, choices, self.ceilings, self.rises, self.block
        in_parts(_challenge, len(out), problem.n_outcomes // 2, *arguments)
        return out, choices


class Follower:
    """The chains of one policy after another. Each overwrites the last where it differs, if all pairs fit one width."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.width, n_states = problem, problem.padded_width(), problem.n_states
        if self.width:
            self.written = np.full(n_states, len(problem.rewards), np.uint32)  # no pair yet
            size, rows = n_states * self.width, np.arange(n_states + 1, dtype=np.uint32)
            self.arrays = np.empty(size, np.uint32), np.empty(size), np.empty(n_states)
            self.view = problem.with_arrays(rows, rows * np.uint32(self.width), *(array[:] for array in self.arrays))

    def chain(self, rule: Indices) -> Problem:
        if not self.width:
            return self.problem.select(rule)
        work = int(np.count_nonzero(rule != self.written)) * (self.width + 20)  # finding a pair costs a cache miss
        in_parts(_overwrite, len(rule), work, self.problem, rule, self.written, self.width, *self.arrays)
        return self.view


@kernel
def _challenge(
    problem: Problem,
    values: Floats,
    out: Floats,
    choices: Indices,
    ceilings: Floats,
    rises: Floats,
    block: int,
    first: int,
    end: int,
) -> None:
    """Improve on `choices`, which are worth `out`. No pair is worth more than its ceiling plus its block's rise."""
    pairs, owners = np.empty(_BATCH + 1, np.uint32), np.empty(_BATCH + 1, np.uint32)
    for part in range(first // block, (end - 1) // block + 1):
        rise, count = rises[part], np.uint64(0)
        for state in range(np.uint64(max(first, part * block)), np.uint64(min(end, (part + 1) * block))):
            ceilings[choices[state]] = bar = out[state] - rise
            for pair in range(problem.pair_starts[state], problem.pair_starts[state + np.uint64(1)]):
                pairs[count], owners[count] = pair, state
                count += np.uint64(ceilings[pair] > bar)
                if count == _BATCH:
                    _try_pairs(problem, values, out, choices, ceilings, rise, pairs, owners, count)
                    count = np.uint64(0)
        _try_pairs(problem, values, out, choices, ceilings, rise, pairs, owners, count)


@inline
def _try_pairs(
    problem: Problem,
    values: Floats,
    out: Floats,
    choices: Indices,
    ceilings: Floats,
    rise: float,
    pairs: Indices,
    owners: Indices,
    count: np.uint64,
) -> None:
    for item in range(count):
        pair, state = pairs[item], owners[item]
        _prefetch_pairs(problem, pairs, np.int64(item), np.int64(count))
        value, best, choice = backup(problem, values, pair), out[state], choices[state]
        ceilings[pair] = value - rise
        out[state], choices[state] = value if value > best else best, pair if value > best else choice


@inline
def _prefetch_pairs(problem: Problem, pairs: Indices, item: Any, count: Any) -> None:
    """Start loading the pairs that come a little after `item`: first where their outcomes are, and later those."""
    if item + 2 * _AHEAD < count:
        far, near = pairs[item + 2 * _AHEAD], pairs[item + _AHEAD]
        start, last = problem.outcome_starts[near], problem.outcome_starts[near + 1] - 1
        for place in start, np.uint32(last):
            prefetch(problem.weights, place)
            prefetch(problem.next_states, place)
        prefetch(problem.outcome_starts, far)
        prefetch(problem.rewards, far)


@kernel
def _overwrite(
    problem: Problem,
    rule: Indices,
    written: Indices,
    width: int,
    next_states: Indices,
    weights: Floats,
    rewards: Floats,
    first: int,
    end: int,
) -> None:
    for state in range(first, end):
        pair = rule[state]
        if pair != written[state]:
            _prefetch_pairs(problem, rule, state, end)
            written[state], rewards[state] = pair, problem.rewards[pair]
            source, target = problem.outcome_starts[pair], np.uint64(state * width)
            length = problem.outcome_starts[pair + 1] - source
            for step in range(length):
                next_states[target + step] = problem.next_states[source + step]
                weights[target + step] = problem.weights[source + step]
            for step in range(length, np.uint64(width)):
                next_states[target + step], weights[target + step] = state, 0.0
