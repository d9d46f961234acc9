"""Actor-critic: θ += α Σₜ ∇log π(aₜ|sₜ) Âₜ by Adam, where Âₜ = Σₖ (γλ)ᵏ δₜ₊ₖ and V is fitted to V + Â.

Mnih et al. (2016), with the advantages of Schulman et al. (2016).
"""

from typing import Any

from torch import Tensor, nn

from agents.deep.agent import one_of
from agents.deep.critic import Critic, value_loss
from agents.deep.distributions import policy_loss
from agents.deep.memory import Batch
from agents.deep.policies import PolicyAgent
from agents.environments import EnvLike
from agents.schedules import check_amount
from agents.settings import setting
from gym_mdp.model.validation import check_count, check_fraction


def actor_critic_loss(
    networks: Any, batch: Batch, weights: Tensor, ent_coef: float, targets: Tensor, vf_coef: float
) -> Tensor:
    policy, critic = networks
    return policy_loss(policy, batch, weights, ent_coef).add(value_loss(critic, batch.inputs, targets), alpha=vf_coef)


class CriticAgent(PolicyAgent):
    """A policy beside a separate network for V."""

    _parts = "pi", "vf"

    def __init__(self, env: EnvLike, **common: Any) -> None:
        super().__init__(env, **common)
        self._critic = Critic(self._new_network(1, 1), self.device)

    def state_values(self, observation: Any) -> Any:
        """The critic's V, for one observation or for a batch."""
        with self._working():
            return self._ask(lambda batch, masks: self._critic.values(self._encoder.batch(batch)), observation, None)

    def _tensors(self) -> dict[str, list[Tensor]]:
        return super()._tensors() | {"critic": [*self._critic.network.parameters(), self._critic.scale]}


class ActorCritic(CriticAgent):
    """Updates both networks after `n_steps` steps of each environment. λ is `gae_lambda`.

    It leaves out the outer γᵗ of the true gradient, as is usual, so that late steps count as much as early ones.
    """

    n_steps: int = setting(check_count)
    gae_lambda: float = setting(check_fraction)
    ent_coef: float = setting(check_amount)
    vf_coef: float = setting(check_amount)
    normalize_advantage: bool = one_of(False, True)
    _table_rate, _network_rate = 0.02, 7e-4

    def __init__(
        self,
        env: EnvLike,
        *,
        n_steps: int = 16,
        gae_lambda: float = 0.8,
        ent_coef: float = 0.0,
        vf_coef: float = 1.0,
        normalize_advantage: bool = False,
        n_envs: int = 1,
        compile: bool = False,
        **common: Any,
    ) -> None:
        self._go_parallel(n_envs, compile)
        super().__init__(env, **common)
        self.n_steps, self.gae_lambda, self.ent_coef = n_steps, gae_lambda, ent_coef
        self.vf_coef, self.normalize_advantage = vf_coef, normalize_advantage
        self._optimizer = self._new_optimizer(nn.ModuleList([self._policy, self._critic.network]), actor_critic_loss)

    def _after_round(self, n_ended: int) -> None:
        if self._memory.n_added >= self.n_steps * self.n_envs:
            records = self._memory.drain()
            advantages, values = self._critic.advantages(records, self.gamma, self.gae_lambda)
            targets = self._critic.scaled(values + advantages)
            if self.normalize_advantage and len(records) > 1:
                advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            self._improve(records, advantages / len(records), self.ent_coef, targets, self.vf_coef)
