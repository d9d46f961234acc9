"""From observations to the states and features that a `Learner` reads: a table, a matrix, or tiles."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box
from numpy.typing import NDArray

from agents.spaces import StateIndex, is_finite
from agents.td.learner import Features
from gym_mdp.jit import inline, kernel
from gym_mdp.model.table import Floats, Integers
from gym_mdp.model.validation import as_numbers, check_count

MAX_TILES = 2**20  # beyond this, tiles are hashed and some share a weight
_UNBOUNDED = 1e30  # environments often write the largest float for infinity


@dataclass(frozen=True)
class TileCoding:
    """`n_tilings` shifted grids over a `Box`, each with `n_tiles` tiles a dimension; Sutton & Barto (2018), §9.5.4.

    `low` and `high` replace the space's bounds. An unbounded dimension is squashed by x / (1 + |x|).
    """

    n_tilings: int = 8
    n_tiles: int = 8
    low: Any = None
    high: Any = None

    def __post_init__(self) -> None:
        for name in ("n_tilings", "n_tiles"):
            object.__setattr__(self, name, check_count(name, getattr(self, name)))


class TableCoder:
    """One weight for each state and action."""

    features: Features | None = None
    largest_norm = 1.0  # of ‖x‖², by which default step sizes are divided

    def __init__(self, space: Space) -> None:
        self.index = StateIndex(space)
        self.n_states = self.n_features = self.index.n_states

    def state_of(self, observation: Any, previous: int) -> int:
        return self.index.of_one(observation)

    def read(self, batch: Any, weights: Floats) -> Floats:
        """Σᵢ xᵢ weights[i] for each observation."""
        return weights[self.index.of_batch(batch)]

    def fit(self, values: Floats) -> Floats:
        """The weights that come closest to a value for each state and action."""
        return values


class MatrixCoder(TableCoder):
    def __init__(self, space: Space, matrix: Any) -> None:
        import scipy.sparse as sp

        super().__init__(space)
        matrix = matrix if sp.issparse(matrix) else as_numbers("features", matrix)
        if matrix.ndim != 2 or matrix.shape[0] != self.n_states or not matrix.shape[1]:
            raise ValueError(f"features must have a row for each of {self.n_states} states, not shape {matrix.shape}")
        self.matrix = sp.csr_array(matrix, dtype=np.float64, copy=True)
        self.matrix.sum_duplicates()
        self.matrix.eliminate_zeros()
        if not np.isfinite(self.matrix.data).all() or not self.matrix.nnz:
            raise ValueError("features must be finite, and not all 0")
        self.n_features = matrix.shape[1]
        self.features = Features(
            self.matrix.indptr.astype(np.int64), self.matrix.indices.astype(np.int64), self.matrix.data
        )
        self.largest_norm = float(self.matrix.power(2).sum(axis=1).max())

    def read(self, batch: Any, weights: Floats) -> Floats:
        return self.matrix[self.index.of_batch(batch)] @ weights

    def fit(self, values: Floats) -> Floats:
        from scipy.sparse.linalg import lsqr

        return np.stack([lsqr(self.matrix, column, atol=1e-14, btol=1e-14)[0] for column in values.T], axis=1)


class TileCoder:
    """Each observation borrows the next of a few states in turn, and its tiles become that state's features."""

    def __init__(self, space: Space, tiling: TileCoding, n_states: int) -> None:
        if not isinstance(space, Box):
            raise ValueError(f"TileCoding needs Box observations; for {space}, leave features out or give a matrix")
        low, high = (
            np.broadcast_to(as_numbers(name, own if given is None else given), space.shape).ravel()
            for name, own, given in (("low", space.low, tiling.low), ("high", space.high, tiling.high))
        )
        if not (low <= high).all():
            raise ValueError(f"TileCoding's low must not exceed its high: {low} and {high}")
        squashed = (low < -_UNBOUNDED) | (high > _UNBOUNDED)
        low, high = (np.where(squashed, _squash(np.clip(end, -_UNBOUNDED, _UNBOUNDED)), end) for end in (low, high))
        self.axes = np.stack([low, tiling.n_tiles / np.where(high > low, high - low, 1), squashed], axis=1)
        self.n_tilings, self.n_tiles, self.n_states = tiling.n_tilings, tiling.n_tiles, n_states
        self.n_features = min(self.n_tilings * (self.n_tiles + 1) ** len(low), MAX_TILES)
        self.largest_norm = float(self.n_tilings)
        size = n_states * self.n_tilings
        self.features = Features(np.arange(0, size + 1, self.n_tilings), np.zeros(size, np.int64), np.ones(size))

    def state_of(self, observation: Any, previous: int) -> int:
        state = (previous + 1) % self.n_states
        self._tile(np.asarray(observation), self.features.columns, state)
        return state

    def read(self, batch: Any, weights: Floats) -> Floats:
        columns = np.empty(len(batch) * self.n_tilings, np.int64)
        self._tile(np.ascontiguousarray(batch, np.float64), columns, 0)
        return weights[columns.reshape(-1, self.n_tilings)].sum(axis=1)

    def fit(self, values: Floats) -> Floats:
        if np.ptp(values):
            raise ValueError("with TileCoding, initial_values must be one number")
        return values[:1] / self.n_tilings

    def _tile(self, points: NDArray, columns: Integers, first_row: int) -> None:
        _find_tiles(points.ravel(), self.axes, self.n_tilings, self.n_tiles, self.n_features, columns, first_row)


Coder = TableCoder | TileCoder


def coder_for(name: str, space: Space, features: Any, n_borrowed: int) -> Coder:
    """`n_borrowed` is how many of its latest states a rule needs to look at."""
    if isinstance(features, TileCoding):
        return TileCoder(space, features, n_borrowed)
    if isinstance(space, Box):
        raise ValueError(
            f"{space} has no finite list of states: call {name}(env, features=TileCoding()), "
            "with `from agents import TileCoding`"
        )
    if not is_finite(space):
        raise ValueError(f"{name} takes Discrete, MultiDiscrete, Tuple, Dict or Box observations, not {space}")
    return TableCoder(space) if features is None else MatrixCoder(space, features)


@inline
def _squash(values: Any) -> Any:
    return values / (1 + np.abs(values))


@kernel
def _find_tiles(
    points: NDArray, axes: Floats, n_tilings: int, n_tiles: int, n_features: int, columns: Integers, first_row: int
) -> None:
    """Tiling t is shifted by t (1, 3, 5, ...) / n_tilings of a tile, which avoids artefacts along the diagonal."""
    n_points, spare = divmod(len(points), len(axes))
    if spare or (first_row + n_points) * n_tilings > len(columns):
        raise ValueError("an observation does not have the shape of the observation_space")
    for point in range(n_points):
        tiles = columns[(first_row + point) * n_tilings :][:n_tilings]
        for tiling in range(n_tilings):
            tiles[tiling] = tiling
        for axis in range(len(axes)):
            x = float(points[point * len(axes) + axis])
            if not math.isfinite(x):
                raise ValueError("an observation is not finite")
            x = _squash(x) if axes[axis, 2] else x
            position = min(max((x - axes[axis, 0]) * axes[axis, 1], 0.0), n_tiles)
            for tiling in range(n_tilings):
                shift = tiling * (2 * axis + 1) % n_tilings / n_tilings
                tiles[tiling] = tiles[tiling] * (n_tiles + 1) + int(position + shift)
        if n_features == MAX_TILES:
            for tiling in range(n_tilings):
                tiles[tiling] = (tiles[tiling] * 0x1E3779B97F4A7C15 >> 40) & (MAX_TILES - 1)
