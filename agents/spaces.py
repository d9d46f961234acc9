"""Observations one at a time or in batches, and finite observation spaces as rows of a table."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from gym_mdp.model.table import Integers
from gym_mdp.model.validation import as_integers

MAX_TABLE_SIZE = 200_000_000  # states times actions
_WHOLE = int, np.integer


def as_batch(space: Space, observation: Any) -> tuple[Any, bool]:
    """A batch, laid out as by a vector environment, and whether `observation` was a single one."""
    try:
        batch, singles = _as_batch(space, observation)
    except (TypeError, ValueError, LookupError):
        singles = set()
    if len(singles) != 1:
        from_reset = isinstance(observation, tuple) and observation and isinstance(observation[-1], dict)
        hint = "; `env.reset()` returns (observation, info), so pass its first item" if from_reset else ""
        raise ValueError(f"expected an observation of {space}, or a batch of them, not {observation!r:.100}{hint}")
    return batch, singles.pop()


def _as_batch(space: Space, observation: Any) -> tuple[Any, set[bool]]:
    if isinstance(space, Dict):
        if not isinstance(observation, Mapping):
            observation = {key: [item[key] for item in observation] for key in space.spaces}
        parts, singles = _as_batch(Tuple(space.values()), tuple(observation[key] for key in space.spaces))
        return dict(zip(space.spaces, parts, strict=True)), singles
    if isinstance(space, Tuple):
        if not isinstance(observation, tuple) and not np.isscalar(observation[0]):  # a list of observations
            observation = map(list, zip(*observation, strict=True))
        found = [_as_batch(*pair) for pair in zip(space.spaces, observation, strict=True)]
        return tuple(part for part, _ in found), set().union(*(singles for _, singles in found))
    array = np.asarray(observation)
    if array.dtype.kind not in "biuf" or space.shape not in (array.shape, array.shape[1:]):
        raise ValueError
    return (array[None], {True}) if array.shape == space.shape else (array, {False})


def unbatch(space: Space, batch: Any) -> Iterator[Any]:
    """The observations in a batch, with plain integers where the space is `Discrete`."""
    if isinstance(space, Discrete):
        return iter(batch.tolist())
    if isinstance(space, Tuple):
        return zip(*map(unbatch, space.spaces, batch), strict=True)
    return iterate(batch_space(space), batch)


def leaves(space: Space, value: Any) -> list[tuple[Space, Any]]:
    """The parts of a nested space, each with its part of an observation or of a batch."""
    if isinstance(space, Dict):
        return [leaf for key, part in space.items() for leaf in leaves(part, value[key])]
    if isinstance(space, Tuple):
        return [leaf for pair in zip(space.spaces, value, strict=True) for leaf in leaves(*pair)]
    return [(space, value)]


def is_finite(space: Space) -> bool:
    if isinstance(space, Dict | Tuple):
        return all(map(is_finite, space.values() if isinstance(space, Dict) else space))
    return isinstance(space, Discrete | MultiDiscrete | MultiBinary)


class StateIndex:
    """Numbers the observations of a finite space. They are read as digits, and the last varies fastest."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.starts, self.sizes = zip(*_digit_ranges(space), strict=True)
        self.n_states: int = math.prod(self.sizes)
        self._is_number = isinstance(space, Discrete)
        self._is_flat = isinstance(space, Tuple) and all(isinstance(part, Discrete) for part in space)

    def is_plain(self, observation: Any) -> bool:
        """Whether this is surely one observation, and no batch: a whole number, or a tuple of them."""
        if self._is_number:
            return isinstance(observation[()] if type(observation) is np.ndarray else observation, _WHOLE)
        fits = self._is_flat and type(observation) is tuple and len(observation) == len(self.sizes)
        return fits and all(isinstance(digit, _WHOLE) for digit in observation)

    def of_one(self, observation: Any) -> int:
        if self._is_number or self._is_flat:
            digits = [observation] if self._is_number else observation
        else:
            digits = [digit for _, part in leaves(self.space, observation) for digit in np.ravel(part).tolist()]
        state = 0
        for digit, start, size in zip(digits, self.starts, self.sizes, strict=True):
            if not start <= digit < start + size:
                raise ValueError(f"the observation {observation!r} is outside {self.space}")
            state = state * size + int(digit) - start
        return state

    def of_batch(self, batch: Any) -> Integers:
        columns = [part.reshape(len(part), math.prod(part.shape[1:])) for _, part in leaves(self.space, batch)]
        digits = as_integers("observations", np.concatenate(columns, axis=1))
        try:
            return np.ravel_multi_index(tuple((digits - self.starts).T), self.sizes)
        except ValueError:
            outside = ((digits < self.starts) | (digits >= np.add(self.starts, self.sizes))).any(axis=1)
            raise ValueError(f"the observation {digits[outside][0].squeeze()} is outside {self.space}") from None

    def all_observations(self) -> Any:
        """A batch with the observation of each state."""
        digits = np.indices(self.sizes).reshape(len(self.sizes), -1)
        return _from_digits(self.space, (digit + start for digit, start in zip(digits, self.starts, strict=True)))


def _digit_ranges(space: Space) -> list[tuple[int, int]]:
    """The start and size of each digit."""
    if isinstance(space, Discrete):
        return [(int(space.start), int(space.n))]
    if isinstance(space, MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    if isinstance(space, MultiBinary):
        return [(0, 2)] * math.prod(space.shape)
    assert isinstance(space, Dict | Tuple)
    return [span for part in (space.values() if isinstance(space, Dict) else space) for span in _digit_ranges(part)]


def _from_digits(space: Any, digits: Iterator[NDArray]) -> Any:
    if isinstance(space, Dict):
        return {key: _from_digits(part, digits) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(_from_digits(part, digits) for part in space)
    return np.stack([next(digits) for _ in range(math.prod(space.shape))], axis=1).reshape(-1, *space.shape)
