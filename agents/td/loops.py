"""Makes two kernels of a rule: a whole training loop for a table environment, and one step for a loop in Python."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.experimental import structref
from numpy.typing import NDArray

from agents.td.acting import GIVEN_POLICY, choose
from agents.td.dice import Dice, roll
from agents.td.learner import Learner, Transition, count_choice
from gym_mdp.jit import inline, kernel
from gym_mdp.model.sampling import Sampler, draw_outcome, draw_start, expect, nearest_pair

# `update(learner, memory, transition)` returns the TD error. `memory` is whatever else the rule has to keep.
Update = Callable[[Learner, Any, Transition], float]

# What `run` is to do and has done, and the episode under way.
PROGRESS = np.dtype(
    [(name, np.int64) for name in ("steps", "episodes", "limit", "length", "last_action")] + [("total", np.float64)]
)


class Rule(NamedTuple):
    update: Update
    run: Callable[..., None]
    react: Callable[..., int]


def compile_rule(update: Update, *, acts_first: bool) -> Rule:
    """A rule that `acts_first` chooses its next action before it updates, as Sarsa does."""

    def run(
        learner: Learner, memory: Any, sampler: Sampler, dice: Dice, steps: int, progress: NDArray, history: NDArray
    ) -> None:
        """Take `steps` steps, or fill `history`. An action of -1 is yet to be chosen."""
        now, done = learner.now[0], progress[0]
        state, action, length, total = now["state"], now["action"], done["length"], done["total"]
        for taken in range(1, steps + 1):
            if action < 0:
                state = draw_start(sampler, roll(dice)) if state < 0 else state
                action, length, total = choose(learner, state), 0, 0.0
            pair: Any = np.uintp(nearest_pair(sampler, state, action))
            outcome = np.uintp(draw_outcome(sampler, pair, roll(dice)))
            reward, terminated = sampler.rewards[outcome], sampler.terminated[outcome]
            length, total, next_state = length + 1, total + reward, np.int64(sampler.next_states[outcome])
            expect(sampler, next_state)
            truncated = length >= done["limit"]
            done["last_action"] = action
            action = _react(
                update, acts_first, learner, memory, state, action, next_state, reward, terminated, truncated
            )
            state, done["steps"] = next_state, taken
            if terminated or truncated:
                episode = history[done["episodes"]]
                episode["timesteps"], episode["returns"], episode["lengths"] = now["step"], total, length
                done["episodes"] += 1
                state = action = -1
                if done["episodes"] == len(history):
                    break
        now["state"], now["action"], done["length"], done["total"] = state, action, length, total

    def react(handle: Any, next_state: int, reward: float, terminated: bool, truncated: bool) -> int:
        learner, memory = handle.value
        _check_state(learner, next_state)
        now = learner.now[0]
        now["action"] = _react(
            update, acts_first, learner, memory, now["state"], now["action"], next_state, reward, terminated, truncated
        )
        now["state"] = next_state
        return now["action"]

    return Rule(update, kernel(run), kernel(react))


@inline
def _react(
    update: Update,
    acts_first: bool,
    learner: Learner,
    memory: Any,
    state: int,
    action: int,
    next_state: Any,
    reward: float,
    terminated: bool,
    truncated: bool,
) -> int:
    """Learn from the outcome of the chosen action, and choose the next."""
    now, next_action = learner.now[0], 0
    if learner.strategy != GIVEN_POLICY:
        count_choice(learner, state, action)
    if acts_first and not terminated:
        next_action = choose(learner, next_state)
    update(learner, memory, Transition(state, action, reward, next_state, next_action, terminated, truncated))
    if not acts_first and not (terminated or truncated):
        next_action = choose(learner, next_state)
    now["step"] += 1
    return next_action


@inline
def _check_state(learner: Learner, state: int) -> None:
    if not 0 <= state < learner.n_states:
        raise ValueError("the environment gave an observation that is outside its observation_space")


@structref.register
class _HandleType(numba.types.StructRef):
    pass


class Handle(structref.StructRefProxy):
    """Holds a value in compiled form, so that a call from Python need not convert it again."""


structref.define_proxy(Handle, _HandleType, ["value"])


@kernel
def _handle_of(value: Any) -> Handle:
    return Handle(value)


@kernel
def _choose(handle: Any, state: int) -> int:
    _check_state(handle.value, state)
    return choose(handle.value, state)


def bound_choose(learner: Learner) -> Callable[[int], int]:
    return _bind(_choose, _handle_of(learner), numba.int64)


def bound_react(rule: Rule, learner: Learner, memory: Any) -> Callable[[int, float, bool, bool], int]:
    return _bind(rule.react, _handle_of((learner, memory)), numba.int64, numba.float64, numba.boolean, numba.boolean)


def _bind(function: Any, handle: Handle, *types: Any) -> Callable[..., int]:
    """The one compiled version for these types. Calling it directly skips Numba's dispatch."""
    return partial(function.compile((handle._numba_type_, *types)), handle)
