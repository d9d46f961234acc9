"""Agents, environments and checks that the tests of comparisons share."""

import random

import gymnasium as gym
import numpy as np
from pandas.testing import assert_frame_equal

from agents import Agent
from gym_mdp import TabularMDP


class Fixed(Agent):
    """Always takes one action."""

    def __init__(self, env, action=0, **common):
        super().__init__(env, **common)
        self.action = action

    def act(self, state):
        return self.action

    def update(self, state, action, reward, next_state, terminated):
        pass


class Careless(Fixed):
    """Draws from the global generators, even when it is asked to be deterministic."""

    def act(self, state):
        return (random.randrange(4) + np.random.randint(4)) % 4  # noqa: NPY002


class Broken(Fixed):
    def update(self, state, action, reward, next_state, terminated):
        if self.seed == 1:
            raise RuntimeError("<b>seed one</b> is unlucky")


class Endless(gym.Env):
    """Has no table and no end, and pays the action."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action), False, False, {}


def stay_or_leave(stay=-1.0, gamma=1.0):
    """Action 0 pays `stay` and stays. Action 1 pays -3 and ends."""
    transitions = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    return TabularMDP.from_arrays(
        transitions, [[stay, -3], [0, 0]], gamma=gamma, order="sas", terminal_states=[1], max_episode_steps=10
    )


def assert_same_scores(one, other):
    assert_frame_equal(one.runs.drop(columns="seconds"), other.runs.drop(columns="seconds"), check_exact=True)
    assert_frame_equal(one.episodes, other.episodes, check_exact=True)
