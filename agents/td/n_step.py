"""Multi-step returns: Q(sₜ,aₜ) moves towards rₜ₊₁ + γ rₜ₊₂ + ... + γⁿ⁻¹ rₜ₊ₙ + γⁿ Q(sₜ₊ₙ,aₜ₊ₙ), at time t + n.

When an episode ends, the steps that still wait get their shorter returns. Sutton & Barto (2018), §7.2 and §5.3.
"""

from typing import Any, NamedTuple

import numpy as np

from agents.environments import EnvLike
from agents.td.defaults import LONG_RETURNS
from agents.td.learner import Learner, Transition, estimate, move_towards
from agents.td.loops import compile_rule
from agents.td.on_policy import OnPolicyAgent
from gym_mdp.jit import inline
from gym_mdp.model.table import Floats, Integers
from gym_mdp.model.validation import check_count

MAX_STEPS = 1_000_000
LONGEST_EPISODE = 20_000  # of `MonteCarlo`; a longer one is learned in pieces, each as if truncated


class Window(NamedTuple):
    """A ring of the steps that wait for their return."""

    states: Integers
    actions: Integers
    rewards: Floats
    span: Integers  # where the oldest is, and how many there are
    slides: bool  # whether a full ring gives up its oldest step, or all of them


@inline
def n_step_sarsa(learner: Learner, window: Window, step: Transition) -> float:
    newest = _position(window, window.span[1])
    window.states[newest], window.actions[newest], window.rewards[newest] = step.state, step.action, step.reward
    window.span[1] += 1
    is_over, is_full = step.terminated or step.truncated, window.span[1] == len(window.states)
    if not (is_over or is_full):
        return 0.0
    ahead = 0.0 if step.terminated else estimate(learner, step.next_state, step.next_action)
    return settle(learner, window, ahead, 1 if window.slides and not is_over else window.span[1])


@inline
def settle(learner: Learner, window: Window, ahead: float, count: int) -> float:
    """Update the `count` oldest steps, oldest first. `ahead` is the value of what follows the newest."""
    for age in range(window.span[1] - 1, -1, -1):
        position = _position(window, age)
        ahead = window.rewards[position] + learner.gamma * ahead
        if age < count:
            window.rewards[position] = ahead
    error = 0.0
    for _ in range(count):
        oldest = window.span[0]
        window.span[0], window.span[1] = _position(window, 1), window.span[1] - 1
        error = move_towards(learner, window.states[oldest], window.actions[oldest], window.rewards[oldest])
    return error


@inline
def _position(window: Window, age: int) -> int:
    position = window.span[0] + age
    return position - len(window.states) if position >= len(window.states) else position


class _WindowAgent(OnPolicyAgent):
    _rule = compile_rule(n_step_sarsa, acts_first=True)
    _defaults = LONG_RETURNS

    def __init__(self, env: EnvLike, size: int, slides: bool, **common: Any) -> None:
        states, actions, span = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(2, np.int64)
        self._memory = Window(states, actions, np.zeros(size), span, slides)
        super().__init__(env, **common)

    def _states_in_use(self) -> int:
        return len(self._memory.states) + 2

    def _cut_episode(self) -> None:
        _, state, action = self._now.item()
        try:
            if waiting := self._memory.span[1]:
                settle(self._learner, self._memory, estimate(self._learner, state, action), waiting)
        finally:
            self._forget_episode()

    def _forget_episode(self) -> None:
        self._memory.span[:] = 0


class NStepSarsa(_WindowAgent):
    """Sarsa with `n_steps` rewards in each target."""

    def __init__(self, env: EnvLike, *, n_steps: int = 4, **common: Any) -> None:
        if check_count("n_steps", n_steps) > MAX_STEPS:
            raise ValueError(f"n_steps must be at most {MAX_STEPS:,}; for whole episodes, use MonteCarlo")
        self._arguments["n_steps"] = int(n_steps)
        super().__init__(env, int(n_steps), True, **common)

    @property
    def n_steps(self) -> int:
        return len(self._memory.states)


class MonteCarlo(_WindowAgent):
    """Every-visit Monte Carlo control: it waits for the episode's end. At a time limit, Q stands in for the rest."""

    def __init__(self, env: EnvLike, **common: Any) -> None:
        super().__init__(env, LONGEST_EPISODE, False, **common)
