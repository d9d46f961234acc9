"""The classic grid worlds. Each also takes the options of `moves_on`. Examples are Sutton & Barto's (2018)."""

from typing import Any

import numpy as np

from gym_mdp.envs.gridworld import Moves, moves_on
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.validation import check_count, check_finite


def grid_world(layout: Any = None, gamma: float = 0.9, **options: Any) -> TabularMDP:
    """Any map, or else the 3x3 world of Shen Shen's lecture (MIT 6.7900)."""
    return (_lecture_moves(options) if layout is None else moves_on(layout, **options)).model(gamma)


def _lecture_moves(options: dict[str, Any]) -> Moves:
    """Acting in (3, 3) pays 1 and in (3, 2) pays -10. One in five moves from (3, 2) to (3, 3) ends in (2, 3)."""
    moves = moves_on(["..."] * 3, **options)
    beside, corner, below = 1, 2, 5
    moves.rewards[corner], moves.rewards[below] = 1, -10
    astray = np.zeros(moves.probabilities.shape)
    astray[below] = 0.2 * moves.probabilities[below] * (moves.next_states[below] == corner)
    return Moves(
        moves.grid,
        np.dstack([moves.next_states, np.full_like(moves.next_states, beside)]),
        np.dstack([moves.probabilities - astray, astray]),
        np.dstack([moves.rewards, moves.rewards]),
    )


def jump_grid(edge_reward: float = -1.0, gamma: float = 0.9, **options: Any) -> TabularMDP:
    """Example 3.5: any action in two cells of the top row pays, and jumps down."""
    moves = moves_on(["....."] * 5, **options)
    moves.rewards[moves.next_states == np.arange(25)[:, None, None]] = check_finite("edge_reward", edge_reward)
    for origin, target, reward in (1, 21, 10), (3, 13, 5):
        moves.next_states[origin], moves.rewards[origin] = target, reward
    return moves.model(gamma)


def corner_grid(size: int = 4, step_reward: float = -1.0, gamma: float = 1.0, **options: Any) -> TabularMDP:
    """Example 4.1: two opposite corners end the episode."""
    size = check_count("size", size, minimum=2)
    layout = ["G".ljust(size, "."), *["." * size] * (size - 2), "G".rjust(size, ".")]
    return _shortest_path(layout, step_reward, gamma, **options)


def windy_grid(
    wind: Any = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0), step_reward: float = -1.0, gamma: float = 1.0, **options: Any
) -> TabularMDP:
    """Example 6.5, and with `king_moves=True` Exercise 6.9."""
    calm = ["." * 10] * 3
    return _shortest_path([*calm, "S......G..", *calm], step_reward, gamma, wind=wind, **options)


def cliff(step_reward: float = -1.0, gamma: float = 1.0, **options: Any) -> TabularMDP:
    """Example 6.6: a fall pays -100 and leads back to the start."""
    return _shortest_path([*["." * 12] * 3, "SCCCCCCCCCCG"], step_reward, gamma, **options)


def dyna_maze(gamma: float = 0.95, **options: Any) -> TabularMDP:
    """Example 8.1."""
    layout = [
        ".......#G",
        "..#....#.",
        "S.#....#.",
        "..#......",
        ".....#...",
        ".........",
    ]
    return moves_on(layout, **options).model(gamma)


def four_by_three(slip: float = 0.2, step_reward: float = -0.04, gamma: float = 1.0, **options: Any) -> TabularMDP:
    """Russell & Norvig, Artificial Intelligence: A Modern Approach, 4th edition."""
    return moves_on(["...G", ".#.P", "S..."], slip=slip, step_reward=step_reward, **options).model(gamma)


def _shortest_path(layout: Any, step_reward: float, gamma: float, rewards: Any = None, **options: Any) -> TabularMDP:
    """The step into the goal pays like any other."""
    rewards = {"G": step_reward, **(rewards or {})}
    return moves_on(layout, step_reward=step_reward, rewards=rewards, **options).model(gamma)
