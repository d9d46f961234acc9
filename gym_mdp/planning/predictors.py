"""Asks anything with Stable-Baselines3's `predict` what it does in every state, without changing it."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete, Space, flatdim
from numpy.typing import NDArray

from gym_mdp.model.mdp import TabularMDP

_BATCH_ENTRIES = 2**21  # of about 16 bytes each on their way into a network


def ask_agent(mdp: TabularMDP, agent: Any, deterministic: bool, observations: Any) -> NDArray:
    """Its actions as (S,) if `deterministic`, and else its probabilities as (S, A)."""
    _check_spaces(mdp, agent, observations)
    observed = np.arange(mdp.n_states) if observations is None else each_observation(mdp, observations)
    if deterministic:
        return _ask_all(mdp, agent, agent.predict, observed, ())
    if hasattr(agent, "action_probabilities"):
        return _ask_all(mdp, agent, agent.action_probabilities, observed, (mdp.n_actions,))
    if hasattr(getattr(agent, "policy", None), "get_distribution"):
        return _ask_all(mdp, agent, _ActorCritic(agent.policy).action_probabilities, observed, (mdp.n_actions,))
    if hasattr(agent, "exploration_rate"):  # Stable-Baselines3's DQN
        greedy = _ask_all(mdp, agent, agent.predict, observed, ())[:, None] == np.arange(mdp.n_actions)
        return (1 - agent.exploration_rate) * greedy + agent.exploration_rate / mdp.n_actions
    raise ValueError(
        f"deterministic=False needs action probabilities, and {type(agent).__name__} has no action_probabilities "
        "method; pass them as an (S, A) array instead"
    )


def each_observation(mdp: TabularMDP, observations: Any) -> Any:
    """A sequence with each state's observation, from one, or from a function of the state's index."""
    if observations is None:
        return range(mdp.n_states)
    if callable(observations):
        return [observations(state) for state in range(mdp.n_states)]
    if isinstance(observations, Mapping):  # a batch of Dict observations
        observations = [dict(zip(observations, row, strict=True)) for row in zip(*observations.values(), strict=True)]
    if len(observations) != mdp.n_states:
        raise ValueError(f"observations has {len(observations)} entries for {mdp.n_states} states")
    return observations


def _check_spaces(mdp: TabularMDP, agent: Any, observations: Any) -> None:
    actions, observed = getattr(agent, "action_space", None), getattr(agent, "observation_space", None)
    if isinstance(actions, Discrete) and actions.n != mdp.n_actions:
        raise ValueError(f"the agent has {actions.n} actions, but the model has {mdp.n_actions}")
    if observations is None and observed is not None and getattr(observed, "n", None) != mdp.n_states:
        raise ValueError(
            f"the agent observes {observed}, but the model has {mdp.n_states} states; "
            "if it was trained behind an observation wrapper, pass each state's observation as observations="
        )


def _ask_all(mdp: TabularMDP, agent: Any, method: Callable, observed: Any, shape: tuple[int, ...]) -> NDArray:
    """Ask in batches, or one state at a time if the method turns out not to take a batch."""
    parameters = _parameters(getattr(method, "__func__", method))
    options = {"deterministic": True} if not shape and parameters & {"deterministic", "**"} else {}
    takes_masks = mdp.is_masked and "action_masks" in parameters

    def ask(observation: Any, states: range, count: tuple[int, ...]) -> NDArray:
        masks = {"action_masks": mdp.masks_of(states).reshape(*count, -1)} if takes_masks else {}
        answer = method(observation, **options, **masks)
        return np.array(answer[0] if isinstance(answer, tuple) and not shape else answer).reshape(count + shape)

    size = _batch_size(mdp, agent)
    try:
        parts = [range(first, min(first + size, mdp.n_states)) for first in range(0, mdp.n_states, size)]
        return np.concatenate([ask(_batch(observed[part.start : part.stop]), part, (len(part),)) for part in parts])
    except Exception:  # a real fault will show again
        singly = observed.tolist() if isinstance(observed, np.ndarray) and observed.ndim == 1 else observed
        return np.array([ask(observation, range(state, state + 1), ()) for state, observation in enumerate(singly)])


def _batch_size(mdp: TabularMDP, agent: Any) -> int:
    width, space = mdp.n_actions, getattr(agent, "observation_space", None)
    has_table = hasattr(type(agent), "q_values") or "q_values" in getattr(agent, "__dict__", ())
    if isinstance(space, Space) and mdp.n_states > 100 and not has_table:
        width += flatdim(space)  # without a table, it presumably turns each state into a one-hot row
    size = min(mdp.n_states, max(1, _BATCH_ENTRIES // width))
    # With as many states as actions, an answer along the wrong axis would have the right shape.
    return size - 1 if size == mdp.n_actions > 1 else size


def _batch(observations: Any) -> Any:
    if isinstance(observations[0], Mapping):
        return {key: np.array([observation[key] for observation in observations]) for key in observations[0]}
    return np.asarray(observations)


@lru_cache(maxsize=64)
def _parameters(function: Callable) -> frozenset[str]:
    parameters = inspect.signature(function).parameters.values()
    return frozenset("**" if parameter.kind is parameter.VAR_KEYWORD else parameter.name for parameter in parameters)


class _ActorCritic(NamedTuple):
    """The policy of Stable-Baselines3's A2C or PPO, or of sb3-contrib's MaskablePPO."""

    policy: Any

    def action_probabilities(self, observation: Any, action_masks: Any = None) -> NDArray:
        policy, was_training = self.policy, self.policy.training
        masks = [action_masks] if "action_masks" in _parameters(type(policy).get_distribution) else []
        policy.set_training_mode(False)
        try:
            distribution = policy.get_distribution(policy.obs_to_tensor(observation)[0], *masks).distribution
        finally:
            policy.set_training_mode(was_training)
        chances = distribution.probs.detach().cpu().numpy().astype(float)
        return chances / chances.sum(axis=-1, keepdims=True)
