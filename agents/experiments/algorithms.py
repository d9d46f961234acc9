"""The agents of a comparison: ours, Stable-Baselines3's (SB3) and users' own."""

import copy
import importlib
import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import gymnasium as gym

from agents.experiments.tasks import labelled, name_of
from agents.names import agent_class
from gym_mdp.envs.inspection import wrappers

BASELINE_NAMES = "sb3:A2C", "sb3:DQN", "sb3:PPO", "sb3:DDPG", "sb3:SAC", "sb3:TD3"

_NOT_SETTINGS = "self", "env", "policy", "seed", "verbose", "tensorboard_log", "stats_window_size"
_CLASS_OR_ENUM = re.compile(r"<class '(?:[\w.]+\.)?(\w+)'>|<\w+\.\w+: ('\w+')>")


@dataclass(frozen=True)
class Algorithm:
    """Makes a fresh agent for each run, in any process."""

    label: str
    source: str | Callable  # a baseline's name, so that only workers import torch; a class; or `factory(env, seed)`
    settings: dict[str, Any]

    def load(self) -> Callable:
        if isinstance(self.source, str):
            return getattr(importlib.import_module("stable_baselines3"), self.source.removeprefix("sb3:"))
        return self.source

    def make(self, env: gym.Env, seed: int, gamma: float) -> Any:
        kind = self.load()
        settings = copy.deepcopy(self.settings)  # or else all seeds would train one `network=`
        if not isinstance(kind, type):
            agent = kind(env, seed=seed, **settings) if _names_seed(kind) else kind(env, seed, **settings)
            return _checked(agent, env)
        if takes_keyword(kind, "gamma"):
            settings.setdefault("gamma", gamma)
        if _is_baseline(kind):
            policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
            return kind(settings.pop("policy", policy), env, seed=seed, **settings)
        return kind(env, seed=seed, **settings)


def algorithms_of(algorithms: Any) -> list[Algorithm]:
    given = [algorithms] if _has_settings(algorithms) else algorithms
    return [_algorithm(label, item) for label, item in labelled("algorithms", given, _label).items()]


def settings_in_use(agent: Any) -> dict[str, str]:
    """The values of the constructor's parameters, defaults included, as far as the agent keeps them."""
    names = dict.fromkeys(name for kind in type(agent).__mro__ for name in _parameters(kind.__init__))  # type: ignore[misc]
    kept = getattr(agent, "_arguments", {}) | getattr(agent, "__dict__", {})
    settings = {name: shown(kept[name]) for name in names if name in kept and name not in _NOT_SETTINGS}
    if getattr(agent, "has_given_policy", False):
        settings.pop("exploration", None)
    if _is_baseline(type(agent)):
        settings |= {"policy": type(agent.policy).__name__, "net_arch": shown(getattr(agent.policy, "net_arch", None))}
    return {"class": type(agent).__name__} | settings


def shown(value: Any) -> str:
    """One short line, without the addresses that differ from run to run."""
    if hasattr(type(value), "__array__") and math.prod(shape := tuple(getattr(value, "shape", ()))) > 8:
        return f"array of shape {shape}"  # or a data frame, or a tensor
    if inspect.isfunction(value) or type(value).__repr__ is object.__repr__:
        return getattr(value, "__name__", type(value).__name__)
    text = _CLASS_OR_ENUM.sub(r"\1\2", " ".join(str(value).split()))
    return text if len(text) <= 200 else text[:199] + "…"


def takes_keyword(function: Callable, name: str) -> bool:
    return not {name, "**"}.isdisjoint(_parameters(getattr(function, "__func__", function)))


@lru_cache(maxsize=256)
def _parameters(function: Callable) -> list[str]:
    parameters = inspect.signature(function.__init__ if isinstance(function, type) else function).parameters  # type: ignore[misc]
    return ["**" if parameter.kind is parameter.VAR_KEYWORD else name for name, parameter in parameters.items()]


def _checked(agent: Any, env: gym.Env) -> Any:
    """A factory's agent is scored in `env`, so it must learn from the same observations and actions."""
    if not (hasattr(agent, "learn") and hasattr(agent, "predict")):
        raise ValueError(f"a factory must return an agent with `learn` and `predict`, not {agent!r:.80}")
    own = getattr(agent, "env", env)
    own = getattr(own, "envs", [own])[0]  # inside SB3's VecEnv
    for added in set(map(type, wrappers(own))) - set(map(type, wrappers(env))):
        if issubclass(added, gym.ObservationWrapper | gym.ActionWrapper):
            raise ValueError(f"scoring would bypass the factory's {added.__name__}: put that wrapper in `envs`")
    return agent


def _names_seed(factory: Callable) -> bool:
    """Then the seed goes by keyword: by position, `partial(DQN, "MlpPolicy")` would take it for the learning rate."""
    parameter = inspect.signature(factory).parameters.get("seed")
    return parameter is not None and parameter.kind is not parameter.POSITIONAL_ONLY


def _has_settings(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Mapping)


def _is_baseline(kind: type) -> bool:
    return any(parent.__name__ == "BaseAlgorithm" for parent in kind.__mro__)


def _split(item: Any) -> tuple[str | Callable, dict[str, Any]]:
    """The source and the settings."""
    source, settings = item if _has_settings(item) else (item, {})
    if isinstance(source, partial) and isinstance(source.func, type) and not source.args:
        return source.func, source.keywords | dict(settings)
    return _source(source), dict(settings)


def _algorithm(label: str, item: Any) -> Algorithm:
    source, settings = _split(item)
    for name in {"env", "seed"}.intersection(settings):
        raise ValueError(f"{label}: {name} cannot be a setting, since each run gets its own from {name}s")
    return Algorithm(label, source, settings)


def _source(source: Any) -> str | Callable:
    if isinstance(source, str) and source.strip().lower().startswith("sb3:"):
        name = "sb3:" + source.partition(":")[2].strip().upper()
        if name not in BASELINE_NAMES:
            raise ValueError(f"unknown baseline {source!r}; the baselines are {', '.join(BASELINE_NAMES)}")
        return name
    if isinstance(source, str):
        try:
            return agent_class(source)
        except ValueError as error:
            raise ValueError(f"{error}, and the baselines are {', '.join(BASELINE_NAMES)}") from None
    if hasattr(source, "predict") and not isinstance(source, type):
        raise ValueError(f"each run needs a fresh agent: give (class, settings) or a factory, not {shown(source)}")
    if not callable(source):
        raise ValueError(
            f"an algorithm is a name, a class, (class, settings) or factory(env, seed), not {source!r:.80}"
        )
    return source


def _label(item: Any) -> str:
    source, settings = _split(item)
    name = source if isinstance(source, str) else name_of(source)
    if isinstance(source, type) and _is_baseline(source):
        name = f"sb3:{name}"
    return f"{name}({', '.join(f'{key}={shown(value)}' for key, value in settings.items())})" if settings else name
