"""One-step control: Q(s,a) += α [r + γ v - Q(s,a)], where v is 0 at an end. The rules differ in v.

A time limit is no end, so it still bootstraps. Sutton & Barto (2018), §6.4 to §6.7.
"""

from typing import Any, NamedTuple

import numpy as np

from agents.environments import EnvLike
from agents.spaces import as_batch
from agents.td.acting import expected_value
from agents.td.agent import CompiledAgent
from agents.td.dice import roll
from agents.td.learner import (
    Learner,
    Transition,
    active,
    add,
    allowed,
    best_value,
    checked,
    entry,
    estimate,
    move_towards,
    read,
    step_size,
)
from agents.td.loops import compile_rule
from agents.td.on_policy import OnPolicyAgent
from gym_mdp.jit import inline
from gym_mdp.model.table import Floats


@inline
def q_learning(learner: Learner, memory: Any, step: Transition) -> float:
    ahead = 0.0 if step.terminated else best_value(learner, step.next_state)
    return move_towards(learner, step.state, step.action, step.reward + learner.gamma * ahead)


@inline
def sarsa(learner: Learner, memory: None, step: Transition) -> float:
    ahead = 0.0 if step.terminated else estimate(learner, step.next_state, step.next_action)
    return move_towards(learner, step.state, step.action, step.reward + learner.gamma * ahead)


@inline
def expected_sarsa(learner: Learner, memory: None, step: Transition) -> float:
    ahead = 0.0 if step.terminated else expected_value(learner, step.next_state)
    return move_towards(learner, step.state, step.action, step.reward + learner.gamma * ahead)


class Twins(NamedTuple):
    """Two estimates are kept as their mean, which is `weights`, plus or minus a gap."""

    gaps: Floats


@inline
def double_q_learning(learner: Learner, twins: Twins, step: Transition) -> float:
    side = 1.0 if roll(learner.dice) < 0.5 else -1.0
    ahead, best = 0.0, -np.inf
    for action in range(0 if step.terminated else learner.n_actions):
        mean, gap = estimate(learner, step.next_state, action), read(learner, twins.gaps, step.next_state, action)
        own = mean + side * gap if allowed(learner, step.next_state, action) else -np.inf
        ahead = mean - side * gap if own > best else ahead
        best = own if own > best else best
    own = estimate(learner, step.state, step.action) + side * read(learner, twins.gaps, step.state, step.action)
    error = checked(step.reward + learner.gamma * ahead - own)
    for item in range(*active(learner.features, step.state)):
        feature, value = entry(learner.features, item)
        weight = feature * learner.n_actions + step.action
        half = error * (step_size(learner, weight) * value) / 2
        add(learner.weights, weight, half)
        add(twins.gaps, weight, side * half)
    return error


class OneStepAgent(CompiledAgent):
    def update(
        self, state: Any, action: Any, reward: float, next_state: Any, terminated: bool = False, next_action: Any = None
    ) -> float:
        """Apply the rule to one transition, given as observations and actions, and return the TD error."""
        if not np.isfinite(reward):
            raise ValueError(f"reward must be finite, not {reward}")
        needs_next = self._rule.update is sarsa and not terminated
        if needs_next and next_action is None:
            raise ValueError("Sarsa's target is Q(next_state, next_action): pass next_action=")
        for observation in (state,) if next_state is None and terminated else (state, next_state):
            if not as_batch(self.observation_space, observation)[1]:
                raise ValueError(f"expected an observation of {self.observation_space}, not {observation!r}")
        first = self._state_of(state, self._now.item()[1])
        second = first if terminated and next_state is None else self._state_of(next_state, first)
        following = self._action_index(second, next_action) if needs_next else 0
        step = Transition(first, self._action_index(first, action), reward, second, following, terminated, False)
        self._make_room(1)
        return float(self._rule.update(self._learner, self._memory, step))

    def _states_in_use(self) -> int:
        return 3  # the one that awaits its step, and two for `update`

    def _action_index(self, state: int, action: Any) -> int:
        if not self.action_space.contains(action):
            raise ValueError(f"the action {action!r} is outside {self.action_space}")
        if not allowed(self._learner, state, index := int(action) - self._first_action):
            raise ValueError(f"state {state}: action {action} is not available")
        return index


class QLearning(OneStepAgent):
    """v = maxₐ Q(s',a). It learns Q* however it explores."""

    _rule = compile_rule(q_learning, acts_first=False)


class Sarsa(OneStepAgent, OnPolicyAgent):
    """v = Q(s',a'), for the action that it takes next. With `policy`, it estimates Q of that policy."""

    _rule = compile_rule(sarsa, acts_first=True)


class ExpectedSarsa(OneStepAgent, OnPolicyAgent):
    """v = Σₐ π(a|s') Q(s',a), for the policy by which it acts."""

    _rule = compile_rule(expected_sarsa, acts_first=False)


class DoubleQLearning(OneStepAgent):
    """A coin picks one of two estimates, Q₁, to update with v = Q₂(s', argmaxₐ Q₁(s',a)). `q_values` is their mean."""

    _rule = compile_rule(double_q_learning, acts_first=False)

    def __init__(self, env: EnvLike, **common: Any) -> None:
        super().__init__(env, **common)
        self._memory = Twins(np.zeros(self._weights.size))

    def _assign(self, weights: Floats) -> None:
        super()._assign(weights)
        if self._memory is not None:
            self._memory.gaps[:] = 0
