"""Tells Gymnasium about our environments, without importing them."""

import gymnasium as gym


def register_environments() -> None:
    gym.register("TabularMDP-v0", entry_point="gym_mdp.envs.tabular:TabularEnv")
