"""From typed text to settings and environments. Nothing that is typed runs as code."""

import ast
import dataclasses
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

import agents
import gym_mdp
from agents.experiments.algorithms import BASELINE_NAMES
from agents.experiments.tasks import is_file

_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}


def split_list(text: str) -> list[str]:
    """Split at the commas that stand outside brackets."""
    items, depth = [""], 0
    for letter in text:
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and not depth:
            items.append("")
        else:
            items[-1] += letter
    return [item.strip() for item in items if item.strip()]


def read_call(text: str) -> tuple[str, dict[str, Any]]:
    """The name and the settings in `name` or `name(setting=value, ...)`."""
    if call := re.fullmatch(r"([^(]+)\((.*)\)", text.strip(), re.DOTALL):
        return call[1].strip(), read_settings(split_list(call[2]))
    return text.strip(), {}


def read_settings(pairs: list[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        name, equals, text = map(str.strip, pair.partition("="))
        if not (name and equals and text):
            raise ValueError(f"a setting is written name=value, such as learning_rate=0.5, not {pair!r}")
        with type_errors_as_bad_input():
            settings[name.replace("-", "_")] = _read_value(text)
    return settings


def read_env(text: str, gamma: float | None, rewards: Path | None = None) -> Any:
    """A model from a file, or a function that makes an environment."""
    name, parameters = _read_source(text)
    if is_file(name):
        if not Path(name).is_file():
            raise ValueError(f"there is no file {name}")
        if gamma is None and needs_gamma(text):
            raise ValueError(f"{name} holds no discount: give one with --gamma")
        with type_errors_as_bad_input():
            return partial(gym_mdp.load, name, gamma=gamma, rewards=rewards)(**parameters)
    if rewards is not None:
        raise ValueError(f"--rewards goes with a CSV file of transitions, not with {name}")
    make = partial(gym.make, name, **parameters)
    try:
        with type_errors_as_bad_input():
            make().close()
    except gym.error.Error as error:
        if name.partition(",")[0].lower() in map(str.lower, (*agents.AGENT_NAMES, *BASELINE_NAMES)):
            raise ValueError(f"{name} is no environment; agents are listed as in --agents QLearning,Sarsa") from None
        raise ValueError(f"cannot make {name!r}: {error} `gym-mdp list` shows our environments.") from None
    except (LookupError, AttributeError, AssertionError) as error:  # others' environments seldom check parameters
        raise ValueError(f"cannot make {text}: {error!r}") from None
    return make


def needs_gamma(text: str) -> bool:
    name, parameters = _read_source(text)
    return is_file(name) and Path(name).suffix.lower() != ".npz" and "gamma" not in parameters


def check_outputs(outputs: list[Path | None], inputs: list[Any]) -> None:
    """Before the work, make the folders, and refuse to write over what it is made from."""
    refuse_to_overwrite(paths := list(filter(None, outputs)), inputs)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)


def refuse_to_overwrite(outputs: list[Path], inputs: list[Any]) -> None:
    """An input may name further files, as 'moves.csv(rewards=pay.csv)' does."""
    for given in filter(None, inputs):
        name, parameters = _read_source(str(given))
        for file in filter(os.path.isfile, map(str, (name, *parameters.values()))):
            if any(path.exists() and path.samefile(file) for path in outputs):
                raise ValueError(f"{file} is an input, and would be overwritten: choose another name for the output")


@contextmanager
def type_errors_as_bad_input() -> Iterator[None]:
    """For calls whose keywords the user has typed."""
    try:
        yield
    except TypeError as error:
        raise ValueError(str(error).partition(" was raised from the environment creator")[0]) from None


def _read_source(text: str) -> tuple[str, dict[str, Any]]:
    """A file's own name may hold brackets."""
    return (text, {}) if is_file(text) else read_call(text)


def _read_value(text: str) -> Any:
    try:
        return _evaluate(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError) as error:
        if set(text).isdisjoint("([{'\""):  # bare text, such as a path
            return text
        raise ValueError(f"cannot read {text!r}: {error.args[0]}") from None


def _evaluate(node: ast.expr) -> Any:
    """Literals, bare words, and calls of our own schedules, explorations and features."""
    match node:
        case ast.Name(word):
            return _WORDS.get(word.lower(), word)
        case ast.Call(ast.Name(name), arguments, keywords):
            kind = getattr(agents, name, None)
            if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
                raise ValueError(f"{name} is not a schedule, an exploration or TileCoding")
            return kind(*map(_evaluate, arguments), **{str(word.arg): _evaluate(word.value) for word in keywords})
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is not a number, text, or a list or dictionary of them") from None
