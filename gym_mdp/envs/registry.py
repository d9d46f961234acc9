"""Tells Gymnasium about our environments, without importing them."""

from typing import NamedTuple

import gymnasium as gym

from gym_mdp.envs.limits import UsualLimit

NAMESPACE = "gym_mdp"


class Problem(NamedTuple):
    builder: str  # "module:function" in `gym_mdp.envs.catalogue`
    max_episode_steps: int  # unless the builder's model has a longer limit
    description: str


PROBLEMS = {
    "GridWorld": Problem("grids:grid_world", 100, "The 3x3 world of MIT's lecture, or any map given as layout="),
    "JumpGrid": Problem("grids:jump_grid", 100, "5x5 grid with two cells that pay and jump (Sutton & Barto 3.5)"),
    "CornerGrid": Problem("grids:corner_grid", 200, "4x4 grid that ends in two corners (Sutton & Barto 4.1)"),
    "WindyGrid": Problem("grids:windy_grid", 10_000, "Cross a grid in an upward wind (Sutton & Barto 6.5)"),
    "Cliff": Problem("grids:cliff", 1_000, "Walk along a cliff (Sutton & Barto 6.6)"),
    "DynaMaze": Problem("grids:dyna_maze", 10_000, "6x9 maze with one reward at its end (Sutton & Barto 8.1)"),
    "FourByThree": Problem("grids:four_by_three", 200, "Slippery 4x3 world with two exits (Russell & Norvig)"),
    "CarRental": Problem("operations:car_rental", 100, "Move cars between two rental sites (Sutton & Barto 4.2)"),
    "Gambler": Problem("learning:gambler", 1_000, "Bet on a coin to reach a goal (Sutton & Barto 4.3)"),
    "RandomWalk": Problem("learning:random_walk", 10_000, "A chain to predict, with no choices (Sutton & Barto 6.2)"),
    "MaximizationBias": Problem("learning:maximization_bias", 100, "Noise that fools Q-learning (Sutton & Barto 6.7)"),
    "RiverSwim": Problem("learning:river_swim", 100, "A large reward that lies upstream (Strehl & Littman)"),
    "Bandit": Problem("learning:bandit", 100, "One state and Bernoulli arms"),
    "Forest": Problem("operations:forest", 100, "Let a forest grow, or cut it before a fire (MDP Toolbox)"),
    "Inventory": Problem("operations:inventory", 100, "Order stock against random demand (Puterman 3.2)"),
    "JobSearch": Problem("operations:job_search", 1_000, "Accept a wage, or wait for a better offer (McCall)"),
    "BusEngine": Problem("operations:bus_engine", 1_000, "When to replace a bus engine (Rust 1987)"),
}
_OWN_MODEL = "TabularMDP"
_ALSO_WITHOUT_NAMESPACE = "GridWorld", _OWN_MODEL


def descriptions() -> dict[str, str]:
    """The shortest id of each environment, with a line about it."""
    lines = {name: problem.description for name, problem in PROBLEMS.items()}
    lines[_OWN_MODEL] = "Your own model, or its file, given as mdp="
    return {_ids(name)[0]: line for name, line in lines.items()}


def register_environments() -> None:
    for name in *PROBLEMS, _OWN_MODEL:
        for env_id in _ids(name):
            gym.register(
                env_id,
                entry_point="gym_mdp.envs.entry_points:make",
                vector_entry_point="gym_mdp.envs.entry_points:make_vector",
                max_episode_steps=UsualLimit(PROBLEMS[name].max_episode_steps) if name in PROBLEMS else None,
                disable_env_checker=True,  # it slows every step, and one class serves all these ids
                kwargs={"problem": name} if name in PROBLEMS else {},
            )


def _ids(name: str) -> list[str]:
    return [f"{name}-v0"] * (name in _ALSO_WITHOUT_NAMESPACE) + [f"{NAMESPACE}/{name}-v0"]
