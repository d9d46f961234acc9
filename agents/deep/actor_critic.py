"""Policy gradients with a learned value: θ += α Σₜ ∇log π(aₜ|sₜ) Âₜ, by Adam.

`VanillaPolicyGradient` and `ActorCritic` leave out the factor γᵗ of the true gradient, as is usual, so that late steps
count as much as early ones. `Reinforce` keeps it.
"""

from typing import Any, ClassVar

from numpy.typing import NDArray
from torch import Tensor

from agents.deep.agent import check_learning_rate
from agents.deep.critic import Critic
from agents.deep.policies import PolicyAgent
from agents.environments import EnvLike
from agents.schedules import Schedule, check_amount, curve_of, value_at
from agents.settings import setting
from gym_mdp.model.table import Floats
from gym_mdp.model.validation import check_choice, check_count, check_fraction


class CriticAgent(PolicyAgent):
    """A policy beside a separate network for V, which learns at `value_learning_rate`."""

    value_learning_rate: Schedule = setting(check_learning_rate)
    _parts = "pi", "vf"
    _value_rates: ClassVar[tuple[float, float]]  # of a table and of a network

    def __init__(self, env: EnvLike, *, value_learning_rate: Schedule | None = None, **common: Any) -> None:
        super().__init__(env, **common)
        self._critic = Critic(self._new_network(1, 1), self.device, self._max_grad_norm, self._compiles)
        default = self._value_rates[0 if self._critic.network.is_table else 1]
        self.value_learning_rate = default if value_learning_rate is None else value_learning_rate

    def state_values(self, observation: Any) -> Any:
        """The critic's V, for one observation or for a batch."""
        return self._ask(lambda batch, masks: self._critic.values(self._encoder.batch(batch)), observation, None)

    def _fit_values(self, records: NDArray, targets: Floats, steps: int = 1) -> None:
        rate = value_at(curve_of(self.value_learning_rate), self.lifetime_steps)
        self._critic.fit(records["inputs"], targets, rate, steps)

    def _tensors(self) -> dict[str, list[Tensor]]:
        return super()._tensors() | {"critic": self._critic.tensors()}


class EpisodicAgent(CriticAgent):
    """Updates after each `episodes_per_update` episodes, and then fits V by `value_steps` gradient steps."""

    episodes_per_update: int = setting(check_count)
    value_steps: int = setting(check_count)
    _value_rates = 0.02, 3e-3

    def __init__(self, env: EnvLike, *, episodes_per_update: int = 4, value_steps: int = 10, **common: Any) -> None:
        super().__init__(env, **common)
        self.episodes_per_update, self.value_steps = episodes_per_update, value_steps

    def _learn_from(self, records: NDArray) -> None:
        raise NotImplementedError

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


class VanillaPolicyGradient(EpisodicAgent):
    """Âₜ = Gₜ - V(sₜ), computed before V is refitted, and without the outer γᵗ. V stands in after a time limit.

    `value_target` is what V is fitted to: the `"return"` Gₜ, or for `"td"` r + γ V_old(s').
    """

    ent_coef: float = setting(check_amount)
    _table_rate, _network_rate = 0.1, 3e-3

    def __init__(self, env: EnvLike, *, value_target: str = "return", ent_coef: float = 0.0, **common: Any) -> None:
        super().__init__(env, **common)
        self.value_target, self.ent_coef = check_choice("value_target", value_target, ("return", "td")), ent_coef

    def _learn_from(self, records: NDArray) -> None:
        advantages, values = self._critic.advantages(records, self.gamma, 1.0)
        errors = advantages if self.value_target == "return" else self._critic.advantages(records, self.gamma, 0.0)[0]
        self._fit_values(records, values + errors, self.value_steps)
        self._improve(records, advantages / len(records), self.ent_coef)


class ActorCritic(CriticAgent):
    """Âₜ = Σₖ (γλ)ᵏ δₜ₊ₖ over `n_steps` steps of each environment, with λ = `gae_lambda`, and without the outer γᵗ.

    V is fitted to V + Â. Mnih et al. (2016) and Schulman et al. (2016).
    """

    n_steps: int = setting(check_count)
    gae_lambda: float = setting(check_fraction)
    ent_coef: float = setting(check_amount)
    _table_rate, _network_rate = 0.05, 1e-3
    _value_rates = 0.02, 1e-3

    def __init__(
        self,
        env: EnvLike,
        *,
        n_steps: int = 32,
        gae_lambda: float = 0.9,
        ent_coef: float = 0.0,
        n_envs: int = 1,
        compile: bool = False,
        **common: Any,
    ) -> None:
        self._go_parallel(n_envs, compile)
        super().__init__(env, **common)
        self.n_steps, self.gae_lambda, self.ent_coef = n_steps, gae_lambda, ent_coef

    def _after_round(self, n_ended: int) -> None:
        if self._memory.n_added >= self.n_steps * self.n_envs:
            records = self._memory.drain()
            advantages, values = self._critic.advantages(records, self.gamma, self.gae_lambda)
            self._fit_values(records, values + advantages)
            self._improve(records, advantages / len(records), self.ent_coef)
