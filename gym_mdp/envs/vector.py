"""Many copies of one model, stepped by one compiled call."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from gym_mdp.envs.tabular import TabularEnv
from gym_mdp.jit import kernel
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.sampling import Sampler, array_sampler, draw_outcome, draw_start, nearest_pair
from gym_mdp.model.table import Flags, Floats, Integers
from gym_mdp.model.validation import as_integers, check_count


class TabularVectorEnv(gym.vector.VectorEnv):
    """`num_envs` copies of a `TabularEnv` under the model's time limit, with one generator between them.

    The step after an episode's end ignores that copy's action and resets it, as is Gymnasium's default.
    """

    metadata = {**TabularEnv.metadata, "autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, mdp: TabularMDP, num_envs: int = 1, **options: Any) -> None:
        self.mdp, self.num_envs = mdp, check_count("num_envs", num_envs)
        self._single = TabularEnv(mdp, **options)  # it checks the options, and draws
        self.render_mode = self._single.render_mode
        self.single_observation_space = self._single.observation_space
        self.single_action_space = self._single.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._states, self._elapsed = np.zeros((2, self.num_envs), np.int64)
        self._ended = np.zeros(self.num_envs, bool)
        self._started = False

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Integers, dict]:
        """`options["state"]` is one start for all, or a list of one for each. `options["reset_mask"]` picks copies."""
        if isinstance(seed, list | tuple | np.ndarray):  # one for each copy, as Gymnasium's own take
            seed = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        super().reset(seed=seed)
        options = options or {}
        chosen = np.asarray(options.get("reset_mask", self._everyone()))
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool or not (self._started or chosen.all()):
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, and all true at the first reset")
        starts = np.empty(self.num_envs, np.int64)
        if "state" in options:
            wanted = options["state"].tolist() if isinstance(options["state"], np.ndarray) else options["state"]
            listed = wanted if isinstance(wanted, list) else [wanted]
            if len(listed) not in (1, self.num_envs):
                raise ValueError(f"there are {len(listed)} states for {self.num_envs} environments")
            starts[:] = list(map(self.mdp.states.from_index_or_label, listed))
        else:
            _draw_starts(self.mdp.cached(array_sampler), self.np_random.random(self.num_envs), starts)
        self._states[chosen], self._elapsed[chosen], self._ended[chosen] = starts[chosen], 0, False
        self._started = True
        return self._observe({})

    def step(self, actions: Any) -> tuple[Integers, Floats, Flags, Flags, dict]:
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before step()")
        actions = self._checked(actions)
        rewards, (terminated, truncated, replaced) = np.zeros(self.num_envs), np.zeros((3, self.num_envs), bool)
        acted, uniforms = ~self._ended, self.np_random.random(self.num_envs)
        sampler = self.mdp.cached(array_sampler)
        _step(sampler, actions, uniforms, acted, self._states, rewards, terminated, replaced)
        self._elapsed = (self._elapsed + 1) * acted
        if self.mdp.max_episode_steps is not None:
            truncated = self._elapsed >= self.mdp.max_episode_steps
        self._ended = terminated | truncated
        observations, info = self._observe({"invalid_action": replaced, "_invalid_action": acted})
        return observations, rewards, terminated, truncated, info

    def action_masks(self) -> Flags:
        """(num_envs, A), true where an action is available now."""
        if not self.mdp.is_masked:
            return np.ones((self.num_envs, self.mdp.n_actions), bool)
        masks = np.zeros((self.num_envs, self.mdp.n_actions), bool)
        _fill_masks(self.mdp.cached(array_sampler), self._states, masks)
        return masks

    def render(self) -> Any:
        """A frame for each copy. The mode "human" shows the first."""
        frames = []
        for state in self._states[: 1 if self.render_mode == "human" else None].tolist():
            self._single.s = state
            frames.append(self._single.render())
        return tuple(frames) if self.render_mode in ("ansi", "rgb_array") else None

    def close_extras(self, **kwargs: Any) -> None:
        self._single.close()

    def _everyone(self) -> Flags:
        return np.ones(self.num_envs, bool)

    def _observe(self, info: dict[str, NDArray]) -> tuple[Integers, dict]:
        if self.render_mode == "human":
            self.render()
        info |= {"action_mask": self.action_masks().view(np.int8), "_action_mask": self._everyone()}
        return self._states.copy(), info

    def _checked(self, given: Any) -> Integers:
        actions = as_integers("actions", given).astype(np.int64)
        if actions.shape != (self.num_envs,) or actions.min() < 0 or actions.max() >= self.mdp.n_actions:
            wanted = f"{self.num_envs} integers from 0 to {self.mdp.n_actions - 1}"
            raise ValueError(f"actions must be {wanted}, not {given!r:.80}")
        if self._single.invalid_action == "raise":
            refused = ~self.action_masks()[np.arange(self.num_envs), actions] & ~self._ended
            if refused.any():
                raise self.mdp.unavailable(self._states[refused][0], actions[refused][0])
        return actions


@kernel
def _draw_starts(sampler: Sampler, uniforms: Floats, states: Integers) -> None:
    for copy in range(len(states)):
        states[copy] = draw_start(sampler, uniforms[copy])


@kernel
def _step(
    sampler: Sampler,
    actions: Integers,
    uniforms: Floats,
    acting: Flags,
    states: Integers,
    rewards: Floats,
    terminated: Flags,
    replaced: Flags,
) -> None:
    """In three short loops, so that the copies wait for a large table's memory together."""
    pairs, outcomes = np.empty_like(states), np.empty_like(states)
    for copy in range(len(states)):
        pairs[copy] = nearest_pair(sampler, states[copy], actions[copy])
        replaced[copy] = acting[copy] & (sampler.actions[pairs[copy]] != actions[copy])
    for copy in range(len(states)):
        outcomes[copy] = draw_outcome(sampler, pairs[copy], uniforms[copy])
    for copy, outcome in enumerate(outcomes):
        if acting[copy]:
            states[copy], rewards[copy] = sampler.next_states[outcome], sampler.rewards[outcome]
            terminated[copy] = sampler.terminated[outcome]
        else:
            states[copy] = draw_start(sampler, uniforms[copy])


@kernel
def _fill_masks(sampler: Sampler, states: Integers, masks: Flags) -> None:
    for copy, state in enumerate(states):
        for pair in range(sampler.pair_starts[state], sampler.pair_starts[state + 1]):
            masks[copy, sampler.actions[pair]] = True
