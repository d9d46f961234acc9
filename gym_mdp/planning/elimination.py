"""Sparse Gaussian elimination for V = r + γPV: quick for small chains, and for those that are nearly lines or trees.

I - γP needs no pivoting. Each pivot is the sum of what leaves its state, as Grassmann, Taksar and Heyman compute it,
so nothing cancels even where an episode lasts 1e30 steps.
"""

import numpy as np

from gym_mdp.jit import kernel
from gym_mdp.model.table import Floats, Indices
from gym_mdp.planning.problem import Problem

_MAX_ENTRIES = 100_000_000
_LEAST_PIVOT = 1e-200  # a chance of leaving can underflow


def eliminate(chain: Problem, order: Indices, effort: float = np.inf) -> Floats | None:
    """The chain's values, or None as soon as that takes more than about `effort` operations for each outcome."""
    n_states = chain.n_states
    capacity = int(min(n_states**2, n_states + effort * chain.n_outcomes, _MAX_ENTRIES))
    values, indices, numbers = np.empty(n_states), np.zeros((4, n_states + 1), np.uint32), np.zeros((3, n_states))
    entries = np.empty(capacity, np.uint32), np.empty(capacity)
    exact_sum = chain.rounding(1) if chain.gamma == 1 else 0.0
    return values if _eliminate(chain, order, values, indices, numbers, *entries, float(effort), exact_sum) else None


@kernel
def _eliminate(
    chain: Problem,
    order: Indices,
    values: Floats,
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
    ranks, starts, listed, marks = indices[0], indices[1], indices[2], indices[3]
    row, constants, leaks = numbers[0], numbers[1], numbers[2]  # `row` is nonzero at `listed[:count]`
    for rank in range(len(order)):
        ranks[order[rank]] = rank
    solved = reach = size = 0
    budget = effort * (1000 + len(chain.weights) / 16)  # the rest is earned row by row, to fail early
    for rank in range(len(order)):
        first, end = chain.outcome_starts[order[rank]], chain.outcome_starts[order[rank] + 1]
        constant, leak, ending, count = chain.rewards[order[rank]], 1 - chain.gamma, 1.0, 0
        for outcome in range(first, end):
            column, share = ranks[chain.next_states[outcome]], chain.gamma * chain.weights[outcome]
            ending -= chain.weights[outcome]
            if column < solved:
                constant, leak = constant + share * constants[column], leak + share
            elif share != 0:
                row[column] += share
                listed[count], count, marks[column] = column, count + (marks[column] <= rank), rank + 1
        leak += chain.gamma * ending if abs(ending) > exact_sum else 0.0
        while True:
            place, earliest = -1, rank
            for item in range(count):
                if listed[item] < earliest:
                    place, earliest = item, np.int64(listed[item])  # type: ignore[assignment]
            if place < 0:
                break
            count -= 1
            listed[place], share, row[earliest] = listed[count], row[earliest], 0.0
            constant, leak = constant + share * constants[earliest], leak + share * leaks[earliest]
            for entry in range(starts[earliest], starts[earliest + 1]):
                column = columns[entry]
                row[column] += share * shares[entry]
                listed[count], count, marks[column] = column, count + (marks[column] <= rank), rank + 1
            budget -= count + 4
        budget += effort * (end - first)
        if budget < 0 or size + count > len(shares):
            return False
        pivot, row[rank] = leak, 0.0
        for item in range(count):
            pivot += row[listed[item]]
        scale = 1 / (pivot if pivot > _LEAST_PIVOT else _LEAST_PIVOT)
        for item in range(count):
            column = listed[item]
            if column != rank:
                columns[size], shares[size], row[column] = column, scale * row[column], 0.0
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
