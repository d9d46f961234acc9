"""Trains a linear agent by a compiled rule: in a compiled loop where it can, and else around `env.step`."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Discrete

from agents.base import Agent, DivergenceError
from agents.callbacks import UNLIMITED
from agents.environments import EnvLike
from agents.plain import Hooks
from agents.td.dice import dice_of
from agents.td.linear import LinearAgent
from agents.td.loops import PROGRESS, Rule, bound_choose, bound_react
from gym_mdp.envs.inspection import is_plain_table, model_of, time_limit
from gym_mdp.model.sampling import Sampler, array_sampler
from gym_mdp.model.table import Flags


class CompiledAgent(LinearAgent):
    _rule: ClassVar[Rule]
    _derived = *LinearAgent._derived, "_react", "_choose", "_table"

    def __init__(self, env: EnvLike, **common: Any) -> None:
        kind = type(self)
        if kind.act is not Agent.act or not kind.update.__module__.startswith("agents."):
            raise TypeError(
                f"a compiled loop would not call {kind.__name__}'s `act` or `update`: subclass agents.Agent"
            )
        super().__init__(env, **common)

    def update(self, *step: Any, **named: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} learns from several steps; a one-step agent has `update`")

    # What a rule's class may replace

    def _make_room(self, steps: int) -> int:
        """Prepare for some steps, and return how many of them may be taken before this is called again."""
        return steps

    def _forget_episode(self) -> None:
        """Empty what the rule remembers of the episode under way."""

    def _cut_episode(self) -> None:
        self._forget_episode()

    def _state_of(self, observation: Any, previous: int, mask: Flags | None = None) -> int:
        """The state of an observation, made ready for the rule to read."""
        state = self._coder.state_of(observation, previous)
        if mask is not None and self._is_tiled:
            self._tile_masks[state] = mask
        elif mask is not None and self._is_table and self._forbidding is not None:  # a wrapper may allow more
            self._weights[state, mask & np.isinf(self._weights[state])] = 0.0
        return state

    # The two loops

    def _advance(self, steps: int, episodes: int, stepwise: bool) -> None:
        self._now["step"] = self.lifetime_steps
        steps = self._make_room(steps)
        try:
            if stepwise or self._table is None:
                super()._advance(steps, episodes, stepwise)
            else:
                self._run(*self._table, steps, episodes)
        except (DivergenceError, ValueError):  # a step was left half done
            self._forget_episode()
            raise

    def _run(self, sampler: Sampler, limit: int, steps: int, episodes: int) -> None:
        stream = self._streams[0]
        if not stream.running:
            self._now[0] = self.lifetime_steps, stream.reset(), -1
        progress = np.array([(0, 0, limit, stream.length, -1, stream.episode_return)], PROGRESS)
        dice, history = dice_of(stream.core.np_random), self.history.room()[:episodes]
        try:
            self._rule.run(self._learner, self._memory, sampler, dice, steps, progress, history)
        finally:
            taken, finished, _, stream.length, last_action, stream.episode_return = progress.item()
            self.num_timesteps += taken
            self.history.claim(finished)
        _, state, action = self._now.item()
        stream.running = action >= 0
        if stream.running:
            stream.observation, stream.action, stream.core.lastaction = state, action, last_action
            stream.place(state)

    def _hooks(self) -> Hooks:
        takes_indices = isinstance(self.observation_space, Discrete) and self.observation_space.start == 0
        is_direct = takes_indices and not self._first_action and not self._streams[0].is_masked
        state_of, react, first, state = self._state_of, self._react, self._first_action, self._now.item()[1]

        def begin(observation: Any) -> int:
            nonlocal state
            state = int(observation) if is_direct else state_of(observation, state, self.action_mask)
            self._now[0] = self._now.item()[0], state, (action := self._choose(state))
            return action + first

        def translate(observation: Any, reward: float, terminated: bool, truncated: bool) -> int:
            nonlocal state
            state = state_of(observation, state, None if terminated else self.action_mask)
            return react(state, reward, terminated, truncated) + first

        return begin, react if is_direct else translate

    def _resume(self) -> None:
        vars(self).pop("_table", None)  # a callback may have changed the environment
        super()._resume()

    @cached_property
    def _table(self) -> tuple[Sampler, int] | None:
        """The environment's table and time limit, if a compiled loop may stand in for `step`."""
        if is_plain_table(self.env):
            with suppress(ValueError):  # a table that we cannot read may still be stepped
                return model_of(self.env).cached(array_sampler), time_limit(self.env) or UNLIMITED
        return None

    @cached_property
    def _react(self) -> Callable[[int, float, bool, bool], int]:
        return bound_react(self._rule, self._learner, self._memory)

    @cached_property
    def _choose(self) -> Callable[[int], int]:
        return bound_choose(self._learner)
