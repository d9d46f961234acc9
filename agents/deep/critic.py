"""State values, and the returns and advantages that are computed with them."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from agents.deep.memory import tensor_of
from agents.deep.networks import Network
from agents.deep.optimizer import checked
from gym_mdp.jit import kernel
from gym_mdp.model.table import Flags, Floats


def value_loss(network: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    return functional.mse_loss(network.forward(inputs), targets)


class Critic:
    """V(s) = scale · network(s).

    The scale follows the largest targets, so that one learning rate suits rewards of any size. The last layer makes
    up for each change of it, as in van Hasselt et al. (2016), "Learning values across many orders of magnitude".
    """

    def __init__(self, network: Network, device: torch.device) -> None:
        self.network, self.device = network.to(device), device
        self.scale = torch.zeros((), dtype=torch.float64)

    def values(self, inputs: NDArray) -> Floats:
        outputs = self.network.forward(tensor_of(inputs, self.device))
        return outputs.numpy(force=True)[:, 0].astype(float) * self.scale.item()

    def scaled(self, targets: Floats) -> Tensor:
        """Targets for the network, whose scale first grows to fit them."""
        size, scale = checked(math.sqrt(targets @ targets / len(targets)), "return"), self.scale.item()
        if size > 2 * scale:
            self.network.scale_outputs(scale / size)
            self.scale.fill_(scale := size)
        return tensor_of(targets[:, None] / (scale or 1), self.device, float if self.network.is_table else np.float32)

    def advantages(self, records: NDArray, gamma: float, lam: float) -> tuple[Floats, Floats]:
        """Σₖ (γλ)ᵏ δₜ₊ₖ up to the end of the episode or of the records, and V(sₜ). A time limit still bootstraps."""
        both = self.values(np.concatenate([records["inputs"], records["next_inputs"]]))
        here, ahead = both[: len(records)], both[len(records) :]
        errors = records["rewards"] + gamma * records["continues"] * ahead - here
        return sums_ahead(records, errors, gamma * lam), here


def sums_ahead(records: NDArray, terms: Floats, decay: float) -> Floats:
    """For each step, Σₖ decayᵏ term(t + k) over the rest of its episode."""
    sums = np.array(terms, float)
    _accumulate(sums, records["ends"].copy(), records["streams"].copy(), decay)
    return sums


@kernel
def _accumulate(sums: Floats, ends: Flags, streams: NDArray, decay: float) -> None:
    later = np.zeros(streams.max() + 1)
    for step in range(len(sums) - 1, -1, -1):
        sums[step] += 0.0 if ends[step] else decay * later[streams[step]]
        later[streams[step]] = sums[step]
