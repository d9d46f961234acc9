"""Any model as a Gymnasium environment."""

from bisect import bisect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import index
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gym_mdp.model.mdp import Outcome, TabularMDP
from gym_mdp.model.sampling import draw_start, nearest_pair, python_sampler
from gym_mdp.model.table import Flags, Floats
from gym_mdp.model.validation import check_choice

if TYPE_CHECKING:
    from gym_mdp.envs.rendering import Renderer

INVALID_ACTION_RULES = "nearest", "raise"


class TabularEnv(gym.Env[Any, Any]):
    """Observations and actions are a model's indices. All our environments are of exactly this class.

    An unavailable action is replaced by the nearest available one by index, the lower on a tie, and
    `info["invalid_action"]` says so. With `invalid_action="raise"` it is refused instead.
    """

    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, mdp: TabularMDP, *, render_mode: str | None = None, invalid_action: str = "nearest") -> None:
        self.render_mode = check_choice("render_mode", render_mode, (None, *self.metadata["render_modes"]))
        self.invalid_action = check_choice("invalid_action", invalid_action, INVALID_ACTION_RULES)
        self.observation_space = gym.spaces.Discrete(mdp.n_states)
        self.action_space = gym.spaces.Discrete(mdp.n_actions)
        self.s = int(mdp.initial.argmax())  # the state and the last action, under their toy-text names
        self.lastaction: int | None = None
        self._use(mdp)

    def _use(self, mdp: TabularMDP) -> None:
        self._mdp, self._sampler = mdp, mdp.cached(python_sampler)
        self._every_action = np.ones(mdp.n_actions, np.int8)
        self._renderer: Renderer | None = None

    @property
    def mdp(self) -> TabularMDP:
        return self._mdp

    @property
    def P(self) -> Mapping[int, Mapping[int, list[Outcome]]]:
        """`P[state][action]` lists what `step` may do, as (probability, next_state, reward, terminated)."""
        actions = range(self.mdp.n_actions)
        return _View(range(self.mdp.n_states), lambda state: _View(actions, partial(self._outcomes, state)))

    @property
    def initial_state_distrib(self) -> Floats:
        return self.mdp.initial

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        """Draw a start, or take `options["state"]`: an index or a label."""
        super().reset(seed=seed)
        if options and "state" in options:
            self.s = self.mdp.states.from_index_or_label(options["state"])
        else:
            self.s = draw_start(self._sampler, self.np_random.random())
        self.lastaction = None
        if self.render_mode == "human":
            self.render()
        return self.s, {"action_mask": self._mask()}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        sampler = self._sampler
        try:
            known = 0 <= (action := index(action)) < sampler.n_actions
        except TypeError:
            known = False
        if not known:
            raise ValueError(f"an action is an integer from 0 to {sampler.n_actions - 1}, not {action!r}")
        pair = nearest_pair(sampler, self.s, action)
        taken = sampler.actions[pair]
        if taken != action and self.invalid_action == "raise":
            raise self.mdp.unavailable(self.s, action)
        starts = sampler.outcome_starts  # this search is `draw_outcome`'s, done in C
        outcome = bisect(sampler.cumulative, self.np_random.random(), starts[pair], starts[pair + 1] - 1)
        self.s, self.lastaction = sampler.next_states[outcome], taken
        if self.render_mode == "human":
            self.render()
        info = {"action_mask": self._mask(), "invalid_action": taken != action}
        return self.s, sampler.rewards[outcome], sampler.terminated[outcome], False, info

    def action_masks(self) -> Flags:
        """Which actions are available now."""
        return self._mask().view(bool)

    def render(self) -> Any:
        if self.render_mode is None:
            return gym.logger.warn("there is nothing to render without gym.make(..., render_mode=...)")
        if self._renderer is None:
            from gym_mdp.envs.rendering import Renderer

            self._renderer = Renderer(self.mdp, self.render_mode, self.metadata["render_fps"])
        return self._renderer.render(self.s, self.lastaction)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sampler": None, "_renderer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._use(self._mdp)

    def _mask(self) -> NDArray[np.int8]:
        """A fresh array, since callers keep it."""
        sampler = self._sampler
        if not sampler.masked:
            return self._every_action.copy()
        mask = np.zeros(sampler.n_actions, np.int8)
        mask.put(self._mdp.table.actions[sampler.pair_starts[self.s] : sampler.pair_starts[self.s + 1]], 1)
        return mask

    def _outcomes(self, state: int, action: int) -> list[Outcome]:
        return self.mdp.outcomes(state, self._sampler.actions[nearest_pair(self._sampler, state, action)])


class _View(Mapping):
    """A read-only dictionary whose values are computed when they are asked for."""

    def __init__(self, keys: range, value: Callable[[int], Any]) -> None:
        self._keys, self._value = keys, value

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, int | np.integer) or int(key) not in self._keys:
            raise KeyError(key)
        return self._value(int(key))

    def __iter__(self) -> Iterator[int]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        shown = [f"{key}: {self[key]}" for key in self._keys[:8]]
        return "{" + ", ".join(shown + ["..."] * (len(self) > 8)) + "}"
