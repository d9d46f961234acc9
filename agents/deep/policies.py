"""Agents that act by a softmax or Gaussian policy, and improve it along weighted scores."""

import copy
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray
from torch import Tensor, nn

from agents.deep.distributions import IMPOSSIBLE, Gaussian, Policy, Softmax, policy_loss
from agents.deep.networks import Adapter
from agents.deep.optimizer import Adam, Loss
from agents.deep.rollouts import RolloutAgent
from agents.environments import EnvLike
from gym_mdp.model.table import Flags, Floats
from gym_mdp.model.validation import as_numbers, check_finite


class PolicyAgent(RolloutAgent):
    """`initial_policy` is another such agent, perhaps a clone, whose network is copied to start from."""

    _is_lent = False  # whether a caller may hold a view of the logits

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
        """(S, A), for a table. On the CPU, assigning to its entries changes the agent, until that next learns.

        Learning never changes an array that was read earlier, and nor does assigning new logits.
        """
        table, self._is_lent = self._table(), True
        return table.numpy(force=True)

    @logits.setter
    def logits(self, logits: Any) -> None:
        table = self._table()
        logits = as_numbers("logits", logits.numpy(force=True) if isinstance(logits, Tensor) else logits)
        if logits.shape != table.shape:
            raise ValueError(f"logits must have shape {tuple(table.shape)}, not {logits.shape}")
        if not (logits < np.inf).all():
            raise ValueError("logits must be finite or -inf, but some are NaN or +inf")
        table.data = self._tensor(np.maximum(logits, IMPOSSIBLE), float).contiguous()

    def _table(self) -> Any:
        if not self._has_logits:
            raise AttributeError("only a table has logits: that takes net_arch=[], and Discrete states and actions")
        return self._body.embedding

    @property
    def _has_logits(self) -> bool:
        return self._body.is_table and self._is_discrete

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
        given = {name for name, value in (common | (common.get("policy_kwargs") or {})).items() if value is not None}
        if "network" in given:
            return common
        if isinstance(other._body, Adapter):
            self._arguments["network"] = copy.deepcopy(other.network)
            return common | {"network": self._arguments["network"]}
        shape = {"net_arch": other._widths["pi"], "activation_fn": other._activation_name}
        return common | {name: value for name, value in shape.items() if name not in given}

    def _start_from(self, other: "PolicyAgent") -> None:
        self._check_spaces(other.observation_space, other.action_space)
        try:
            self._body.load_state_dict(other._body.state_dict())
        except RuntimeError:
            raise ValueError("initial_policy has another network: give this agent one of the same shape") from None
        if self.network is self._body and self._widths["pi"] and self._activation_name != other._activation_name:
            raise ValueError(f"initial_policy's weights are for activation_fn={other._activation_name!r}: use that one")
        del self._arguments["initial_policy"]

    def _improve(self, records: NDArray, weights: Floats, ent_coef: float = 0.0, *more: Any) -> None:
        """One step along Σ weight · ∇log π(a|s). `more` is for a loss with further terms."""
        if self._is_lent:  # leave the caller's view behind
            self._table().data, self._is_lent = self._table().detach().clone(), False
        batch = self._batch(records), self._tensor(weights, self._float)
        self._optimizer.step(self.step_size(), *batch, ent_coef, *more)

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
