"""Modules from an encoder's inputs to a row of outputs: our own, and a user's made to fit."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agents.deep.encoding import Encoder
from agents.spaces import MAX_TABLE_SIZE
from gym_mdp.model.validation import check_choice, check_count

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "ReLU": torch.relu,
    "Tanh": torch.tanh,
    "Sigmoid": torch.sigmoid,
    "ELU": functional.elu,
    "GELU": functional.gelu,
    "SiLU": functional.silu,
    "LeakyReLU": functional.leaky_relu,
}
_LARGE_EMBEDDING = 2**18  # entries; beyond this, an update touches only the rows that its batch has read


class Network(nn.Module):
    """A multilayer perceptron whose first layer embeds the categories, and whose outputs start at 0.

    With no hidden layer on `Discrete` observations it is a table, in float64. Small networks spend their time on
    calls, so weights are kept as (inputs, outputs) and each layer is one operation.
    """

    def __init__(
        self, encoder: Encoder, widths: Sequence[int], activation: str, rng: np.random.Generator, may_be_sparse: bool
    ) -> None:
        super().__init__()
        n_embedded = encoder.n_rows * widths[0]
        if (size := n_embedded + sum(a * b for a, b in pairwise([encoder.n_numbers, *widths]))) > MAX_TABLE_SIZE:
            raise ValueError(f"the network would need {size:,} weights, and the limit is {MAX_TABLE_SIZE:,}")
        self.encoder, self.activation, self.depth = encoder, activation, len(widths)
        self.is_table = encoder.is_index and self.depth == 1
        self.is_sparse = may_be_sparse and n_embedded > _LARGE_EMBEDDING
        self.dtype = torch.float64 if self.is_table else torch.float32

        def add(name: str, layer: int, shape: tuple[int, ...], variance: float) -> None:
            spread = math.sqrt(3 * variance) if layer < self.depth - 1 else 0.0
            self.register_parameter(
                name, nn.Parameter(torch.tensor(rng.uniform(-spread, spread, shape)).to(self.dtype))
            )

        if encoder.n_categories:
            add("embedding", 0, (encoder.n_rows, widths[0]), 1 / encoder.n_categories)
        for layer, (inputs, outputs) in enumerate(pairwise([encoder.n_numbers, *widths])):
            if inputs:
                add(f"weight{layer}", layer, (inputs, outputs), 1 / inputs)
                add(f"bias{layer}", layer, (outputs,), 1 / (3 * inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        encoder, activate = self.encoder, ACTIVATIONS[self.activation]
        weights: Any = iter(self._parameters.values())
        if encoder.is_index:
            hidden = functional.embedding(inputs, next(weights), sparse=self.is_sparse)
        elif encoder.n_categories:
            rows, numbers = inputs.tensor_split([encoder.n_categories], dim=1)
            hidden = functional.embedding(rows.long(), next(weights), sparse=self.is_sparse).sum(dim=1)
            if encoder.n_numbers:
                hidden = hidden + numbers.float() @ next(weights) + next(weights)
        else:
            weight, bias = next(weights), next(weights)
            hidden = torch.addmm(bias, inputs if inputs.ndim == 2 else inputs.reshape(len(inputs), -1), weight)
        for _ in range(self.depth - 1):
            weight, bias = next(weights), next(weights)
            hidden = torch.addmm(bias, activate(hidden), weight)
        return hidden

    def scale_outputs(self, factor: float) -> None:
        for parameter in list(self.parameters())[-2 if self.depth > 1 else 0 :]:
            parameter.detach().mul_(factor)


class Adapter(nn.Module):
    """Feeds a user's module floats of its own type, with categories one-hot, or indices if it takes only those."""

    is_table = False

    def __init__(self, module: Any, encoder: Encoder, n_outputs: int) -> None:
        super().__init__()
        if not isinstance(module, nn.Module) or not (weights := trainable(module)):
            raise ValueError(f"network must be a torch.nn.Module that has weights to train, not {module!r:.80}")
        self.module, self.encoder, self.dtype = module.eval(), encoder, weights[0].dtype
        sample = torch.from_numpy(np.zeros((n_outputs + 1, *encoder.shape), encoder.dtype)).to(weights[0].device)
        complaints = []
        for self.takes_indices in (False, True)[: 1 + encoder.is_index]:
            try:
                if (shape := tuple(self(sample).shape)) == (len(sample), n_outputs):
                    return
                problem = f"gave {shape}"
            except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as error:
                problem = f"failed: {error}"
            fed = self._fed(sample)
            complaints.append(f"given {fed.dtype} of shape {tuple(fed.shape)}, it {problem}")
        raise ValueError(f"network must map n observations to shape (n, {n_outputs}); {'; '.join(complaints)}")

    def forward(self, inputs: Tensor) -> Tensor:
        return self.module(self._fed(inputs))

    def _fed(self, inputs: Tensor) -> Tensor:
        encoder = self.encoder
        if self.takes_indices:
            return inputs
        if not encoder.n_categories:
            return inputs.to(self.dtype)
        rows, numbers = inputs.reshape(len(inputs), -1).tensor_split([encoder.n_categories], dim=1)
        one_hot = inputs.new_zeros((len(inputs), encoder.n_rows), dtype=self.dtype).scatter_(1, rows.long(), 1.0)
        return torch.cat([one_hot, numbers.to(self.dtype)], dim=1) if encoder.n_numbers else one_hot


def trainable(module: nn.Module) -> list[Tensor]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def check_net_arch(net_arch: Any, parts: tuple[str, ...]) -> dict[str, list[int]]:
    """The hidden widths of each of an agent's networks, from one list for all or a dict such as Stable-Baselines3's."""
    by_part = net_arch if isinstance(net_arch, dict) else dict.fromkeys(parts, net_arch)
    if not all(isinstance(by_part.get(part), list | tuple) for part in parts):
        by_name = f", or a dict with one under each of {', '.join(parts)}" if len(parts) > 1 else ""
        raise ValueError(f"net_arch must be a list of layer widths such as [64, 64]{by_name}, not {net_arch!r}")
    return {part: [check_count("each width in net_arch", width) for width in by_part[part]] for part in parts}


def check_activation(activation_fn: Any) -> str:
    """The name of a class such as `nn.ReLU`, which a saved agent can hold."""
    is_torchs = any(activation_fn is getattr(nn, name) for name in ACTIVATIONS)
    return check_choice("activation_fn", activation_fn.__name__ if is_torchs else activation_fn, tuple(ACTIVATIONS))
