"""Sparse Gaussian elimination for V = r + γPV: quick for small chains, and for those that are nearly lines or trees.

I - γP needs no pivoting. Each pivot is the sum of what leaves its state, as Grassmann, Taksar and Heyman compute it,
so nothing cancels even where an episode lasts 1e30 steps.
"""

from typing import NamedTuple

import numpy as np

from gym_mdp.jit import inline, kernel
from gym_mdp.model.table import Floats, Indices
from gym_mdp.planning.problem import Problem

_MAX_ENTRIES = 100_000_000
_LEAST_PIVOT = 1e-200  # a chance of leaving can underflow


class _Row(NamedTuple):
    """The equation being rewritten. Its earlier columns wait in a heap, and its later ones in a list."""

    shares: Floats  # by column
    marks: Indices  # 1 + the rank of the last row that had each column
    earlier: Indices
    later: Indices


def eliminate(chain: Problem, order: Indices, effort: float = np.inf, pivots: Floats | None = None) -> Floats | None:
    """The chain's values, or None as soon as that takes more than about `effort` operations for each outcome.

    Zeros in `pivots` are filled in, and others are used: a chain's own pivots make its transpose just as accurate.
    """
    n_states = chain.n_states
    capacity = int(min(n_states**2, n_states + effort * chain.n_outcomes, _MAX_ENTRIES))
    values, pivots = np.empty(n_states), np.zeros(n_states) if pivots is None else pivots
    work = np.zeros((5, n_states + 1), np.uint32), np.zeros((3, n_states)), np.empty(capacity, np.uint32)
    exact_sum = chain.rounding(1) if chain.gamma == 1 else 0.0
    done = _eliminate(chain, order, values, pivots, *work, np.empty(capacity), float(effort), exact_sum)
    return values if done else None


@kernel
def _eliminate(
    chain: Problem,
    order: Indices,
    values: Floats,
    pivots: Floats,
    indices: Indices,
    numbers: Floats,
    columns: Indices,
    shares: Floats,
    effort: float,
    exact_sum: float,
) -> bool:
    """Rewrite each state's equation as V = constant + Σ share · V(later state), with states known by their rank.

    Whenever the equations so far mention no later state, solve them backwards and reuse their storage.
    """
    ranks, starts, constants, leaks = indices[0], indices[1], numbers[0], numbers[1]
    row = _Row(numbers[2], indices[2], indices[3], indices[4])
    for rank in range(len(order)):
        ranks[order[rank]] = rank
    solved, reach, size, stochastic = 0, 0, 0, True
    budget = effort * (1000 + len(chain.weights) / 16)  # the rest is earned row by row, to fail early
    for rank in range(len(order)):
        first, end = chain.outcome_starts[order[rank]], chain.outcome_starts[order[rank] + 1]
        constant, leak, ending, n_earlier, n_later = chain.rewards[order[rank]], 1 - chain.gamma, 1.0, 0, 0
        budget += effort * (end - first)
        for outcome in range(first, end):
            column, share = ranks[chain.next_states[outcome]], chain.gamma * chain.weights[outcome]
            ending -= chain.weights[outcome]
            if column < solved:
                constant, leak = constant + share * constants[column], leak + share
            elif share != 0:
                n_earlier, n_later = _add(row, rank, column, share, n_earlier, n_later)
        leak += chain.gamma * ending if abs(ending) > exact_sum else 0.0
        stochastic &= ending > -1e-9  # in a transposed chain, leaks can be negative and would cancel
        while n_earlier and budget >= 0:
            earliest, n_earlier = _pop(row.earlier, n_earlier), n_earlier - 1
            share, row.shares[earliest] = row.shares[earliest], 0.0
            constant, leak = constant + share * constants[earliest], leak + share * leaks[earliest]
            for entry in range(starts[earliest], starts[earliest + 1]):
                n_earlier, n_later = _add(row, rank, columns[entry], share * shares[entry], n_earlier, n_later)
            budget -= 8 + starts[earliest + 1] - starts[earliest]
        if budget < 0 or size + n_later > len(shares):
            return False
        pivot = leak
        for item in range(n_later):
            pivot += row.shares[row.later[item]]
        pivot, row.shares[rank] = pivot if stochastic else 1 - row.shares[rank], 0.0
        if pivots[rank] == 0:
            pivots[rank] = pivot if pivot > _LEAST_PIVOT else _LEAST_PIVOT
        scale = 1 / pivots[rank]
        for item in range(n_later):
            column = row.later[item]
            columns[size], shares[size], row.shares[column] = column, scale * row.shares[column], 0.0
            size, reach = size + 1, column if column > reach else reach
        constants[rank], leaks[rank], starts[rank + 1] = scale * constant, scale * leak, size
        if reach <= rank:
            for known in range(rank, solved - 1, -1):
                for entry in range(starts[known], starts[known + 1]):
                    constants[known] += shares[entry] * constants[columns[entry]]
                values[order[known]] = constants[known]
            solved = rank + 1
            starts[solved] = size = 0
    return True


@inline
def _add(row: _Row, rank: int, column: int, share: float, n_earlier: int, n_later: int) -> tuple[int, int]:
    row.shares[column] += share
    if row.marks[column] > rank or column == rank:
        return n_earlier, n_later
    row.marks[column] = rank + 1
    if column > rank:
        row.later[n_later] = column
        return n_earlier, n_later + 1
    place = n_earlier
    while place and row.earlier[(place - 1) >> 1] > column:
        row.earlier[place], place = row.earlier[(place - 1) >> 1], (place - 1) >> 1
    row.earlier[place] = column
    return n_earlier + 1, n_later


@inline
def _pop(heap: Indices, count: int) -> int:
    least, moved, place = heap[0], heap[count - 1], 0
    while 2 * place + 2 < count:
        child = 2 * place + 1 + (heap[2 * place + 2] < heap[2 * place + 1])
        if moved <= heap[child]:
            break
        heap[place], place = heap[child], child
    heap[place] = moved
    return least
