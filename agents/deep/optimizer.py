"""Gradient steps by torch's autograd and Adam, which stop at divergence before it reaches the weights."""

import warnings
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch._utils import _flatten_dense_tensors as flatten
from torch.optim.adam import adam

from agents.base import DivergenceError
from agents.deep.networks import trainable

_LARGEST = 1e18  # its square still fits a float32
_ADAM: dict[str, Any] = {"eps": 1e-8, "weight_decay": 0.0, "amsgrad": False, "maximize": False, "fused": True}

Loss = Callable[..., Tensor]  # a pure function of a network and a batch


class Adam:
    """torch's functional Adam, on all gradients as one vector.

    The class `torch.optim.Adam` takes a second to import, and more per step than a small network's backward pass.
    """

    def __init__(
        self, network: nn.Module, loss: Loss, max_grad_norm: float | None, compile: bool = False, beta2: float = 0.999
    ) -> None:
        self.settings: dict[str, Any] = _ADAM | {"beta1": 0.9, "beta2": beta2}
        self.objective, self.max_grad_norm, self.compile = _Objective(network, loss), max_grad_norm, compile
        self.weights = trainable(network)
        self.means = torch.zeros_like(flatten([weight.detach() for weight in self.weights]))
        self.squares, self.count = torch.zeros_like(self.means), torch.zeros((), device=self.means.device)

    def step(self, learning_rate: float, *batch: Any) -> None:
        """Call it with gradients off."""
        if self.compile:
            gradient = _compiled()(self.objective, batch)
        else:
            with torch.enable_grad():
                gradients = gradients_of(self.objective.forward(*batch), self.weights)
            if any(part.is_sparse for part in gradients):
                self._step_sparsely(learning_rate, gradients)
                return
            gradient = flatten(gradients)
        change, parts = self._change
        self._adam(learning_rate, change.zero_(), gradient, self.means, self.squares)
        torch._foreach_add_(self.weights, parts)

    def state(self) -> list[Tensor]:
        return [self.means, self.squares, self.count]

    def _step_sparsely(self, learning_rate: float, gradients: list[Tensor]) -> None:
        """The rows that the batch has not read wait, momentum and all."""
        gradients = [part.coalesce() if part.is_sparse else part for part in gradients]
        rows = [part.indices()[0] if part.is_sparse else ... for part in gradients]
        gradients = [part.values() if part.is_sparse else part for part in gradients]
        wholes = [_split(moments, self.weights) for moments in (self.means, self.squares)]
        means, squares = (flatten([part[own] for part, own in zip(whole, rows, strict=True)]) for whole in wholes)
        self._adam(learning_rate, change := torch.zeros_like(means), flatten(gradients), means, squares)
        change += flatten([weight[own] for weight, own in zip(self.weights, rows, strict=True)])
        for whole, new in zip([self.weights, *wholes], [change, means, squares], strict=True):
            for part, own, values in zip(whole, rows, _split(new, gradients), strict=True):
                part[own] = values.to(part.dtype)

    def _adam(self, learning_rate: float, change: Tensor, gradient: Tensor, means: Tensor, squares: Tensor) -> None:
        gradient = gradient.contiguous()
        length = checked(gradient.dot(gradient).item() ** 0.5, "gradient")
        if self.max_grad_norm and length > self.max_grad_norm:
            gradient = gradient * (self.max_grad_norm / length)
        adam([change], [gradient], [means], [squares], [], [self.count], lr=learning_rate, **self.settings)

    @cached_property
    def _change(self) -> tuple[Tensor, list[Tensor]]:
        """Room for a step, and each weight's view of it."""
        change = torch.zeros_like(self.means)
        return change, _split(change, self.weights)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_change"}  # a copy's views come apart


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


def _split(vector: Tensor, like: list[Tensor]) -> list[Tensor]:
    return [part.view(own.shape) for part, own in zip(vector.split([own.numel() for own in like]), like, strict=True)]


class _Objective(nn.Module):
    """A loss as a module, so that `torch.func` can put the forward and backward passes into one graph."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, *batch: Any) -> Tensor:
        return self.loss(self.network, *batch)

    def gradient(self, batch: tuple) -> Tensor:
        weights = {name: weight for name, weight in self.named_parameters() if weight.requires_grad}
        gradients = torch.func.grad(lambda tried: torch.func.functional_call(self, tried, batch))(weights)
        return torch.cat([part.ravel() for part in gradients.values()])


@cache
def _compiled() -> Callable[[_Objective, tuple], Tensor]:
    """A small network's time goes into calls, so the graph makes them from C++."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of torch's own imports
        return torch.compile(_Objective.gradient, dynamic=False, options={"cpp_wrapper": True, "size_asserts": False})
