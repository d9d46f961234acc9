"""BiCGSTAB (van der Vorst 1992) on the fixed point of a Gauss-Seidel sweep, for chains that mix slowly."""

from functools import partial

import numpy as np

from gym_mdp.jit import inline, kernel
from gym_mdp.model.table import Floats
from gym_mdp.planning.graphs import is_small_world
from gym_mdp.planning.orders import KeptOrder, reordered
from gym_mdp.planning.problem import Problem
from gym_mdp.planning.sweeps import backup, changes, look_ahead
from gym_mdp.planning.threads import WORK_PER_CALL


def krylov(orders: KeptOrder, chain: Problem, guess: Floats, target: float) -> tuple[Floats, bool]:
    """Return the values, and whether their residual is within `target` or within rounding."""
    n_states = chain.n_states
    order = orders.of(chain, guess)
    ordered = reordered(chain, order)
    unpaid = ordered.paying(np.zeros(n_states))
    steps_left = 100 + 2 * int(n_states**0.5)
    reserve = 20 * steps_left
    values, work, generator = guess[order], np.empty((5, n_states)), np.random.default_rng(0)
    while steps_left > 0:  # each restart measures the true residual
        previous = values.copy()
        look_ahead(ordered, values, values, 0, n_states)
        least, greatest, size = changes(previous, values)
        enough = max(target, chain.rounding(size))
        if size == np.inf:
            break
        if max(greatest, -least) <= enough:
            previous[order] = values
            return previous, True
        work[:2], work[2] = values - previous, generator.random(n_states)
        values, scalars, going = previous, np.array([np.einsum("i,i", work[0], work[2])]), True
        while going and steps_left > 0:
            count = min(steps_left, 1 + WORK_PER_CALL // (2 * chain.n_outcomes))
            done = _iterate(unpaid, values, work, scalars, enough / 2, count)
            steps_left, going = steps_left - done - 1, done == count
        if steps_left <= 0 and reserve and is_small_world(chain):  # sparse LU would be no way out
            steps_left, reserve = reserve, 0
    return guess, False


@inline
def _apply(unpaid: Problem, vector: Floats, image: Floats) -> None:
    """image = vector - sweep(vector)"""
    for state in range(len(vector)):
        image[state] = vector[state]
    for state in range(np.uint64(len(vector))):
        image[state] = backup(unpaid, image, state)
    for state in range(len(vector)):
        image[state] = vector[state] - image[state]


@partial(kernel, fastmath={"reassoc", "contract"})
def _iterate(unpaid: Problem, values: Floats, work: Floats, scalars: Floats, enough: float, count: int) -> int:
    """Take up to `count` steps. Return fewer if the residual became small enough, or the method broke down."""
    residual, direction, shadow, image, bent = work[0], work[1], work[2], work[3], work[4]
    for step in range(count):
        _apply(unpaid, direction, image)
        along = across = square = rho = 0.0
        for state in range(len(values)):
            along += shadow[state] * image[state]
        alpha = scalars[0] / along
        if not abs(alpha) < np.inf:
            return step
        for state in range(len(values)):
            residual[state] -= alpha * image[state]
        _apply(unpaid, residual, bent)
        for state in range(len(values)):
            across += bent[state] * residual[state]
            square += bent[state] * bent[state]
        omega, unsettled = across / square if square > 0 else 0.0, 0
        for state in range(len(values)):
            values[state] += alpha * direction[state] + omega * residual[state]
            residual[state] -= omega * bent[state]
            rho += shadow[state] * residual[state]
            unsettled += abs(residual[state]) > enough
        beta, scalars[0] = rho / scalars[0] * alpha / omega, rho
        if not unsettled or not abs(beta) < np.inf:
            return step
        for state in range(len(values)):
            direction[state] = residual[state] + beta * (direction[state] - omega * image[state])
    return count
