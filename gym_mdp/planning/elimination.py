"""Gaussian elimination for V = r + γPV, within the envelope of P: quick for small, banded or triangular chains.

I - γP needs no pivoting. Each pivot is the sum of what leaves its state, as Grassmann, Taksar and Heyman compute it,
so nothing cancels even where an episode lasts 1e30 steps.
"""

import numpy as np

from gym_mdp.jit import kernel
from gym_mdp.model.table import Floats, Integers
from gym_mdp.planning.problem import Problem

_MAX_ENTRIES = 100_000_000


def eliminate(chain: Problem, budget: float) -> Floats | None:
    """The chain's values, or None if that would take more than `budget` multiplications."""
    n_states = chain.n_states
    firsts, starts = np.empty((2, n_states + 1), np.int64)
    if not _measure_envelope(chain, firsts, starts, float(budget)) or starts[-1] > _MAX_ENTRIES:
        return None
    values = np.empty(n_states)
    exact_sum = chain.rounding(1) if chain.gamma == 1 else 0.0
    _eliminate(chain, firsts, starts, np.empty(starts[-1]), np.zeros(n_states), np.empty(n_states), values, exact_sum)
    return values


@kernel
def _measure_envelope(chain: Problem, firsts: Integers, starts: Integers, budget: float) -> bool:
    """Find each row's first column, and where its part right of the diagonal starts once it has filled in."""
    starts[0] = reach = 0
    for state in range(len(starts) - 1):
        first = last = state
        for outcome in range(chain.outcome_starts[state], chain.outcome_starts[state + 1]):
            column = np.int64(chain.next_states[outcome]) if chain.weights[outcome] != 0 else state
            first = column if column < first else first  # type: ignore[assignment]
            last = column if column > last else last  # type: ignore[assignment]
        reach = last if last > reach else reach
        firsts[state], starts[state + 1] = first, starts[state] + (reach if first < state else last) - state
        budget -= starts[state + 1] - starts[first] + 8 * (state - first)
        if budget < 0:
            return False
    return True


@kernel
def _eliminate(
    chain: Problem,
    firsts: Integers,
    starts: Integers,
    upper: Floats,
    row: Floats,
    leaks: Floats,
    values: Floats,
    exact_sum: float,
) -> None:
    """Rewrite each state's equation in terms of later states alone, then substitute backwards."""
    for state in range(len(values)):
        value, leak = chain.rewards[state], 1.0
        for outcome in range(chain.outcome_starts[state], chain.outcome_starts[state + 1]):
            row[chain.next_states[outcome]] += chain.gamma * chain.weights[outcome]
            leak -= chain.weights[outcome]
        leak = (1 - chain.gamma) + chain.gamma * leak if abs(leak) > exact_sum else 1 - chain.gamma
        for earlier in range(firsts[state], state):
            share = row[earlier]
            if share != 0:
                row[earlier] = 0
                value += share * values[earlier]
                leak += share * leaks[earlier]
                source, target = np.uint64(starts[earlier]), np.uint64(earlier + 1)
                for step in range(np.uint64(starts[earlier + 1] - starts[earlier])):
                    row[target + step] += share * upper[source + step]
        row[state] = 0
        source, target = np.uint64(state + 1), np.uint64(starts[state])
        length, pivot = np.uint64(starts[state + 1] - starts[state]), leak
        for step in range(length):
            pivot += row[source + step]
        for step in range(length):
            upper[target + step] = row[source + step] / pivot
            row[source + step] = 0
        values[state], leaks[state] = value / pivot, leak / pivot
    for state in range(len(values) - 1, -1, -1):
        source, target, value = np.uint64(starts[state]), np.uint64(state + 1), values[state]
        for step in range(np.uint64(starts[state + 1] - starts[state])):
            value += upper[source + step] * values[target + step]
        values[state] = value
