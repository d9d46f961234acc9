"""Where a model's states lie, for models that are grids. Only pictures depend on it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FLOOR, START, GOAL, PIT, CLIFF, WALL = KINDS = tuple(".SGPC#")

# Each is (rows down, columns right).
NORTH, SOUTH, EAST, WEST = (-1, 0), (1, 0), (0, 1), (0, -1)
NORTHEAST, NORTHWEST, SOUTHEAST, SOUTHWEST = (-1, 1), (-1, -1), (1, 1), (1, -1)
COMPASS = NORTH, NORTHEAST, EAST, SOUTHEAST, SOUTH, SOUTHWEST, WEST, NORTHWEST
ARROWS = dict(zip(COMPASS, "↑↗→↘↓↙←↖", strict=True))


class Grid(NamedTuple):
    """State `row * width + column` is a cell, counted from the top left."""

    rows: tuple[str, ...]  # one of `KINDS` for each cell
    headings: tuple[tuple[int, int], ...]  # a point of the compass for each action

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @property
    def kinds(self) -> NDArray[np.str_]:
        """(height, width)"""
        return np.array(self.rows).view("U1").reshape(self.shape)

    @property
    def open_cells(self) -> NDArray[np.bool_]:
        """(height, width), true where an agent can stand and choose."""
        return np.isin(self.kinds, (FLOOR, START))
