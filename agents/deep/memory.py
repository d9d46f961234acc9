"""Transitions in one array of records, for a replay buffer, a rollout or a log."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Discrete
from numpy.typing import NDArray
from torch import Tensor

from agents.deep.encoding import Encoder

MAX_BYTES = 16 * 2**30
_FIRST_ROOM = 64


class Batch(NamedTuple):
    """What a loss reads about the states visited and the actions taken. `masks` is None where all are available."""

    inputs: Tensor
    masks: Tensor | None
    actions: Tensor


def record_type(encoder: Encoder, action_space: Any) -> np.dtype:
    """An action is an index from 0, or a Gaussian's draw before clipping. `ends` includes time limits."""
    is_discrete = isinstance(action_space, Discrete)
    inputs, masks = (encoder.dtype, encoder.shape), (bool, (int(action_space.n) if is_discrete else 0,))
    fields = {
        "inputs": inputs,
        "masks": masks,
        "actions": np.int64 if is_discrete else (np.float32, (action_space.low.size,)),
        "rewards": np.float64,
        "next_inputs": inputs,
        "next_masks": masks,
        "continues": np.float64,  # 0 on termination, and otherwise 1
        "ends": bool,
        "streams": np.int32,
    }
    return np.dtype(list(fields.items()), align=True)


class Memory:
    """Grows as it fills. With a `capacity`, the newest transition then replaces the oldest."""

    def __init__(self, dtype: np.dtype, capacity: int | None = None) -> None:
        most = MAX_BYTES // dtype.itemsize
        if capacity and capacity > most:
            raise ValueError(f"{capacity:,} transitions exceed {MAX_BYTES >> 30} GiB: lower buffer_size to {most:,}")
        self._capacity, self._records = capacity or most, np.zeros(0, dtype)
        self.n_added = 0

    @property
    def records(self) -> NDArray:
        return self._records[: self.n_added]

    def append(self, record: tuple) -> None:
        position = self.n_added % self._capacity
        if position == len(self._records):
            room = min(max(position, _FIRST_ROOM), self._capacity - position)
            self._records = np.append(self._records, np.zeros(room, self._records.dtype))
        self._records[position] = record
        self.n_added += 1

    def sample(self, size: int, rng: np.random.Generator) -> NDArray:
        """Uniformly, with replacement."""
        records = self.records
        return records.take((rng.random(size) * len(records)).astype(np.int64))

    def drain(self) -> NDArray:
        """Empty the memory. What it held stays valid until the next `append`."""
        records, self.n_added = self.records, 0
        return records

    def fill(self, records: NDArray, n_added: int = 0) -> None:
        """Hold these instead. `n_added` tells where a ring that has wrapped round goes on."""
        self._records = records[-self._capacity :].astype(self._records.dtype)
        self.n_added = max(n_added, len(records)) if len(records) == self._capacity else len(self._records)


def tensor_of(array: NDArray, device: torch.device, dtype: Any = None) -> Tensor:
    """A contiguous copy."""
    return torch.from_numpy(np.array(array, dtype)).to(device)
