"""What all torch agents share: their networks, device and threads, and how their tensors are saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from agents.base import Agent
from agents.deep.encoding import Encoder
from agents.deep.memory import tensor_of
from agents.deep.networks import Adapter, Network, check_activation, check_net_arch
from agents.environments import EnvLike
from agents.saving import restore_array
from agents.schedules import Schedule, VisitCount, check_schedule
from agents.settings import setting
from gym_mdp.model.validation import check_choice

_HIDDEN = 64, 64
_SMALL_NETWORK = 500_000  # multiplications for each observation; below this, threads and a GPU only add delay
_CHUNK = 4096  # observations in one forward pass


def check_learning_rate(name: str, schedule: Any) -> Schedule:
    if isinstance(schedule, VisitCount):
        raise ValueError(f"{name}: a network's weights have no visits to count; use a number, Linear or Exponential")
    return check_schedule(name, schedule)


def one_of(*choices: Any) -> Any:
    """A `setting` with these values."""
    return setting(partial(check_choice, choices=choices))


class TorchAgent(Agent):
    """`network` is any module from n observations to (n, outputs), and is trained in place.

    Without one, the agent builds its own from `net_arch`, the hidden widths, and `activation_fn`. `policy_kwargs`
    may hold both. `device="auto"` is the CPU, unless the network is large and there is a GPU.
    """

    learning_rate: Schedule = setting(check_learning_rate)

    # What a subclass defines
    _parts: ClassVar[tuple[str, ...]]  # Stable-Baselines3's names for its networks, the one that acts first
    _activation: ClassVar[str] = "Tanh"
    _prefers_table: ClassVar[bool] = True  # on Discrete observations
    _table_rate: ClassVar[Schedule]
    _network_rate: ClassVar[Schedule]
    _compiles = False

    def __init__(
        self,
        env: EnvLike,
        *,
        learning_rate: Schedule | None = None,
        network: nn.Module | None = None,
        net_arch: Any = None,
        activation_fn: Any = None,
        policy_kwargs: dict[str, Any] | None = None,
        device: str | torch.device = "auto",
        **common: Any,
    ) -> None:
        super().__init__(env, **common)
        self._encoder = Encoder(self.observation_space)
        net_arch, activation_fn = _merged(policy_kwargs or {}, net_arch=net_arch, activation_fn=activation_fn)
        if network is not None and net_arch is not None and len(self._parts) == 1:
            raise ValueError("give either your own network or net_arch, not both")
        if net_arch is None:
            net_arch = () if self._prefers_table and self._encoder.is_index and network is None else _HIDDEN
        self._widths = check_net_arch(net_arch, self._parts)
        self._activation_name = check_activation(activation_fn or self._activation)
        n_outputs = self._count_outputs()
        body = self._new_network(0, n_outputs) if network is None else Adapter(network, self._encoder, n_outputs)
        self._is_small = _cost_of(body) < _SMALL_NETWORK
        self.device = _choose_device(device, next(body.parameters()).device, self._is_small)
        self._body = body.to(self.device)
        self._float = np.float64 if body.dtype == torch.float64 else np.float32
        self.learning_rate = self._default_rate(body) if learning_rate is None else learning_rate
        for name in "device", "policy_kwargs":
            self._arguments.pop(name, None)
        self._arguments["activation_fn"] = self._activation_name
        if network is None or len(self._parts) > 1:
            self._arguments["net_arch"] = self._widths

    @property
    def network(self) -> nn.Module:
        """The module that gives action values, logits or means."""
        return self._body.module if isinstance(self._body, Adapter) else self._body

    def _count_outputs(self) -> int:
        """How many the network has. Raises `ValueError` for an action space that does not suit."""
        raise NotImplementedError

    def _tensors(self) -> dict[str, list[Tensor]]:
        """All that learning changes in place."""
        return {"network": list(self._body.state_dict().values())}

    def _new_network(self, part: int, n_outputs: int) -> Network:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(3, part)))
        widths = *self._widths[self._parts[part]], n_outputs
        return Network(self._encoder, widths, self._activation_name, rng, may_be_sparse=not self._compiles)

    def _default_rate(self, body: Network | Adapter) -> Schedule:
        return self._table_rate if body.is_table else self._network_rate

    def _outputs(self, inputs: NDArray) -> NDArray:
        if len(inputs) > _CHUNK:
            return np.concatenate([self._outputs(inputs[i : i + _CHUNK]) for i in range(0, len(inputs), _CHUNK)])
        return self._body.forward(torch.from_numpy(inputs).to(self.device)).numpy(force=True)

    def _read(self, batch: Any) -> NDArray:
        """The outputs for a batch of observations, in float64."""
        with self._working():
            return self._outputs(self._encoder.batch(batch)).astype(float)

    def _tensor(self, array: NDArray, dtype: Any = None) -> Tensor:
        return tensor_of(array, self.device, dtype)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """All tensor work runs in here: without gradients unless asked, and for a small network on one thread."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if self._is_small else threads)
        try:
            with torch.no_grad():
                yield
        finally:
            torch.set_num_threads(threads)

    def _advance(self, steps: int, episodes: int, stepwise: bool) -> None:
        with self._working():
            self._run(steps, episodes, stepwise)

    def _run(self, steps: int, episodes: int, stepwise: bool) -> None:
        super()._advance(steps, episodes, stepwise)

    def _give_up_episodes(self) -> None:
        with self._working():
            super()._give_up_episodes()

    def _knowledge(self) -> dict[str, Any]:
        return {name: [tensor.numpy(force=True) for tensor in group] for name, group in self._tensors().items()}

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        for name, group in self._tensors().items():
            if len(group) != len(knowledge[name]):
                raise ValueError(f"the saved agent's {name} has {len(knowledge[name])} tensors, not {len(group)}")
            for tensor, saved in zip(group, knowledge[name], strict=True):
                restore_array(name, array := tensor.numpy(force=True).copy(), saved)
                tensor.detach().copy_(torch.from_numpy(array))


def _merged(policy_kwargs: dict[str, Any], **direct: Any) -> list[Any]:
    for name in policy_kwargs:
        if name not in direct:
            raise ValueError(f"policy_kwargs may hold {' and '.join(direct)}, not {name!r}")
        if direct[name] is not None:
            raise ValueError(f"{name} is given twice, once inside policy_kwargs")
    return list((direct | policy_kwargs).values())


def _cost_of(body: nn.Module) -> int:
    """Roughly the multiplications for one observation. An embedding is only looked up."""
    embeddings = {id(module.weight) for module in body.modules() if isinstance(module, nn.Embedding)}
    dense = [weight for name, weight in body.named_parameters() if name != "embedding" and id(weight) not in embeddings]
    is_convolutional = any(isinstance(module, nn.Conv2d | nn.Conv3d) for module in body.modules())
    return _SMALL_NETWORK if is_convolutional else sum(weight.numel() for weight in dense)


def _choose_device(asked: Any, present: torch.device, is_small: bool) -> torch.device:
    if asked == "auto":
        return torch.device("cuda") if present.type == "cpu" and not is_small and torch.cuda.is_available() else present
    try:
        device = torch.device(asked)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or such as 'cuda:1', not {asked!r}")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device={asked!r}, but torch finds {torch.cuda.device_count()} GPUs; use device='auto'")
    return device
