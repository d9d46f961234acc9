"""Chains that may go on for ever: their closed classes, gain, bias, total reward and share of time."""

import numpy as np

from gym_mdp.model.table import Flags, Floats, frozen
from gym_mdp.planning.chains import chain_values
from gym_mdp.planning.graphs import end_components, reaching
from gym_mdp.planning.problem import Problem


def policy_values(chain: Problem, target: float = 0.0) -> Floats:
    """A chain's values at any discount.

    At γ = 1, a state that may fall into a class that loses on average is worth -inf, and otherwise +inf if one gains.
    """
    if chain.gamma < 1:
        return chain_values(chain, None, target)
    endless = ~reaching(chain, chain.ending_pairs())
    if not chain.rewards[endless].any():
        return chain_values(stopped(chain, endless))
    if chain.rewards[endless].max() < 0:  # the usual case, which needs no classes
        losing = reaching(chain, endless)
        return np.where(losing, -np.inf, chain_values(stopped(chain, losing)))
    run = LongRun(chain)
    signs = run.gain_signs()
    values = run.bias(np.zeros(chain.n_states))
    values[reaching(chain, signs > 0)] = np.inf
    values[reaching(chain, signs < 0)] = -np.inf
    return values


def stopped(chain: Problem, states: Flags, paying: Floats | float = 0.0) -> Problem:
    """The chain in which these states pay once and end."""
    if not states.any():
        return chain
    weights = np.where(np.repeat(states, np.diff(chain.outcome_starts)), 0.0, chain.weights)
    return chain.weighted(weights).paying(np.where(states, paying, chain.rewards))


def visits(chain: Problem, start: Floats) -> Floats:
    """The expected discounted number of steps taken from each state: d = start + γ Pᵀd."""
    from scipy.sparse import eye_array

    backward = (chain.matrix().T + eye_array(chain.n_states)).tocsr()  # the diagonal keeps every row from being empty
    backward.setdiag(chain.matrix().diagonal())
    arrays = frozen(backward.indptr, np.uint32), frozen(backward.indices, np.uint32), frozen(backward.data)
    widest = int(np.diff(backward.indptr).max())
    transposed = Problem(chain.pair_starts, *arrays, frozen(start.copy()), chain.gamma, True, widest)
    return np.maximum(chain_values(transposed), 0.0)


class LongRun:
    """An undiscounted chain, cut into cycles from each closed class's busiest state back to that state."""

    def __init__(self, chain: Problem) -> None:
        self.chain = chain = chain._replace(gamma=1.0)
        self.classes = end_components(chain, np.ones(chain.n_states, bool))[0]
        self.recurrent = self.classes >= 0
        # Returns to a rare state would take so long that rounding would swamp the bias.
        busy = visits(stopped(chain, ~self.recurrent)._replace(gamma=1 - 0.01 / chain.n_states), 1.0 * self.recurrent)
        ranked = np.lexsort((-busy, self.classes))
        self.anchors = np.zeros(chain.n_states, bool)
        self.anchors[ranked[np.diff(self.classes[ranked], prepend=-1) > 0]] = True
        cycles = stopped(chain.weighted(np.where(self.anchors[chain.next_states], 0.0, chain.weights)), ~self.recurrent)
        counts = visits(cycles, 1.0 * self.anchors) * self.recurrent
        self.shares = counts / np.where(self.recurrent, self._class_sums(counts), 1.0)  # of the time in one's class

    def class_means(self, numbers: Floats) -> Floats:
        """For each recurrent state, the long-run average of these numbers over its class; 0 elsewhere."""
        return self._class_sums(self.shares * numbers)

    def gain_signs(self) -> Floats:
        """The sign of each recurrent state's average reward, and 0 where rounding could explain it."""
        gains, sizes = self.class_means(self.chain.rewards), self.class_means(np.abs(self.chain.rewards))
        return np.sign(gains) * (np.abs(gains) > 1e-12 * sizes)

    def gain(self) -> Floats:
        """Each state's long-run average reward."""
        unpaid = self.chain.paying(np.zeros(self.chain.n_states))
        return chain_values(stopped(unpaid, self.recurrent, self.class_means(self.chain.rewards)))

    def bias(self, gain: Floats) -> Floats:
        """Each state's expected total of reward minus gain."""
        excess = self.chain.paying(self.chain.rewards - gain)
        relative = chain_values(stopped(excess, self.anchors))
        return chain_values(stopped(excess, self.recurrent, relative - self.class_means(relative)))

    def spread(self, arrivals: Floats) -> Floats:
        """Share what arrives in each closed class among its states, as time does."""
        return self.shares * self._class_sums(arrivals)

    def _class_sums(self, numbers: Floats) -> Floats:
        return np.bincount(self.classes + 1, numbers * self.recurrent)[self.classes + 1]
