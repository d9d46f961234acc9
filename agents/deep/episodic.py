"""Policy gradients from whole episodes, and the "vanilla" one: θ += α Σₜ ∇log π(aₜ|sₜ) [Gₜ - V(sₜ)], by Adam."""

from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from agents.deep.actor_critic import CriticAgent
from agents.deep.agent import check_learning_rate, one_of
from agents.deep.critic import Critic, value_loss
from agents.deep.optimizer import Adam
from agents.environments import EnvLike
from agents.schedules import Exponential, Schedule, check_amount, curve_of, value_at
from agents.settings import setting
from gym_mdp.model.table import Floats
from gym_mdp.model.validation import check_count


class EpisodicAgent(CriticAgent):
    """Updates after each `episodes_per_update` episodes, and fits V by `value_steps` steps at `value_learning_rate`."""

    episodes_per_update: int = setting(check_count)
    value_steps: int = setting(check_count)
    value_learning_rate: Schedule = setting(check_learning_rate)
    _table_rate, _network_rate = Exponential(0.06, 0.01, 300_000), Exponential(2e-3, 2e-4, 300_000)

    def __init__(
        self,
        env: EnvLike,
        *,
        episodes_per_update: int = 1,
        value_steps: int = 5,
        value_learning_rate: Schedule | None = None,
        **common: Any,
    ) -> None:
        super().__init__(env, **common)
        self.episodes_per_update, self.value_steps = episodes_per_update, value_steps
        usual = 0.02 if self._critic.network.is_table else 2e-3
        self.value_learning_rate = usual if value_learning_rate is None else value_learning_rate
        self._value_optimizer = self._new_optimizer(self._critic.network, value_loss)

    def _learn_from(self, records: NDArray) -> None:
        raise NotImplementedError

    def _fit_values(self, critic: Critic, optimizer: Adam, records: NDArray, targets: Floats, steps: int) -> None:
        rate = value_at(curve_of(self.value_learning_rate), self.lifetime_steps)
        batch = self._tensor(records["inputs"]), critic.scaled(targets)
        for _ in range(steps):
            optimizer.step(rate, *batch)

    def _refit(self, records: NDArray, targets: Floats) -> None:
        self._fit_values(self._critic, self._value_optimizer, records, targets, self.value_steps)

    def _after_round(self, n_ended: int) -> None:
        if n_ended and self._memory.records["ends"].sum() >= self.episodes_per_update:
            self._learn_from(self._memory.drain())

    def _cut_episode(self) -> None:
        super()._cut_episode()
        self._after_round(1)

    def _budget(self, total_timesteps: int | None, total_episodes: int | None) -> dict[str, int]:
        self._check_that_episodes_end()
        return super()._budget(total_timesteps, total_episodes)

    def _check_that_episodes_end(self) -> None:
        if self._streams[0].never_ends():
            raise ValueError(
                f"{type(self).__name__} learns from whole episodes, and none ever ends here: "
                "make the environment with max_episode_steps=, or use ActorCritic"
            )

    def _tensors(self) -> dict[str, list[Tensor]]:
        return super()._tensors() | {"value_optimizer": self._value_optimizer.state()}


class VanillaPolicyGradient(EpisodicAgent):
    """The advantages are computed before V is refitted, and V stands in for the rest after a time limit.

    `value_target` is what V is fitted to: the `"return"` Gₜ, or for `"td"` r + γ V_old(s'). It leaves out the outer
    γᵗ of the true gradient, as is usual; `Reinforce` keeps it.
    """

    value_target: str = one_of("return", "td")
    ent_coef: float = setting(check_amount)
    _prefers_table = False  # a table's early choice stays for good in a state that the policy then avoids

    def __init__(self, env: EnvLike, *, value_target: str = "return", ent_coef: float = 0.0, **common: Any) -> None:
        super().__init__(env, **common)
        self.value_target, self.ent_coef = value_target, ent_coef

    def _learn_from(self, records: NDArray) -> None:
        advantages, values = self._critic.advantages(records, self.gamma, 1.0)
        errors = advantages if self.value_target == "return" else self._critic.advantages(records, self.gamma, 0.0)[0]
        self._refit(records, values + errors)
        self._improve(records, advantages / len(records), self.ent_coef)
