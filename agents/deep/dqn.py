"""Q-learning on stored transitions: minimise [r + γ Q⁻(s',a*) - Q(s,a)]², where Q⁻ is an earlier copy of Q.

a* is the best available action by Q⁻ (Mnih et al., 2015), or with `double` by Q (van Hasselt et al., 2016).
The error is squared, since Huber's loss would not find the mean of a skewed reward.
"""

import copy
from functools import partial
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from agents.deep.agent import one_of
from agents.deep.networks import Adapter, Network
from agents.deep.optimizer import Adam
from agents.deep.rollouts import RolloutAgent
from agents.deep.values import ValueAgent
from agents.environments import EnvLike
from agents.exploration import EpsilonGreedy
from agents.schedules import Exponential, Linear, Schedule
from agents.settings import setting
from gym_mdp.model.table import Flags
from gym_mdp.model.validation import check_count, check_fraction


class Transitions(NamedTuple):
    inputs: Tensor
    actions: Tensor  # (n, 1)
    rewards: Tensor
    discounts: Tensor  # γ, or 0 on termination
    next_inputs: Tensor
    next_masks: Tensor | None


def td_loss(network: nn.Module, target: nn.Module, batch: Transitions, double: bool) -> Tensor:
    with torch.no_grad():
        ahead = target(batch.next_inputs)
        ranking = network(batch.next_inputs) if double else ahead
        if batch.next_masks is not None:
            ranking = ranking.where(batch.next_masks, -torch.inf)
        best = ahead.gather(1, ranking.argmax(1, keepdim=True)) if double else ranking.amax(1, keepdim=True)
        targets = torch.addcmul(batch.rewards, batch.discounts, best)
    return functional.mse_loss(network(batch.inputs).gather(1, batch.actions), targets)


class ReplayAgent(RolloutAgent, ValueAgent):
    """Regresses Q on the targets of a frozen copy, over random batches from its memory."""

    double: bool = one_of(False, True)
    batch_size: int = setting(check_count)
    target_update_interval: int = setting(check_count)
    _activation, _prefers_table = "ReLU", False

    def __init__(self, env: EnvLike, *, double: bool, batch_size: int, interval: int, **common: Any) -> None:
        super().__init__(env, **common)
        self.double, self.batch_size, self.target_update_interval = double, batch_size, interval
        self._target = copy.deepcopy(self._body).requires_grad_(False)
        self._optimizer = Adam(self._body, td_loss, self._max_grad_norm, self._compiles)

    def _behave(self, inputs: NDArray, masks: Flags | None) -> tuple[Any, Any]:
        actions = self._explore(inputs, masks, self.lifetime_steps)
        return actions, [action + self._first_action for action in actions] if self._first_action else actions

    def _fit(self, records: NDArray) -> None:
        batch = Transitions(
            self._tensor(records["inputs"]),
            self._tensor(records["actions"][:, None]),
            self._tensor(records["rewards"][:, None], self._float),
            self._tensor(records["continues"][:, None] * self.gamma, self._float),
            self._tensor(records["next_inputs"]),
            self._mask(records["next_masks"]),
        )
        self._optimizer.step(self.step_size(), self._target, batch, self.double)

    def _refresh_target(self, tau: float = 1.0) -> None:
        torch._foreach_lerp_(list(self._target.parameters()), list(self._body.parameters()), tau)

    def _tensors(self) -> dict[str, list[Tensor]]:
        target = list(self._target.state_dict().values())
        return super()._tensors() | {"target": target, "optimizer": self._optimizer.state()}


def _check_train_freq(name: str, freq: Any) -> int:
    """Stable-Baselines3 also writes it as (4, "step")."""
    match freq:
        case (count, "step"):
            return check_count(name, count)
        case (_, "episode"):
            raise ValueError(f"{name} counts steps and not episodes: write {name}=4")
    return check_count(name, freq)


class DQN(ReplayAgent):
    """After `learning_starts` steps, it takes `gradient_steps` each time every environment has taken `train_freq`.

    `gradient_steps=-1` takes one for each step of an environment.
    The target network moves the share `tau` of the way to Q every `target_update_interval` steps.
    """

    learning_starts: int = setting(partial(check_count, minimum=0))
    train_freq: int = setting(_check_train_freq)
    gradient_steps: int = setting(partial(check_count, minimum=-1))
    tau: float = setting(check_fraction)
    _table_rate, _network_rate = Exponential(0.05, 0.002, 50_000), Exponential(2e-3, 1e-4, 50_000)
    _default_exploration = EpsilonGreedy(Linear(1.0, 0.05, 10_000))

    def __init__(
        self,
        env: EnvLike,
        *,
        double: bool = False,
        buffer_size: int = 100_000,
        batch_size: int = 64,
        learning_starts: int = 100,
        train_freq: int | tuple[int, str] | None = None,
        gradient_steps: int = 1,
        target_update_interval: int = 100,
        tau: float = 1.0,
        n_envs: int = 1,
        compile: bool = False,
        **common: Any,
    ) -> None:
        self._go_parallel(n_envs, compile)
        self.buffer_size = self._capacity = check_count("buffer_size", buffer_size)
        super().__init__(env, double=double, batch_size=batch_size, interval=target_update_interval, **common)
        self.train_freq = _check_train_freq("train_freq", max(1, 4 // n_envs) if train_freq is None else train_freq)
        self.learning_starts, self.gradient_steps, self.tau = learning_starts, gradient_steps, tau

    def _default_rate(self, body: Network | Adapter) -> Schedule:
        """Raw numbers need larger steps than categories, for longer, before the network tells states apart."""
        return Linear(5e-3, 1e-4, 100_000) if self._encoder.n_numbers else super()._default_rate(body)

    def _after_round(self, n_ended: int) -> None:
        step = self.lifetime_steps
        if step >= self.learning_starts and step // self.n_envs % self.train_freq == 0:
            for _ in range(self.train_freq * self.n_envs if self.gradient_steps == -1 else self.gradient_steps):
                self._fit(self._memory.sample(self.batch_size, self.rng))
        if step % self.target_update_interval < self.n_envs:
            self._refresh_target(self.tau)
