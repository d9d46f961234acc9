"""Policies as distributions around a network's outputs, and the loss whose gradient is their weighted score."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from agents.deep.memory import Batch
from agents.deep.optimizer import checked
from agents.masks import best_allowed
from gym_mdp.model.table import Flags

IMPOSSIBLE = -1e30  # as a logit; -inf would make the entropy NaN


class Softmax(nn.Module):
    """The outputs are logits. An unavailable action has probability 0."""

    def __init__(self, body: nn.Module, space: Discrete) -> None:
        super().__init__()
        self.body, self.first = body, int(space.start)

    def surprisals(self, outputs: Tensor, batch: Batch, with_entropy: bool = False) -> tuple[Tensor, Any]:
        """-log π of the actions taken, and the mean entropy if it is wanted."""
        logs = (outputs if batch.masks is None else outputs.where(batch.masks, IMPOSSIBLE)).log_softmax(1)
        taken = functional.nll_loss(logs, batch.actions, reduction="none")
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

    def surprisals(self, outputs: Tensor, batch: Batch, with_entropy: bool = False) -> tuple[Tensor, Any]:
        """Both leave out their constants."""
        spread = self.log_std.sum()
        return 0.5 * ((batch.actions - outputs) / self.log_std.exp()).square().sum(1) + spread, spread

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
    taken, entropy = policy.surprisals(policy.body.forward(batch.inputs), batch, with_entropy=ent_coef > 0)
    loss = taken.dot(weights)
    return loss.sub(entropy, alpha=ent_coef) if ent_coef > 0 else loss
