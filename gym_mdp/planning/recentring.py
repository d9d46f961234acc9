"""Iterative refinement: solve for the small difference between V* and a good guess, which rounding spoils far less."""

import math

import numpy as np

from gym_mdp.model.table import Floats
from gym_mdp.planning.problem import EPSILON, Problem
from gym_mdp.planning.sweeps import pair_values


def recentred(problem: Problem, guess: Floats) -> tuple[Problem, Floats]:
    """A base near the guess, and the problem whose values are V - base: it pays r + γ P base - base.

    The base has 26 bits, as has the leading part of P, so that their product is exact and nothing is lost to
    cancellation. Probabilities that sum to 1 but for rounding count as summing to exactly 1.
    """
    base, leading = _leading_bits(guess, float(np.abs(guess).max())), _leading_bits(problem.weights, 1.0)
    unpaid = problem.paying(np.zeros(len(problem.rewards)))._replace(gamma=1.0)
    parts = unpaid.weighted(leading), unpaid.weighted(problem.weights - leading)
    exact, rest = (pair_values(part, base) for part in parts)
    exact_sums, rest_sums = (pair_values(part, np.ones(len(base))) for part in parts)
    rest += np.where(problem.ending_pairs(), 0.0, (1 - exact_sums) - rest_sums) * exact
    undiscounted = (exact - base[problem.pair_states()]) + problem.rewards
    return problem.paying(undiscounted + rest - (1 - problem.gamma) * (exact + rest)), base


def resolution(values: Floats) -> float:
    """The error that is left after recentring."""
    return 8 * EPSILON * float(np.abs(values).max())


def _leading_bits(numbers: Floats, size: float) -> Floats:
    exponent = math.frexp(size)[1] - 26
    return np.ldexp(np.rint(np.ldexp(numbers, -exponent)), exponent)
