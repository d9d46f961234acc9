"""Gradient steps by torch's autograd and Adam, which stop at divergence before it reaches the weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from agents.base import DivergenceError
from agents.deep.networks import trainable

_LARGEST = 1e18  # its square still fits a float32

Loss = Callable[..., Tensor]  # a pure function of a network and a batch


class Adam:
    """Uses torch's functional Adam: the class costs a second to import, and as much per step as a small network."""

    def __init__(self, network: nn.Module, loss: Loss, max_grad_norm: float | None, compile: bool) -> None:
        self.network, self.loss, self.max_grad_norm, self.compile = network, loss, max_grad_norm, compile
        self.weights = trainable(network)
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.steps = [torch.zeros((), device=weight.device) for weight in self.weights]

    def step(self, learning_rate: float, *batch: Any) -> None:
        gradients = gradients_of(self.loss(self.network, *batch), self.weights)
        rows = {}
        for index, gradient in enumerate(gradients):
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                rows[index], gradients[index] = gradient.indices()[0], gradient.values()
        norm = checked(torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))).item(), "gradient")
        if self.max_grad_norm and norm > self.max_grad_norm:
            torch._foreach_mul_(gradients, self.max_grad_norm / norm)
        with torch.no_grad():
            whole = self.weights, self.means, self.squares
            parts = [[t[rows[i]] if i in rows else t for i, t in enumerate(ts)] for ts in whole] if rows else whole
            weights, means, squares = parts
            gradients = [gradient.contiguous() for gradient in gradients]
            adam(weights, gradients, means, squares, [], self.steps, fused=True, lr=learning_rate, **_SETTINGS)
            for index, touched in rows.items():
                for tensors, part in zip(whole, parts, strict=True):
                    tensors[index][touched] = part[index]

    def state(self) -> list[Tensor]:
        return [*self.means, *self.squares, *self.steps]


_SETTINGS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
_SETTINGS |= {"amsgrad": False, "maximize": False}


def gradients_of(output: Tensor, weights: list[Tensor]) -> list[Tensor]:
    """With zeros for a weight that plays no part. It leaves `.grad` alone."""
    return list(torch.autograd.grad(output, weights, materialize_grads=True))


def checked(size: float, name: str) -> float:
    if not abs(size) < _LARGEST:
        raise DivergenceError(
            f"the {name} is {size:.3g}, so learning has diverged. The likely cause is too large a learning_rate; "
            "others are rewards or observations that are huge or not finite, and off-policy bootstrapping itself"
        )
    return size
