"""What `gym.make` and `gym.make_vec` call: from keyword arguments to a model, and from that to an environment."""

import os
import pickle
import sys
from collections import deque
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from gym_mdp.envs.limits import MAX_GROWN_LIMIT, is_chosen, offer_limit
from gym_mdp.envs.registry import PROBLEMS
from gym_mdp.envs.tabular import TabularEnv
from gym_mdp.model.mdp import TabularMDP

# Models never change, so environments share them, along with their samplers and optimal values.
_recent: deque[tuple[bytes, TabularMDP]] = deque(maxlen=16)
_MAX_REMEMBERED_OUTCOMES = 2_000_000


def make(
    problem: str | None = None, *, render_mode: str | None = None, invalid_action: str = "nearest", **parameters: Any
) -> gym.Env:
    mdp = _model(problem, parameters)
    offer_limit(sys._getframe(1), mdp.max_episode_steps, id_has_limit=problem is not None)
    return TabularEnv(mdp, render_mode=render_mode, invalid_action=invalid_action)


make.metadata = TabularEnv.metadata  # type: ignore[attr-defined]  # Gymnasium looks here for the render modes


def make_vector(
    problem: str | None = None,
    *,
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    invalid_action: str = "nearest",
    **parameters: Any,
) -> gym.vector.VectorEnv:
    from gym_mdp.envs.vector import TabularVectorEnv

    mdp = _model(problem, parameters)
    if is_chosen(max_episode_steps) and max_episode_steps != mdp.max_episode_steps:
        mdp = mdp.replace(max_episode_steps=None if max_episode_steps == -1 else max_episode_steps)
    return TabularVectorEnv(mdp, num_envs, render_mode=render_mode, invalid_action=invalid_action)


def _model(problem: str | None, parameters: dict[str, Any]) -> TabularMDP:
    if problem is None:
        return _own_model(**parameters)
    key = pickle.dumps((problem, parameters))
    for seen, mdp in tuple(_recent):
        if seen == key:
            return mdp
    builder, limit, _ = PROBLEMS[problem]
    mdp = load_env_creator(f"gym_mdp.envs.catalogue.{builder}")(**parameters)  # type: ignore[assignment]
    mdp = mdp.replace(max_episode_steps=max(limit, min(mdp.max_episode_steps or 0, MAX_GROWN_LIMIT)))
    may_read_file = any(isinstance(value, str | os.PathLike) for value in parameters.values())
    if not may_read_file and len(mdp.table.next_states) <= _MAX_REMEMBERED_OUTCOMES:
        _recent.appendleft((key, mdp))
    return mdp


def _own_model(mdp: Any = None, **options: Any) -> TabularMDP:
    if isinstance(mdp, str | os.PathLike):
        from gym_mdp.model.files import load

        return load(mdp, **options)
    if not isinstance(mdp, TabularMDP):
        raise ValueError(f"TabularMDP-v0 needs mdp=, a TabularMDP or the path of a model file, not {mdp!r:.80}")
    return mdp.replace(**options) if options else mdp
