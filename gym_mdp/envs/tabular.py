"""Any model as a Gymnasium environment."""

from operator import index
from typing import Any

import gymnasium as gym
import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.sampling import draw_outcome, draw_start, nearest_pair, python_sampler
from gym_mdp.model.table import Flags


class TabularEnv(gym.Env[int, int]):
    """Observations and actions are a model's indices. All our environments are of exactly this class.

    An unavailable action is replaced by the nearest available one by index, the lower on a tie, and
    `info["invalid_action"]` says so. With `invalid_action="raise"` it is refused instead.
    """

    def __init__(self, mdp: TabularMDP, *, invalid_action: str = "nearest") -> None:
        if invalid_action not in ("nearest", "raise"):
            raise ValueError(f"invalid_action must be 'nearest' or 'raise', not {invalid_action!r}")
        self.mdp = mdp
        self.invalid_action = invalid_action
        self.observation_space = gym.spaces.Discrete(mdp.n_states)
        self.action_space = gym.spaces.Discrete(mdp.n_actions)
        self.s = int(mdp.initial.argmax())  # the state and the last action, under their toy-text names
        self.lastaction: int | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        if options and "state" in options:
            self.s = self.mdp.states.from_index_or_label(options["state"])
        else:
            self.s = draw_start(self.mdp.cached(python_sampler), self.np_random.random())
        self.lastaction = None
        return self.s, {"action_mask": self._mask()}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        sampler = self.mdp.cached(python_sampler)
        action = index(action)
        if not 0 <= action < sampler.n_actions:
            raise ValueError(f"action {action} is out of range: actions run from 0 to {sampler.n_actions - 1}")
        pair = nearest_pair(sampler, self.s, action)
        taken = sampler.actions[pair]
        if taken != action and self.invalid_action == "raise":
            self.mdp.outcomes(self.s, action)
        outcome = draw_outcome(sampler, pair, self.np_random.random())
        self.s, self.lastaction = sampler.next_states[outcome], taken
        info = {"action_mask": self._mask(), "invalid_action": taken != action}
        return self.s, sampler.rewards[outcome], sampler.terminated[outcome], False, info

    def action_masks(self) -> Flags:
        """Which actions are available now."""
        return self._mask().view(bool)

    def _mask(self) -> np.ndarray:
        first, end = self.mdp.table.pair_starts[self.s : self.s + 2]
        mask = np.zeros(self.mdp.n_actions, np.int8)
        mask[self.mdp.table.actions[first:end]] = 1
        return mask
