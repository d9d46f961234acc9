"""The environments of a comparison, from any form in which users give them."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

import gym_mdp
from agents.environments import open_env
from gym_mdp.envs.inspection import discount_of, model_of
from gym_mdp.model.mdp import TabularMDP


@dataclass(frozen=True)
class Task:
    """Makes a fresh environment for each run, in any process."""

    label: str
    make: Callable[[], gym.Env]
    gamma: float  # that scores every agent

    def model(self, env: gym.Env) -> TabularMDP | None:
        """The model that scores agents in one of these environments, if a table describes its `step`."""
        try:
            return model_of(env, self.gamma)
        except ValueError:
            return None


def tasks_of(envs: Any, gamma: float | None) -> list[Task]:
    return [task_of(label, env, gamma) for label, env in labelled("envs", envs, _label).items()]


def labelled(name: str, given: Any, label_of: Callable[[Any], str]) -> dict[str, Any]:
    """A mapping from distinct labels, from one item, a list or a mapping."""
    if isinstance(given, Mapping):
        pairs = [(str(label), item) for label, item in given.items()]
    else:
        pairs = _numbered(
            list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given], label_of
        )
    if not pairs:
        raise ValueError(f"{name} is empty, so there is nothing to compare")
    items: dict[str, Any] = {}
    for label, item in pairs:
        if label in items:
            raise ValueError(f"two of the {name} are called {label!r}: give a mapping from distinct labels")
        items[label] = item
    return items


def _numbered(items: list[Any], label_of: Callable[[Any], str]) -> list[tuple[str, Any]]:
    """Objects that share a label, as two models or two lambdas do, are numbered. A name given twice is a slip."""
    labels = [label_of(item) for item in items]
    counts, seen, pairs = Counter(labels), Counter[str](), []
    for label, item in zip(labels, items, strict=True):
        seen[label] += 1
        pairs.append((label if counts[label] == 1 or isinstance(item, str) else f"{label} {seen[label]}", item))
    return pairs


def name_of(thing: Any) -> str:
    """Of a function or a class, or else of an object's class."""
    thing = thing.func if isinstance(thing, partial) else thing
    return getattr(thing, "__name__", type(thing).__name__).strip("<>")


def is_file(env: Any) -> bool:
    """Whether this names a file rather than an environment's id."""
    if isinstance(env, str) and env not in gym.registry:
        return Path(env).suffix.lower() in (".npz", ".csv", ".tsv", ".txt") or Path(env).exists()
    return isinstance(env, os.PathLike)


def _label(env: Any) -> str:
    if isinstance(env, str | os.PathLike):
        return os.fspath(env)
    if isinstance(env, gym.Env):
        return env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__
    if isinstance(env, partial) and env.func is gym.make and env.args:
        return _label(env.args[0])
    return name_of(env)


def task_of(label: str, source: Any, gamma: float | None) -> Task:
    if is_file(source):
        source = gym_mdp.load(source, gamma=gamma)
    elif isinstance(source, TabularMDP) and gamma not in (None, source.gamma):
        source = source.replace(gamma=gamma)
    make: Callable[[], gym.Env]
    if isinstance(source, TabularMDP | str):
        make = partial(open_env, source)
    elif isinstance(source, gym.Env):
        make = partial(copy.deepcopy, source)
    elif callable(source):
        make = source
    else:
        raise ValueError(
            "an environment is an id, a model, a model's file, a Gymnasium environment or a function that makes one, "
            f"not {source!r:.80}"
        )
    if not isinstance(first := make(), gym.Env):
        raise ValueError(f"the function for {label!r} must return a Gymnasium environment, not {first!r:.80}")
    with first, make() as second:
        if first.unwrapped is second.unwrapped:
            raise ValueError(f"the function for {label!r} must make a new environment at each call")
    return Task(label, make, discount_of(first) if gamma is None else gamma)
