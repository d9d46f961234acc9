"""Carries a policy from one model to another that lists its states or actions differently, as an estimate may."""

import numpy as np
from numpy.typing import NDArray

from gym_mdp.model.labels import Labels
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Integers


def carry_over(source: TabularMDP, policy: NDArray, target: TabularMDP) -> NDArray:
    """Actions (..., S), or probabilities (..., S, A), by the target's indices."""
    states, actions = _places(source.states, target.states), _places(source.actions, target.actions)
    if states is None and actions is None:
        return policy
    states = np.arange(target.n_states) if states is None else states
    actions = np.arange(target.n_actions) if actions is None else actions
    missing = ~target.table.terminal
    missing[states] = False
    if missing.any():
        raise ValueError(f"the solution's model lacks the state {target.state_labels[int(missing.argmax())]!r}")
    chosen = np.flatnonzero(~source.table.terminal & ~target.table.terminal[states])
    first_available = target.table.actions[target.table.pair_starts[:-1]]  # where the solution has no choice
    if policy.dtype.kind != "f":
        carried = np.tile(first_available, (*policy.shape[:-1], 1))
        carried[..., states[chosen]] = actions[policy[..., chosen]]
        return carried
    carried = np.tile(1.0 * (first_available[:, None] == np.arange(target.n_actions)), (*policy.shape[:-2], 1, 1))
    carried[..., states[chosen], :] = 0
    carried[..., states[chosen, None], actions] = policy[..., chosen, :]
    return carried


def _places(own: Labels, other: Labels) -> Integers | None:
    """Where each of our labels stands among the others, or None if each stays where it is."""
    count, other_count = len(own.names), len(other.names)
    if own.names is other.names or own.names == other.names:
        return None
    by_label = [other.lookup(name) for name in own.names]
    are_indices = all(isinstance(name, int) and 0 <= name < other_count for name in own.names)  # as `simulate` logs
    if None not in by_label:
        if are_indices and count < other_count and by_label != list(own.names):
            raise ValueError(f"the solution's {own.kind}s may be this model's labels or its indices; list them all")
        return np.array(by_label)
    if are_indices:
        return np.array(own.names)
    is_numbered = isinstance(own.names, range) or isinstance(other.names, range)
    if count == other_count and (is_numbered or by_label.count(None) == count):  # the same things under other names
        return None
    raise ValueError(f"the solution's {own.kind} {own.names[by_label.index(None)]!r} is not one of this model's")
