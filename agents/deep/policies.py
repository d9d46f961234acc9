"""Policies as distributions around a network's outputs, and the agents that act by one."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray
from torch import Tensor, nn

from agents.deep.memory import Batch
from agents.deep.optimizer import Adam, Loss, checked
from agents.deep.rollouts import RolloutAgent
from agents.environments import EnvLike
from agents.masks import best_allowed
from gym_mdp.model.table import Flags, Floats
from gym_mdp.model.validation import as_numbers, check_finite


class Softmax(nn.Module):
    """The outputs are logits. An unavailable action has probability 0."""

    def __init__(self, body: nn.Module, space: Discrete) -> None:
        super().__init__()
        self.body, self.first = body, int(space.start)

    def log_probabilities(self, outputs: Tensor, batch: Batch, with_entropy: bool = False) -> tuple[Tensor, Any]:
        """Of the actions taken, and the mean entropy if it is wanted."""
        logs = (outputs if batch.masks is None else outputs.where(batch.masks, -1e30)).log_softmax(1)
        taken = logs.gather(1, batch.actions[:, None])[:, 0]
        return taken, (logs.exp() * logs).sum() / -len(logs) if with_entropy else None

    def sample(self, outputs: NDArray, masks: Flags | None, rng: np.random.Generator) -> NDArray:
        return best_allowed(outputs + rng.gumbel(size=outputs.shape), masks)

    def mode(self, outputs: NDArray, masks: Flags | None) -> NDArray:
        return best_allowed(outputs, masks)

    def actions(self, samples: NDArray) -> NDArray:
        return samples + self.first


class Gaussian(nn.Module):
    """The outputs are means, and each dimension learns one standard deviation for all states.

    A draw is measured from the middle of the `Box`, in units of its half-width where that is below 1. The
    environment gets it clipped, but the score is that of the draw itself, so the gradient stays unbiased.
    """

    def __init__(self, body: Any, space: Box, log_std_init: float) -> None:
        super().__init__()
        self.body, self.space = body, space
        self.log_std = nn.Parameter(torch.full((space.low.size,), log_std_init, dtype=body.dtype))
        low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        bounded = np.isfinite(low) & np.isfinite(high)
        self.middle = np.clip(np.where(bounded, low, 0) / 2 + np.where(bounded, high, 0) / 2, low, high)
        self.unit = np.where(high > low, np.minimum(1.0, high / 2 - low / 2), 1.0)

    def log_probabilities(self, outputs: Tensor, batch: Batch, with_entropy: bool = False) -> tuple[Tensor, Any]:
        """Both leave out their constants."""
        spread = self.log_std.sum()
        return -0.5 * ((batch.actions - outputs) / self.log_std.exp()).square().sum(1) - spread, spread

    def sample(self, outputs: NDArray, masks: None, rng: np.random.Generator) -> NDArray:
        log_std = self.log_std.numpy(force=True)
        checked(math.exp(min(log_std.max(), 99)), "policy's standard deviation")
        return outputs + np.exp(log_std) * rng.standard_normal(outputs.shape)

    def mode(self, outputs: NDArray, masks: None) -> NDArray:
        return outputs

    def actions(self, samples: NDArray) -> NDArray:
        space = self.space
        wanted = (self.middle + self.unit * samples).reshape(-1, *space.shape)
        return np.minimum(np.maximum(wanted, space.low), space.high).astype(space.dtype)


Policy = Softmax | Gaussian


def policy_loss(policy: Policy, batch: Batch, weights: Tensor, ent_coef: float) -> Tensor:
    """-Σ weight · log π(a|s), less `ent_coef` times the mean entropy."""
    taken, entropy = policy.log_probabilities(policy.body(batch.inputs), batch, with_entropy=ent_coef > 0)
    gain = taken @ weights
    return -gain.add(entropy, alpha=ent_coef) if ent_coef > 0 else -gain


class PolicyAgent(RolloutAgent):
    """`initial_policy` is another such agent, perhaps a clone, whose network is copied to start from."""

    def __init__(
        self, env: EnvLike, *, initial_policy: "PolicyAgent | None" = None, log_std_init: float = 0.0, **common: Any
    ) -> None:
        if "log_std_init" in (policy_kwargs := common.get("policy_kwargs") or {}):
            common["policy_kwargs"] = policy_kwargs = dict(policy_kwargs)
            log_std_init = policy_kwargs.pop("log_std_init")
        if initial_policy is not None:
            common = self._shaped_like(initial_policy, common)
        super().__init__(env, **common)
        self._policy: Policy = (
            Softmax(self._body, self.action_space) if self._is_discrete else self._gaussian(log_std_init)
        )
        self._optimizer = self._new_optimizer(self._policy, policy_loss)
        if initial_policy is not None:
            self._start_from(initial_policy)

    @property
    def logits(self) -> Floats:
        """(S, A), for a table. On the CPU it is a view, so assigning to its entries changes the agent."""
        return self._table().numpy(force=True)

    @logits.setter
    def logits(self, logits: Any) -> None:
        table, logits = self._table(), as_numbers("logits", logits)
        if logits.shape != table.shape or not np.isfinite(logits).all():
            raise ValueError(f"logits must be finite and have shape {tuple(table.shape)}, not {logits!r:.80}")
        table.detach().copy_(self._tensor(logits))

    def _table(self) -> Any:
        if not (self._body.is_table and self._is_discrete):
            raise AttributeError("only a table has logits: that takes net_arch=[], and Discrete states and actions")
        return self._body.embedding

    @property
    def _is_discrete(self) -> bool:
        return isinstance(self.action_space, Discrete)

    def _new_optimizer(self, network: nn.Module, loss: Loss) -> Adam:
        """Gradients shrink as a policy improves, so Adam must soon forget how large they were."""
        return Adam(network, loss, self._max_grad_norm, self._compiles, beta2=0.99)

    def _gaussian(self, log_std_init: float) -> Gaussian:
        return Gaussian(self._body, self.action_space, check_finite("log_std_init", log_std_init)).to(self.device)

    def _count_outputs(self) -> int:
        space = self.action_space
        if not (self._is_discrete or (isinstance(space, Box) and space.dtype.kind == "f")):
            raise ValueError(f"{type(self).__name__} needs Discrete actions or a Box of floats, not {space}")
        return int(space.n) if self._is_discrete else space.low.size

    def _shaped_like(self, other: Any, common: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(other, PolicyAgent):
            raise ValueError(f"initial_policy must be a BehaviorCloning or policy-gradient agent, not {other!r:.80}")
        if common.keys() & {"network", "net_arch", "policy_kwargs"} or other.network is not other._body:
            return common
        return {"net_arch": other._widths["pi"], "activation_fn": other._activation_name} | common

    def _start_from(self, other: "PolicyAgent") -> None:
        self._check_spaces(other.observation_space, other.action_space)
        try:
            self._body.load_state_dict(other._body.state_dict())
        except RuntimeError:
            raise ValueError("initial_policy has another network: give this agent one of the same shape") from None
        del self._arguments["initial_policy"]

    def _improve(self, records: NDArray, weights: Floats, ent_coef: float = 0.0, *more: Any) -> None:
        """One step along Σ weight · ∇log π(a|s). `more` is for a loss with further terms."""
        self._optimizer.step(self._rate(), self._batch(records), self._tensor(weights, self._float), ent_coef, *more)

    def _behave(self, inputs: NDArray, masks: Flags | None, rng: np.random.Generator | None = None) -> tuple[Any, Any]:
        policy: Any = self._policy
        samples = policy.sample(self._outputs(inputs), masks, rng or self.rng)
        actions = policy.actions(samples)
        return samples, actions.tolist() if self._is_discrete else actions

    def _predict(self, batch: Any, masks: Any, deterministic: bool) -> NDArray:
        policy, outputs = self._policy, self._read(batch)
        chosen = policy.mode(outputs, masks) if deterministic else policy.sample(outputs, masks, self._predict_rng)
        return policy.actions(chosen)

    def _probabilities(self, batch: Any, masks: Flags | None) -> Floats:
        logits = np.where(True if masks is None else masks, self._read(batch), -np.inf)
        return torch.from_numpy(logits).softmax(1).numpy()

    def _tensors(self) -> dict[str, list[Tensor]]:
        return {"network": list(self._policy.state_dict().values()), "optimizer": self._optimizer.state()}
