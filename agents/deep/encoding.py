"""Observations as the arrays that networks read."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import create_empty_array
from numpy.typing import NDArray

from agents.spaces import StateIndex, as_batch, leaves
from gym_mdp.model.validation import as_integers

_CATEGORIES, _NUMBERS = (Discrete, MultiDiscrete), (Box, MultiBinary)


class Encoder:
    """The input for a `Discrete` observation is its index, and for a `Box` it is the observation itself.

    Any other becomes a flat row: for each category its row in one shared embedding, and then the numbers.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        parts: list[Any] = [part for part, _ in leaves(space, create_empty_array(space))]
        if not all(isinstance(part, _CATEGORIES + _NUMBERS) for part in parts):
            raise ValueError(f"a network reads Box, Discrete, MultiDiscrete and MultiBinary observations, not {space}")
        categories = [part for part in parts if isinstance(part, _CATEGORIES)]
        index = StateIndex(Tuple(categories)) if categories else None
        self._starts, self._sizes = np.array((index.starts, index.sizes) if index else ((), ()), np.int64)
        self._offsets = self._sizes.cumsum() - self._sizes
        self.n_categories, self.n_rows = len(self._sizes), int(self._sizes.sum())
        self.n_numbers = sum(math.prod(part.shape) for part in parts if isinstance(part, _NUMBERS))
        self.is_index, self.is_box = isinstance(space, Discrete), isinstance(space, Box)
        self.shape: Any = space.shape if self.is_index or self.is_box else (self.n_categories + self.n_numbers,)
        self.dtype = np.dtype(np.int64 if self.is_index else np.float64 if categories else np.float32)
        self._is_plain = self.is_box and not _is_image(space)
        self._first = int(self._starts[0]) if self.is_index else 0

    def one(self, observation: Any) -> Any:
        """What `batch` gives for one observation, quickly."""
        if self._is_plain:
            return observation
        if self.is_index and 0 <= (index := observation - self._first) < self.n_rows:
            return index
        return self.batch(as_batch(self.space, observation)[0])[0]

    def batch(self, batch: Any) -> NDArray:
        digits, numbers = [], []
        for part, values in leaves(self.space, batch):
            columns = values.reshape(len(values), math.prod(values.shape[1:]))
            if isinstance(part, _CATEGORIES):
                digits.append(as_integers("observations", columns).astype(np.int64))
            elif np.isfinite(columns).all():
                numbers.append(columns / 255 if _is_image(part) else columns)
            else:
                raise ValueError(f"an observation must be finite, not {values[~np.isfinite(columns).all(axis=1)][0]}")
        if digits:
            given = np.hstack(digits)
            if (outside := ((given < self._starts) | (given >= self._starts + self._sizes)).any(axis=1)).any():
                raise ValueError(f"the observation {given[outside][0].squeeze()} is outside {self.space}")
            numbers.insert(0, given - self._starts + self._offsets)
        return np.hstack(numbers).astype(self.dtype).reshape(-1, *self.shape)


def _is_image(space: Any) -> bool:
    return isinstance(space, Box) and space.dtype == np.uint8 and len(space.shape) >= 2 and (space.high == 255).all()
