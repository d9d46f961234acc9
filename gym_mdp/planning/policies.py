"""Reads a policy, in any form that users have one, into a `Rule` over the model's pairs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mdp.jit import kernel
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.sampling import nearest_pair
from gym_mdp.model.table import Floats, Indices, Integers
from gym_mdp.model.validation import SUM_TOLERANCE, as_integers, as_numbers
from gym_mdp.planning.average import AverageSolution
from gym_mdp.planning.matching import carried_over
from gym_mdp.planning.predictors import ask_agent, each_observation
from gym_mdp.planning.problem import Rule
from gym_mdp.planning.solution import Solution


def read_policy(
    mdp: TabularMDP, policy: Any, deterministic: bool = True, observations: Any = None, horizon: int | None = None
) -> Rule:
    """A copy of the policy as it is now. One that changes with time gets a first axis of time.

    Arrays must name available actions. Agents and functions get the environment's rule: the nearest available one.
    """
    policy = carried_over(policy, mdp)
    if isinstance(policy, Solution) and policy.temperature and not deterministic:
        return _from_probabilities(mdp, policy.action_probabilities)
    if isinstance(policy, Solution | AverageSolution):
        return _from_actions(mdp, policy.policy)
    if hasattr(policy, "predict"):
        answers = ask_agent(mdp, policy, deterministic, observations)
        return (_from_actions if deterministic else _from_probabilities)(mdp, answers, nearest=True)
    if callable(policy):
        array = _as_array(mdp, [policy(observation) for observation in each_observation(mdp, observations)])
        return (_from_actions if array.ndim == 1 else _from_probabilities)(mdp, array, nearest=True)
    if hasattr(policy, "dropna") and policy.ndim == 1:
        policy = _from_series(mdp, policy)
    array = _as_array(mdp, _by_state(mdp, policy) if isinstance(policy, Mapping) else policy)
    timed = array.shape == (horizon, mdp.n_states) and (array.dtype.kind in "iu" or array.shape[1] != mdp.n_actions)
    return _from_actions(mdp, array) if array.ndim < 2 or timed else _from_probabilities(mdp, array)


def read_stationary_policy(mdp: TabularMDP, policy: Any, deterministic: bool = True, observations: Any = None) -> Rule:
    rule = read_policy(mdp, policy, deterministic, observations)
    if rule.ndim > 1:
        raise ValueError("this needs a policy that does not change with time; pass one time's, such as policy[0]")
    return rule


def _from_series(mdp: TabularMDP, series: Any) -> Any:
    """With pandas' default index, a Series is an array. With another, or with blanks, it is a mapping."""
    numbered = hasattr(series.index, "step")
    if numbered and (len(series) != mdp.n_states or not series.hasnans):
        return series
    return {mdp.state_labels[key] if numbered else key: action for key, action in series.dropna().items()}


def _by_state(mdp: TabularMDP, policy: Mapping) -> list:
    """The entries of a mapping from state labels to action labels. Terminal states may be left out."""
    actions: list[Any] = [0 if terminal else None for terminal in mdp.table.terminal]
    for state, action in policy.items():
        actions[mdp.states.from_label_or_index(state)] = mdp.actions.from_label_or_index(action)
    if None in actions:
        raise ValueError(f"the policy has no action for state {mdp.state_labels[actions.index(None)]!r}")
    return actions


def _as_array(mdp: TabularMDP, policy: Any) -> NDArray:
    """Numbers, from an array or from a list that may hold action labels."""
    if isinstance(policy, list | tuple):
        policy = [_index_if_label(mdp, item) for item in policy]
    array = np.asarray(policy)
    if array.dtype.kind in "OU" and array.ndim == 1:
        return np.array([mdp.actions.from_index_or_label(item) for item in array.tolist()])
    if array.dtype.kind not in "biuf":
        raise ValueError(f"a policy is an array, a solution, a function or an agent with predict, not {policy!r:.80}")
    return array


