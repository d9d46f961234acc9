"""An environment and the episode that an agent has under way in it."""

from collections.abc import Callable
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np

from gym_mdp.envs.inspection import follows_table, is_plain_table, own_model, time_limits, wrappers
from gym_mdp.envs.limits import is_chosen
from gym_mdp.envs.tabular import TabularEnv
from gym_mdp.model.table import Flags


class Step(NamedTuple):
    action: Any
    observation: Any
    reward: SupportsFloat
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class Stream:
    """Others may use the environment between `pause` and `resume`.

    One that samples a table is then put back exactly where it was. In any other, the episode is given up.
    """

    _SAVED = "running", "observation", "action", "episode_return", "length", "_bookmark"

    def __init__(self, env: gym.Env, seed: int | None) -> None:
        self.env = env
        self.seed = seed  # for the first reset
        self.running = False  # the next reset waits until a step needs it
        self.observation: Any = None
        self.action: Any = None  # chosen for `observation`, and not yet taken
        self.episode_return, self.length = 0.0, 0
        self.last_step: Step | None = None
        self.core: Any = env.unwrapped
        self.limits: list[Any] = time_limits(env)
        self._mask_owner = _mask_owner(env)
        self._is_table = follows_table(self.core)
        self._has_reset = False
        self._bookmark: tuple[int, dict[str, Any]] | None = None  # a table's state and generator

    def reset(self) -> Any:
        self.observation, _ = self.env.reset(seed=self.seed)
        self.seed, self._has_reset = None, True
        self.running, self.episode_return, self.length = True, 0.0, 0
        return self.observation

    @property
    def is_masked(self) -> bool:
        return self._mask_owner is not None

    def mask(self) -> Flags | None:
        """The actions that are available now, or None if the environment cannot tell."""
        if (answer := self._mask_owner.action_masks()) is None:
            return None
        mask = np.array(answer, bool)
        space: Any = self.env.action_space
        if mask.shape != (space.n,) or not mask.any():
            raise ValueError(f"action_masks() must give {space.n} flags, at least one of them true, not {mask}")
        return mask

    def model_masks(self) -> Flags | None:
        """The masks of all states, where they are those of our own model."""
        relabels = gym.ObservationWrapper, gym.ActionWrapper
        mdp = own_model(self.env)
        if mdp is None or self._mask_owner is not self.core or any(isinstance(w, relabels) for w in wrappers(self.env)):
            return None
        spaces = gym.spaces.Discrete(mdp.n_states), gym.spaces.Discrete(mdp.n_actions)
        return mdp.action_mask if (self.env.observation_space, self.env.action_space) == spaces else None

    def never_ends(self) -> bool:
        """Whether it is certain that no episode ends, but for an agent's own restarts."""
        endless = isinstance(self.core, TabularEnv) and not self.core.mdp.table.terminated.any()
        is_limited = any(is_chosen(limit._max_episode_steps) for limit in self.limits)
        return endless and not is_limited and is_plain_table(self.env)

    def place(self, state: int) -> None:
        """Put a table environment in `state`, `length` steps into its episode."""
        self.core.s = state
        for limit in self.limits:
            limit._elapsed_steps = self.length

    def pause(self) -> None:
        if self._is_table and self._has_reset:
            self._bookmark = self._position()

    def resume(self) -> bool:
        """Return whether the episode under way, if there is one, can go on."""
        in_step = self._has_reset and not (self.running and any(t._elapsed_steps != self.length for t in self.limits))
        bookmark, self._bookmark = self._bookmark, None
        if bookmark is None or not self._is_table:
            return in_step
        if not in_step or self._position() != bookmark:
            self.env.reset(seed=0)  # wrappers may insist on a reset; the seed makes a generator of the usual kind
            self.seed, self._has_reset = None, True
            state, self.core.np_random.bit_generator.state = bookmark
            self.place(state)
        return True

    def state(self) -> dict[str, Any]:
        return {name.lstrip("_"): getattr(self, name) for name in self._SAVED}

    def restore(self, state: dict[str, Any]) -> None:
        for name in self._SAVED:
            setattr(self, name, state[name.lstrip("_")])

    def _position(self) -> tuple[int, dict[str, Any]]:
        return int(self.core.s), self.core.np_random.bit_generator.state


def _mask_owner(env: gym.Env) -> Any:
    """The outermost layer with `action_masks()`, unless its masks forbid nothing or are about other actions."""
    if not isinstance(env.action_space, gym.spaces.Discrete):
        return None
    for layer in (*wrappers(env), env.unwrapped):
        read: Callable | None = getattr(layer, "action_masks", None)
        if read is not None:
            is_ours = getattr(read, "__func__", None) is TabularEnv.action_masks
            idle = is_ours and not layer.mdp.is_masked  # type: ignore[attr-defined]
            return None if idle or layer.action_space != env.action_space else layer
    return None
