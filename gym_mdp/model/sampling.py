"""Draws from a model. The same functions serve `step` in Python and the compiled loops.

Each takes one uniform number, as Gymnasium's toy-text environments do, so one seed gives one trajectory
whichever loop runs.
"""

from typing import Any, NamedTuple

import numpy as np

from gym_mdp.jit import inline, kernel
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats, Indices, frozen
from gym_mdp.prefetch import prefetch

_CACHED = 100_000  # outcomes
_SHORT = 8  # counting through a run this long is quicker than any search


class Sampler(NamedTuple):
    """A model's table with cumulative probabilities. It holds arrays for kernels, or memoryviews for Python."""

    n_actions: int
    masked: bool
    pair_starts: Any
    actions: Any
    outcome_starts: Any
    cumulative: Any
    guide: Any  # a run of n outcomes has at k the first that a draw from k/n upwards can give
    next_states: Any
    rewards: Any
    terminated: Any
    start_states: Any
    start_cumulative: Any


def array_sampler(mdp: TabularMDP) -> Sampler:
    """For kernels. Get it with `mdp.cached(array_sampler)`."""
    table, starts = mdp.table, np.flatnonzero(mdp.initial)
    return Sampler(
        mdp.n_actions,
        mdp.is_masked,
        table.pair_starts,
        table.actions,
        table.outcome_starts,
        *mdp.cached(_cumulative_and_guide, shared=True),
        table.next_states,
        mdp.outcome_rewards,
        table.terminated,
        frozen(starts, np.uint32),
        frozen(np.cumsum(mdp.initial[starts])),
    )


def python_sampler(mdp: TabularMDP) -> Sampler:
    """For Python, where a memoryview is faster than an array and yields plain numbers."""
    n_actions, masked, *arrays = mdp.cached(array_sampler)
    return Sampler(n_actions, masked, *(memoryview(array) for array in arrays))


@inline
def draw_start(sampler: Sampler, uniform: float) -> int:
    return sampler.start_states[pick(sampler.start_cumulative, 0, len(sampler.start_states), uniform)]


@inline
def draw_outcome(sampler: Sampler, pair: int, uniform: float) -> int:
    """What `pick` would find. In a long run, the guide saves a wait for memory at each halving."""
    first, end = sampler.outcome_starts[pair] + 0, sampler.outcome_starts[np.uintp(pair + 1)] + 0
    if end - first <= _SHORT:
        return pick(sampler.cumulative, first, end, uniform)
    outcome = sampler.guide[first + int(uniform * (end - first))] + 0
    while outcome < end - 1 and sampler.cumulative[outcome] <= uniform:
        outcome += 1
    return outcome


@inline
def expect(sampler: Sampler, state: Any) -> None:
    """In a large table, start loading a state's outcomes, so that they arrive while its action is being chosen."""
    if len(sampler.next_states) < _CACHED:
        return
    pairs = (
        (sampler.pair_starts[state] + 0, sampler.pair_starts[state + 1] + 0)
        if sampler.masked
        else (state * sampler.n_actions, (state + 1) * sampler.n_actions)
    )
    for outcome in sampler.outcome_starts[pairs[0]] + 0, sampler.outcome_starts[pairs[1]] - 1:
        prefetch(sampler.cumulative, outcome)
        prefetch(sampler.next_states, outcome)
        prefetch(sampler.rewards, outcome)
        prefetch(sampler.terminated, outcome)


@inline
def nearest_pair(sampler: Sampler, state: int, action: int) -> int:
    """The pair of an action, or else that of the nearest available one by index, the lower on a tie."""
    if not sampler.masked:
        return state * sampler.n_actions + action
    first = sampler.pair_starts[state]
    pair = pick(sampler.actions, first, sampler.pair_starts[state + 1], action - 1)
    if pair > first and action - sampler.actions[pair - 1] <= sampler.actions[pair] - action:
        return pair - 1
    return pair


@inline
def pick(ascending: Any, first: int, end: int, target: float) -> int:
    """The first position from `first` to `end - 1` that holds more than `target`, or else the last."""
    low, high = first + 0, end - 1  # adding 0 makes an unsigned index signed
    while high - low > _SHORT:
        middle = (low + high) >> 1
        if ascending[middle] > target:
            high = middle
        else:
            low = middle + 1
    position = low
    while low < high:  # counting has no branch to mispredict
        position += ascending[np.uintp(low)] <= target
        low += 1
    return position


def _cumulative_and_guide(mdp: TabularMDP) -> tuple[Floats, Indices]:
    table = mdp.table
    sums, guide = np.empty_like(table.probabilities), np.empty_like(table.next_states)
    _sum_runs(table.probabilities, table.outcome_starts, sums, guide)
    return frozen(sums), frozen(guide)


@kernel
def _sum_runs(values: Floats, starts: Indices, sums: Floats, guide: Indices) -> None:
    for run in range(len(starts) - 1):
        first, end, total = starts[run] + 0, starts[run + 1] + 0, 0.0
        slot = first
        for item in range(first, end):
            total += values[item]
            sums[item] = total
            while end - first > _SHORT and slot < end and (slot - first <= total * (end - first) or item == end - 1):
                guide[slot], slot = item, slot + 1
