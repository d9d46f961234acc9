"""Small environments whose every step is known."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from gym_mdp import TabularMDP


def chain(rewards, *, gamma, ends=True, limit=None):
    """One action, which moves right and pays the next reward. The last state ends the episode or pays 0 for ever."""
    n = len(rewards)
    transitions = np.eye(n + 1)[np.minimum(np.arange(n + 1) + 1, n)][:, None]
    mdp = TabularMDP.from_arrays(
        transitions, np.append(rewards, 0.0), gamma=gamma, order="sas", initial=0, terminal_states=[n] if ends else None
    )
    return gym.make("TabularMDP-v0", mdp=mdp, max_episode_steps=limit)


def random_model(seed, *, n_states=6, n_actions=3, masked=False, gamma=0.8, limit=12):
    rng = np.random.default_rng(seed)
    mask = rng.random((n_states, n_actions)) < (0.6 if masked else 2)
    mask[np.arange(n_states), rng.integers(n_actions, size=n_states)] = True
    return TabularMDP.from_arrays(
        rng.dirichlet(np.ones(n_states), (n_states, n_actions)),
        rng.normal(size=(n_states, n_actions)),
        gamma=gamma,
        order="sas",
        terminal_states=[n_states - 1],
        action_mask=mask,
        max_episode_steps=limit,
    )


def random_env(seed, **options):
    return gym.make("TabularMDP-v0", mdp=random_model(seed, **options), invalid_action="raise")


class Recorder(gym.Wrapper):
    """Keeps (state, action, reward, next_state, terminated, truncated) of every step."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **options):
        self.state, info = super().reset(**options)
        return self.state, info

    def step(self, action):
        result = super().step(action)
        self.steps.append((self.state, action, result[1], result[0], *result[2:4]))
        self.state = result[0]
        return result

    def episodes(self):
        """The finished ones."""
        ends = [index + 1 for index, step in enumerate(self.steps) if step[4] or step[5]]
        return [self.steps[first:end] for first, end in zip([0, *ends], ends, strict=False)]


class Quiz(gym.Env):
    """Shows one of two observations, pays 1 for the matching one of the actions 5 and 6, and ends."""

    action_space = Discrete(2, start=5)

    def __init__(self, space, questions):
        self.observation_space, self.questions = space, questions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(2))
        return self.questions[self.answer], {}

    def step(self, action):
        assert action in (5, 6)
        return self.questions[0], float(action == 5 + self.answer), True, False, {}
