"""Backward induction: the values of the best policy, or of a given one, with a limited number of steps to go."""

from collections.abc import Iterator

import numpy as np

from gym_mdp.model.table import Floats
from gym_mdp.planning.operators import Operator
from gym_mdp.planning.problem import Problem, Rule, check_finite
from gym_mdp.planning.sweeps import changes, pair_values, repeat_sweeps
from gym_mdp.planning.threads import WORK_PER_CALL, WORK_PER_THREAD

MAX_ENTRIES = 2_000_000_000  # of a table with a row for each time


def time_table(horizon: int, n_states: int) -> Floats:
    if (horizon + 1) * n_states > MAX_ENTRIES:
        raise ValueError(f"horizon {horizon:,} with {n_states:,} states needs more than {MAX_ENTRIES:,} values")
    return np.zeros((horizon + 1, n_states))


def backward_induction(operator: Operator, values: Floats) -> Iterator[tuple[int, Rule, float]]:
    """Fill `values` backwards from its last row. Yield each time, its rule, and a bound on the rounding so far."""
    problem, error, bound, size = operator.problem, 0.0, 0.0, float(np.abs(values[-1]).max())
    for time in reversed(range(len(values) - 1)):
        values[time], rule = operator.backup(values[time + 1])
        size = max(size, changes(values[time + 1], values[time])[2])
        check_finite(size)
        error = problem.gamma * error + problem.rounding(size + operator.temperature)
        bound = max(bound, error)
        yield time, rule, bound


def values_by_time(problem: Problem, rule: Rule, horizon: int) -> Floats:
    """(H + 1, S) for a rule, which may have a row for each time."""
    values = time_table(horizon, problem.n_states)
    chain = problem.following(rule) if rule.ndim == 1 else None
    for time in reversed(range(horizon)):
        values[time] = pair_values(chain or problem.following(rule[time]), values[time + 1])
    return values


def values_within(chain: Problem, steps: int) -> Floats:
    """The first row of `values_by_time` alone. It stops early once more steps change nothing."""
    values, spare = np.zeros(chain.n_states), np.empty(chain.n_states)
    while steps:
        if chain.n_outcomes < 2 * WORK_PER_THREAD:
            count = min(steps, WORK_PER_CALL // chain.n_outcomes)
            settled = repeat_sweeps(chain, values, spare, count, 0.0) < count
        else:
            count, spare, values = 1, values, pair_values(chain, values)
            settled = np.array_equal(spare, values)
        steps = 0 if settled else steps - count
    return values
