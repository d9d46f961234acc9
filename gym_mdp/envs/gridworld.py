"""Grid worlds from maps. Every cell is a state; those where nobody can stand, such as walls, are terminal."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mdp.envs.maps import SYMBOLS, Cells, read_map
from gym_mdp.model import grid as cell
from gym_mdp.model.assembly import Draft, assemble
from gym_mdp.model.grid import COMPASS, Grid
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats
from gym_mdp.model.validation import as_integers, check_finite, check_fraction

_HEADINGS = {
    "North": cell.NORTH,
    "South": cell.SOUTH,
    "East": cell.EAST,
    "West": cell.WEST,
    "Northeast": cell.NORTHEAST,
    "Northwest": cell.NORTHWEST,
    "Southeast": cell.SOUTHEAST,
    "Southwest": cell.SOUTHWEST,
}
_DEFAULT_REWARDS = {cell.GOAL: 1.0, cell.PIT: -1.0, cell.CLIFF: -100.0}


@dataclass
class Moves:
    """A world's outcomes by cell, action and way of slipping. A world with rules of its own edits them."""

    grid: Grid
    next_states: NDArray[np.int32]
    probabilities: Floats
    rewards: Floats

    def model(self, gamma: float) -> TabularMDP:
        n_states, n_actions, n_ways = self.next_states.shape
        states, actions = np.indices((n_states, n_actions), np.int32).reshape(2, -1)
        draft = Draft(
            states,
            actions,
            np.arange(0, self.next_states.size + 1, n_ways),
            self.next_states.ravel(),
            self.probabilities.ravel(),
            outcome_rewards=self.rewards.ravel(),
        )
        height, width = self.grid.shape
        columns = list(range(1, width + 1))
        starts = self.grid.kinds.ravel() == cell.START
        mdp = assemble(
            draft,
            n_states,
            n_actions,
            gamma=gamma,
            initial=starts / starts.sum() if starts.any() else None,
            terminal_states=~self.grid.open_cells.ravel(),
            state_labels=[(x, y) for y in range(height, 0, -1) for x in columns],
            action_labels=list(_HEADINGS)[:n_actions],
            max_episode_steps=4 * n_states,  # so that a random walk now and then crosses the map
        )
        mdp.grid = self.grid
        return mdp


def moves_on(
    layout: Any,
    *,
    slip: float = 0.0,
    step_reward: float = 0.0,
    rewards: Mapping[Any, float] | None = None,
    wind: Any = 0,
    king_moves: bool = False,
) -> Moves:
    """A move pays the reward of the cell where it ends. With the chance `slip` it veers, to either side alike."""
    cells = read_map(layout)
    headings = tuple(_HEADINGS.values())[: 8 if king_moves else 4]
    grid = Grid(tuple(cells.kinds.view(f"U{cells.kinds.shape[1]}").ravel().tolist()), headings)
    if not grid.open_cells.any():
        raise ValueError("the map has no floor or start to stand on")

    slip, side = check_fraction("slip", slip), len(COMPASS) // len(headings)
    turns = {turn: chance for turn, chance in [(0, 1 - slip), (-side, slip / 2), (side, slip / 2)] if chance}
    ways = [[headings.index(COMPASS[(COMPASS.index(aim) + turn) % 8]) for turn in turns] for aim in headings]
    targets = _targets(grid, wind)
    paid = _cell_rewards(cells, check_finite("step_reward", step_reward), rewards or {}).ravel()[targets]

    kinds = cells.kinds.ravel()
    if (cliff := kinds == cell.CLIFF).any():
        if len(starts := np.flatnonzero(kinds == cell.START)) != 1:
            raise ValueError(f"a cliff leads back to the start, so the map needs one S, not {len(starts)}")
        targets[cliff[targets]] = starts[0]
    chances = np.tile(list(turns.values()), (*targets.shape, 1))
    return Moves(grid, targets.take(ways, axis=1), chances, paid.take(ways, axis=1))


def _targets(grid: Grid, wind: Any) -> NDArray[np.int32]:
    """Where each heading leads from each cell. The wind of the column being left blows until a wall or the edge."""
    height, width = grid.shape
    wind = as_integers("wind", wind).astype(np.int64)
    if wind.shape not in ((), (width,)):
        raise ValueError(f"wind must be one number, or one for each of the {width} columns, not shape {wind.shape}")
    wall = grid.kinds == cell.WALL
    rows, columns = np.indices(grid.shape)
    highest = np.maximum.accumulate(np.where(wall, rows + 1, 0)).ravel()
    lowest = np.minimum.accumulate(np.where(wall, rows - 1, height - 1)[::-1])[::-1].ravel()
    here = rows * width + columns
    targets = np.empty((height, width, len(grid.headings)), np.int32)
    for action, (down, right) in enumerate(grid.headings):
        there = (rows + down).clip(0, height - 1) * width + (columns + right).clip(0, width - 1)
        blocked = wall.ravel()[there]
        there = np.where(blocked, here, there)
        row = (rows + down * ~blocked - wind).clip(highest[there], lowest[there])
        targets[..., action] = row * width + there % width
    return targets.reshape(height * width, -1)


def _cell_rewards(cells: Cells, step_reward: float, rewards: Mapping[Any, float]) -> Floats:
    """A reward for an (x, y) comes first, then a number on the map, then the reward for the kind of cell."""
    if not isinstance(rewards, Mapping):
        raise ValueError(f"rewards must map symbols such as 'G', or cells (x, y), to numbers, not {rewards!r:.80}")
    height, width = cells.kinds.shape
    by_kind, paid = dict(_DEFAULT_REWARDS), cells.rewards.copy()
    for key, reward in rewards.items():
        reward = check_finite(f"rewards[{key!r}]", reward)
        match key:
            case str() if SYMBOLS.get(key.upper(), cell.WALL) != cell.WALL:
                by_kind[SYMBOLS[key.upper()]] = reward
            case (x, y) if x in range(1, width + 1) and y in range(1, height + 1):
                paid[height - int(y), int(x) - 1] = reward
            case _:
                raise ValueError(f"rewards: {key!r} is not one of . S G P C, nor a cell (1, 1) to {(width, height)}")
    usual = np.select([cells.kinds == kind for kind in by_kind], list(by_kind.values()), step_reward)
    return np.where(np.isnan(paid), usual, paid)
