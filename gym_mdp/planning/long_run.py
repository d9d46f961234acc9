"""Chains that may go on for ever: their closed classes, gain, bias, total reward and share of time."""

import numpy as np

from gym_mdp.model.table import Flags, Floats
from gym_mdp.planning.chains import LAST_EFFORT, LONG_EPISODE, chain_values, longest_episode
from gym_mdp.planning.elimination import eliminate
from gym_mdp.planning.graphs import end_components, reaching
from gym_mdp.planning.orders import downstream_first
from gym_mdp.planning.problem import Problem


def policy_values(chain: Problem) -> Floats:
    """A chain's values at any discount.

    At γ = 1, a state that may fall into a class that loses on average is worth -inf, and otherwise +inf if one gains.
    """
    if chain.gamma < 1:
        return chain_values(chain)
    endless = ~reaching(chain, chain.ending_pairs())
    if not chain.rewards[endless].any():
        return chain_values(chain.ended(endless))
    if chain.rewards[endless].max() < 0:  # the usual case, which needs no classes
        losing = reaching(chain, endless)
        return np.where(losing, -np.inf, chain_values(chain.ended(losing)))
    run = LongRun(chain)
    signs = run.gain_signs()
    values = run.bias(np.zeros(chain.n_states))
    values[reaching(chain, signs > 0)] = np.inf
    values[reaching(chain, signs < 0)] = -np.inf
    return values


def visits(chain: Problem, start: Floats) -> Floats:
    """The expected discounted number of steps taken from each state: d = start + γ Pᵀd."""
    from scipy.sparse import eye_array

    matrix = chain.matrix()
    backward = (matrix.T + eye_array(chain.n_states)).tocsr()  # a stored diagonal keeps every row from being empty
    backward.setdiag(matrix.diagonal())
    arrays = backward.indptr.astype(np.uint32), backward.indices.astype(np.uint32), backward.data, start.copy()
    widest = min(int(np.diff(backward.indptr).max()), 8 * chain.widest)  # one hub must not loosen every tolerance
    transposed = chain.with_arrays(chain.pair_starts, *arrays)._replace(leaky=True, widest=widest)
    counts = None
    if chain.gamma == 1 and longest_episode(chain) > LONG_EPISODE:
        order, pivots = downstream_first(chain, chain.pair_starts[:-1]), np.zeros(chain.n_states)
        if eliminate(chain, order, LAST_EFFORT / chain.n_outcomes, pivots) is not None:
            counts = eliminate(transposed, order, LAST_EFFORT / chain.n_outcomes, pivots)
    counts = chain_values(transposed) if counts is None else counts
    # Callers tell from a zero that a state is out of reach, so rounding must neither make nor spoil one.
    return np.where(reaching(transposed, start > 0), np.maximum(counts, np.finfo(float).tiny), 0.0)


class LongRun:
    """An undiscounted chain, cut into cycles from each closed class's busiest state back to that state."""

    def __init__(self, chain: Problem) -> None:
        self.chain = chain = chain._replace(gamma=1.0)
        self.classes = end_components(chain, np.ones(chain.n_states, bool))[0]
        self.recurrent = self.classes >= 0
        # Returns to a rare state would take so long that rounding would swamp the bias.
        impatient = chain.ended(~self.recurrent)._replace(gamma=1 - 0.01 / chain.n_states)
        anchors = self._busiest(visits(impatient, self.recurrent.astype(float)))
        cycles = chain.weighted(np.where(anchors[chain.next_states], 0.0, chain.weights)).ended(~self.recurrent)
        counts = visits(cycles, anchors.astype(float)) * self.recurrent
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
        gains = self.class_means(self.chain.rewards)
        if self.classes.max() == 0 and not self.chain.leaky:  # every state arrives in the one class
            return np.full_like(gains, gains[self.recurrent][0])
        return chain_values(self.chain.paying(np.zeros_like(gains)).ended(self.recurrent, gains))

    def bias(self, gain: Floats) -> Floats:
        """Each state's expected total of reward minus gain."""
        excess = self.chain.paying(self.chain.rewards - gain)
        relative = chain_values(excess.ended(self._busiest(self.shares)))
        return chain_values(excess.ended(self.recurrent, relative - self.class_means(relative)))

    def spread(self, arrivals: Floats) -> Floats:
        """Share what arrives in each closed class among its states, as time does."""
        return self.shares * self._class_sums(arrivals)

    def _busiest(self, counts: Floats) -> Flags:
        """The state with the highest count in each class."""
        ranked, flags = np.lexsort((-counts, self.classes)), np.zeros(len(counts), bool)
        flags[ranked[np.diff(self.classes[ranked], prepend=-1) > 0]] = True
        return flags

    def _class_sums(self, numbers: Floats) -> Floats:
        return np.bincount(self.classes + 1, numbers * self.recurrent).astype(float)[self.classes + 1]