def _index_if_label(mdp: TabularMDP, item: Any) -> Any:
    """Integers are indices, and what is no label may be a row of probabilities."""
    is_label = isinstance(item, str) or (
        not isinstance(item, int | np.integer) and mdp.actions.lookup(item) is not None
    )
    return mdp.actions.index(item) if is_label else item


def _from_actions(mdp: TabularMDP, actions: NDArray, nearest: bool = False) -> Indices:
    if actions.shape[-1:] != (mdp.n_states,):
        raise ValueError(f"a policy needs an action for each of {mdp.n_states} states, not shape {actions.shape}")
    actions = as_integers("a policy's actions", actions)
    if actions.min(initial=0) < 0 or actions.max(initial=0) >= mdp.n_actions:
        place = tuple(np.argwhere((actions < 0) | (actions >= mdp.n_actions))[0])
        problem = f"action {actions[place]} is out of range: actions run from 0 to {mdp.n_actions - 1}"
        raise ValueError(f"the policy in state {mdp.state_labels[place[-1]]!r}: {problem}")
    if not mdp.is_masked:
        return mdp.table.pair_starts[:-1] + actions.astype(np.uint32)
    return _find_pairs(mdp, np.broadcast_to(np.arange(mdp.n_states), actions.shape), actions, nearest)


def _from_probabilities(mdp: TabularMDP, table: NDArray, nearest: bool = False) -> Floats:
    if table.shape[-2:] != (mdp.n_states, mdp.n_actions) or table.ndim > 3:
        shapes = f"({mdp.n_states},) for actions or ({mdp.n_states}, {mdp.n_actions}) for probabilities"
        hint = f"; for actions by time, pass horizon={len(table)}" if table.shape[1:] == (mdp.n_states,) else ""
        raise ValueError(f"a policy must have shape {shapes}, not {table.shape}{hint}")
    if table.ndim == 3:
        return np.array([_from_probabilities(mdp, row) for row in table]).reshape(-1, len(mdp.table.actions))
    table = np.where(mdp.table.terminal[:, None] & ~table.any(axis=1, keepdims=True), 1 / mdp.n_actions, table)
    table = as_numbers("a policy's probabilities", table)
    totals = table.sum(axis=1)
    if not (valid := (np.abs(totals - 1) <= SUM_TOLERANCE) & (table >= 0).all(axis=1)).all():
        state = int(valid.argmin())
        problem = f"probabilities must be at least 0 and sum to 1, not {table[state]}"
        raise ValueError(f"the policy in state {mdp.state_labels[state]!r}: {problem}")
    table = table / totals[:, None]
    if not mdp.is_masked:
        return table.ravel()
    states, actions = np.nonzero(table)
    chances = np.zeros(len(mdp.table.actions))
    np.add.at(chances, _find_pairs(mdp, states, actions, nearest), table[states, actions])
    return chances


def _find_pairs(mdp: TabularMDP, states: NDArray, actions: NDArray, nearest: bool) -> Indices:
    pairs = np.empty(actions.shape, np.uint32)
    table = _Pairs(mdp.n_actions, True, mdp.table.pair_starts, mdp.table.actions)
    _nearest_pairs(table, states.astype(np.int64).ravel(), actions.astype(np.int64).ravel(), pairs.ravel())
    if not nearest and (replaced := mdp.table.actions[pairs] != actions).any():
        state, action = mdp.state_labels[states[replaced][0]], mdp.action_labels[actions[replaced][0]]
        raise ValueError(f"the policy in state {state!r}: action {action!r} is not available")
    return pairs


class _Pairs(NamedTuple):
    """The part of a `Sampler` that `nearest_pair` reads."""

    n_actions: int
    masked: bool
    pair_starts: Indices
    actions: Indices


@kernel
def _nearest_pairs(table: Any, states: Integers, actions: Integers, pairs: Indices) -> None:
    for item in range(len(pairs)):
        pairs[item] = nearest_pair(table, states[item], actions[item])
