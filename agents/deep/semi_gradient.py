"""Semi-gradient control: θ += α [Y - Q(s,a;θ)] ∇Q(s,a;θ), with no gradient through the target Y.

With traces, z = γλ z + α ∇Q(s,a;θ) and θ += [Y - Q(s,a;θ)] z. Sutton & Barto (2018), chapters 10 and 12.
On one-hot inputs these are the updates of `Sarsa`, `NStepSarsa`, `SarsaLambda`, `QLearning` and `QLambda`.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agents.deep.networks import Adapter, Network, trainable
from agents.deep.optimizer import checked, gradients_of
from agents.deep.values import ValueAgent
from agents.environments import EnvLike
from agents.exploration import EpsilonGreedy
from agents.schedules import Linear, Schedule, curve_of, value_at
from agents.settings import setting
from agents.spaces import as_batch
from gym_mdp.model.table import Flags
from gym_mdp.model.validation import check_count, check_finite, check_fraction

Visit = tuple[NDArray, Flags | None, int]  # a batch of one input, its mask, and the index of the action chosen there


class SemiGradientAgent(ValueAgent):
    lam: float = setting(check_fraction)
    n_steps = 1
    _is_on_policy: ClassVar[bool]
    _table_rate, _network_rate = 0.1, 0.003

    def __init__(self, env: EnvLike, *, lam: float = 0.0, **common: Any) -> None:
        self.lam = lam
        super().__init__(env, **common)
        self._weights = trainable(self._body)
        self._traces = [torch.zeros_like(weight) for weight in self._weights]
        self._has_traces = False
        self._waiting: list[tuple[Visit, float]] = []  # steps with their rewards, until their targets are known
        self._newest: Any = None  # the `Visit` whose outcome is awaited

    def update(
        self, state: Any, action: Any, reward: float, next_state: Any, terminated: bool = False, next_action: Any = None
    ) -> float:
        """Apply the one-step rule to a transition, given as observations and actions, and return the TD error."""
        if self.n_steps > 1 or self.lam:
            raise ValueError("update works on one step at a time, so it needs n_steps=1 and lam=0")
        needs_next = self._is_on_policy and not terminated
        if needs_next and next_action is None:
            raise ValueError("Sarsa's target is Q(next_state, next_action): pass next_action=")
        visit, following = self._visit(state, action), self._visit(next_state, next_action if needs_next else None)
        with self._working():
            ahead = 0.0 if terminated else self._worth(following)
            return self._move_towards(visit, check_finite("reward", reward) + self.gamma * ahead, self.lifetime_steps)

    def _hooks(self) -> tuple[Callable[[Any], Any], Callable[[Any, Any, bool, bool], Any]]:
        encoder, is_masked, step = self._encoder, self._streams[0].is_masked, self.lifetime_steps

        def look(observation: Any, chooses: bool) -> Visit:
            inputs, mask = np.array([encoder.one(observation)], encoder.dtype), self.action_mask if is_masked else None
            return inputs, mask, self._explore(inputs, mask, step)[0] if chooses else -1

        def begin(observation: Any) -> int:
            self._newest = look(observation, chooses=True)
            return self._newest[2] + self._first_action

        def react(observation: Any, reward: float, terminated: bool, truncated: bool) -> int:
            nonlocal step
            self._waiting.append((self._newest, float(reward)))
            self._newest = None if terminated else look(observation, chooses=self._is_on_policy)
            if terminated or truncated:
                self._finish_episode(step)
            elif len(self._waiting) == self.n_steps:
                self._settle(1, step)
            if not (terminated or truncated or self._is_on_policy):
                begin(observation)
            step += 1
            return self._first_action + (0 if terminated else self._newest[2])

        return begin, react

    def _settle(self, count: int, step: int) -> None:
        """Update the `count` oldest steps that wait, oldest first."""
        waiting, self._waiting = self._waiting, []
        targets = [0.0 if self._newest is None else self._worth(self._newest)]
        for _, reward in reversed(waiting):
            targets.append(reward + self.gamma * targets[-1])
        for visit, _ in waiting[:count]:
            self._move_towards(visit, targets.pop(), step)
        self._waiting = waiting[count:]

    def _worth(self, visit: Visit) -> float:
        """What the target bootstraps from."""
        inputs, mask, action = visit
        values = self._outputs(inputs)[0]
        return float(values[action] if self._is_on_policy else _best(values, mask))

    def _move_towards(self, visit: Visit, target: float, step: int) -> float:
        inputs, mask, action = visit
        with torch.enable_grad():
            outputs = self._body(torch.from_numpy(inputs).to(self.device))
            gradients = gradients_of(outputs[0, action], self._weights)
        values = outputs.numpy(force=True)[0]
        error = checked(target - float(values[action]), "TD error")
        rate = value_at(curve_of(self.learning_rate), step)  # `lifetime_steps` lags within a stretch
        if not self.lam:
            torch._foreach_add_(self._weights, gradients, alpha=rate * error)
            return error
        # Watkins's cut: what follows a non-greedy action says nothing about the greedy policy before it.
        carries = self._has_traces and (self._is_on_policy or values[action] == _best(values, mask))
        torch._foreach_mul_(self._traces, self.gamma * self.lam if carries else 0.0)
        torch._foreach_add_(self._traces, gradients, alpha=rate)
        torch._foreach_add_(self._weights, self._traces, alpha=error)
        self._has_traces = True
        return error

    def _finish_episode(self, step: int) -> None:
        try:
            if self._waiting:
                self._settle(len(self._waiting), step)
        finally:
            self._has_traces = False

    def _cut_episode(self) -> None:
        self._finish_episode(self.lifetime_steps)

    def _visit(self, observation: Any, action: Any) -> Visit:
        batch, _ = as_batch(self.observation_space, observation)
        masks = self._masks.of_batch(batch, None)
        mask, index = None if masks is None else masks[0], -1
        if action is not None:
            if not self.action_space.contains(action):
                raise ValueError(f"the action {action!r} is outside {self.action_space}")
            index = int(action) - self._first_action
            if mask is not None and not mask[index]:
                raise ValueError(f"state {observation}: action {action} is not available")
        return self._encoder.batch(batch), mask, index

    def _default_rate(self, body: Network | Adapter) -> Schedule:
        """A state that is visited again and again piles up a trace of α / (1 - γλ), which must not overshoot."""
        return super()._default_rate(body) * max(1 - self.gamma * self.lam, 0.01)  # type: ignore[operator]

    def _tensors(self) -> dict[str, list[Tensor]]:
        return super()._tensors() | {"traces": self._traces}

    def _knowledge(self) -> dict[str, Any]:
        return super()._knowledge() | {"episode": (self._waiting, self._newest, self._has_traces)}

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        super()._restore_knowledge(knowledge)
        self._waiting, self._newest, self._has_traces = knowledge["episode"]


def _best(values: NDArray, mask: Flags | None) -> float:
    return values.max() if mask is None else values[mask].max()


class SemiGradientSarsa(SemiGradientAgent):
    """Y = r + γ Q(s',a'), for the action that it takes next. `n_steps` puts more rewards in Y; `lam` adds traces."""

    _is_on_policy = True
    # Its values include the cost and the noise of exploring.
    _table_rate, _default_exploration = 0.04, EpsilonGreedy(Linear(0.3, 0.05, 30_000))

    def __init__(self, env: EnvLike, *, n_steps: int = 1, **common: Any) -> None:
        super().__init__(env, **common)
        self.n_steps = check_count("n_steps", n_steps)
        if self.n_steps > 1 and self.lam:
            raise ValueError("n_steps and lam are two ways to look ahead: give one of them")


class SemiGradientQLearning(SemiGradientAgent):
    """Y = r + γ maxₐ Q(s',a). `lam` adds Watkins's traces, which are cut at each action that is not greedy."""

    _is_on_policy = False
