"""Carries a result from one model to another that lists its states or actions differently, as an estimate may."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mdp.model.labels import Labels
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats, Integers
from gym_mdp.planning.average import AverageSolution
from gym_mdp.planning.solution import Solution


class Match:
    """Where the states and actions of `source` stand in `target`."""

    def __init__(self, source: TabularMDP, target: TabularMDP) -> None:
        self.source, self.target = source, target
        names = source.actions, target.actions
        if source.grid and target.grid:  # FrozenLake numbers the same moves differently
            names = Labels.of("action", source.grid.headings), Labels.of("action", target.grid.headings)
        states, actions = _places(source.states, target.states, None), _places(*names, source.table.actions)
        self.is_trivial = states is None and actions is None
        self.states = np.arange(source.n_states) if states is None else states
        self.actions = np.arange(source.n_actions) if actions is None else actions  # -1 for some that are never offered

    def values(self, values: Floats, missing: float = np.nan) -> Floats:
        """(..., S)"""
        carried = np.full((*values.shape[:-1], self.target.n_states), missing)
        carried[..., self.states] = values
        return carried

    def table(self, table: Floats, missing: float = np.nan) -> Floats:
        """(..., S, A)"""
        carried = np.full((*table.shape[:-2], self.target.n_states, self.target.n_actions), missing)
        known = self.actions >= 0
        carried[..., self.states[:, None], self.actions[known]] = table[..., known]
        return carried

    def policy(self, policy: NDArray) -> NDArray:
        """Actions (..., S), or probabilities (..., S, A). Where either model has ended, any action will do."""
        target = self.target
        lacking = ~target.table.terminal
        lacking[self.states] = False
        if lacking.any():
            raise ValueError(
                f"the solution's model lacks the state {target.state_labels[int(lacking.argmax())]!r}; "
                "for an estimate, list every state in from_transitions(state_labels=...)"
            )
        ended = target.table.terminal.copy()
        ended[self.states] |= self.source.table.terminal
        first = target.table.actions[target.table.pair_starts[:-1]]
        if policy.dtype.kind != "f":
            return np.where(ended, first, self.values(self.actions[policy], 0)).astype(np.int64)
        return np.where(ended[:, None], first[:, None] == np.arange(target.n_actions), self.table(policy, 0.0))


def carried_over(policy: Any, target: TabularMDP) -> Any:
    """A solution that acts by the target's indices. Any other kind of policy is returned as it is."""
    if not isinstance(policy, Solution | AverageSolution) or policy.mdp.table is target.table:
        return policy
    if (match := Match(policy.mdp, target)).is_trivial:
        return policy
    actions = match.policy(policy.policy)
    if isinstance(policy, AverageSolution):
        return replace(policy, mdp=target, policy=actions, bias=match.values(policy.bias, 0.0))
    carried = replace(policy, mdp=target, policy=actions, values=match.values(policy.values, 0.0))
    if policy.temperature:
        vars(carried)["action_probabilities"] = match.policy(policy.action_probabilities)
    return carried


def _places(own: Labels, other: Labels, used: NDArray | None) -> Integers | None:
    """Where each of our labels stands among the others, or None if each stays where it is. Only `used` ones count."""
    if own.names is other.names or own.names == other.names:
        return None
    kind, count, other_count = own.kind, len(own.names), len(other.names)
    indices = np.arange(count) if used is None else np.unique(used)
    names = [own.names[index] for index in indices.tolist()]
    found: list[Any] = [other.lookup(name) for name in names]
    are_indices = all(isinstance(name, int) and 0 <= name < other_count for name in names)  # as `simulate` logs them
    remedy = f"build its model with this one's {kind}_labels, or pass its `policy`, which goes by index"
    if None not in found:
        if are_indices and found != names and names == sorted(names):
            raise ValueError(f"the solution's {kind}s may be this model's labels or its indices: {remedy}")
    elif are_indices:
        found = names
    elif count == other_count and (own.names == range(1, count + 1) or other.names == range(count)):
        return None  # only one side has real names
    else:
        raise ValueError(f"the solution's {kind} {names[found.index(None)]!r} is not one of this model's: {remedy}")
    places = np.full(count, -1)
    places[indices] = found
    return places
