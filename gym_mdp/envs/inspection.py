"""Looks through an environment's wrappers to find out whether a table describes it."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from gym_mdp.envs.tabular import TabularEnv
from gym_mdp.envs.toy_text import DEFAULT_GAMMA, read_table, toy_text_class
from gym_mdp.model.mdp import TabularMDP

_ADDED_BY_MAKE = TimeLimit, OrderEnforcing, PassiveEnvChecker
# These record or draw, and pass on every observation, reward and flag.
_WATCHERS = {
    ("gymnasium", "RecordEpisodeStatistics"),
    ("gymnasium", "RenderCollection"),
    ("gymnasium", "RecordVideo"),
    ("gymnasium", "HumanRendering"),
    ("stable_baselines3", "Monitor"),
}


def wrappers(env: gym.Env) -> Iterator[gym.Wrapper]:
    """From the outside in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def time_limits(env: gym.Env) -> list[TimeLimit]:
    return [wrapper for wrapper in wrappers(env) if isinstance(wrapper, TimeLimit)]


def time_limit(env: gym.Env) -> int | None:
    """The shortest limit; `env.spec` can misreport nested ones."""
    return min((wrapper._max_episode_steps for wrapper in time_limits(env)), default=None)


def own_model(env: gym.Env) -> TabularMDP | None:
    """The model inside one of our environments, whatever its wrappers make of it."""
    mdp = getattr(env.unwrapped, "mdp", None)
    return mdp if isinstance(mdp, TabularMDP) else None


def discount_of(env: gym.Env) -> float:
    return getattr(own_model(env), "gamma", DEFAULT_GAMMA)


def follows_table(core: gym.Env) -> bool:
    """Whether this is exactly a class whose `step` we know to sample a table, with `s` as its whole state."""
    known = type(core) in (TabularEnv, toy_text_class(core))
    return known and not _patched(core) and not getattr(core, "fickle_passenger", False)


def is_plain_table(env: gym.Env) -> bool:
    """Whether a compiled loop may stand in for `env.step`: nothing would notice that it was not called."""
    plain = all(
        type(wrapper) in _ADDED_BY_MAKE and not _patched(wrapper) and "action_masks" not in vars(wrapper)
        for wrapper in wrappers(env)
    )
    core = env.unwrapped
    return plain and follows_table(core) and core.render_mode != "human" and "action_masks" not in vars(core)


def model_of(env: gym.Env, gamma: float | None = None, initial: Any = None) -> TabularMDP:
    """See `TabularMDP.from_env`."""
    if not isinstance(env, gym.Env):
        raise ValueError(f"expected one Gymnasium environment or its id, not {type(env).__name__}")
    core = env.unwrapped
    if not isinstance(core, TabularEnv) and not hasattr(core, "P"):
        raise ValueError(f"{type(core).__name__} has no transition table `P`, so it has no finite model")
    for wrapper in wrappers(env):
        if not _only_watches(wrapper):
            raise ValueError(
                f"the wrapper {type(wrapper).__name__} can make `step` differ from the table; "
                "for the model underneath it, pass the environment without that wrapper"
            )
    if getattr(core, "fickle_passenger", False):
        raise ValueError("with fickle_passenger=True, Taxi's `step` differs from its table `P`")
    known = TabularEnv if isinstance(core, TabularEnv) else toy_text_class(core)
    if _patched(core) or (known and not _inherits_dynamics(core, known)):
        raise ValueError(f"{type(core).__name__} replaces `step` or `reset`, which can then differ from the table")
    mdp = core.mdp if isinstance(core, TabularEnv) else read_table(core, initial)
    limit = mdp.max_episode_steps if env is core else time_limit(env)
    if limit == mdp.max_episode_steps and gamma in (None, mdp.gamma) and initial is None:
        return mdp
    return mdp.replace(gamma=gamma, initial=initial, max_episode_steps=limit)


def _patched(env: gym.Env) -> bool:
    return "step" in vars(env) or "reset" in vars(env)


def _inherits_dynamics(env: gym.Env, parent: type[gym.Env]) -> bool:
    return type(env).step is parent.step and type(env).reset is parent.reset


def _only_watches(wrapper: gym.Wrapper) -> bool:
    kind = type(wrapper)
    known = kind in _ADDED_BY_MAKE or (kind.__module__.partition(".")[0], kind.__name__) in _WATCHERS
    return not _patched(wrapper) and (known or _inherits_dynamics(wrapper, gym.Wrapper))
