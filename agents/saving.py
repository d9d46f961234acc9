"""Saved agents. A file holds arrays and JSON, and loading it builds only the kinds of value listed here."""

import dataclasses
import os
from collections import deque, namedtuple
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

import agents
from agents.environments import NoEnv
from agents.settings import settings_of
from gym_mdp.archive import PathLike, read_archive, write_archive

if TYPE_CHECKING:
    from agents.base import Agent

VERSION = 1

_COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set}
_DATACLASSES = "Linear", "Exponential", "VisitCount", "EpsilonGreedy", "Boltzmann", "UCB", "TileCoding"
_SPACES: dict[str, Callable[[Any], dict[str, Any]]] = {  # the arguments that make each one
    "Discrete": lambda space: {"n": space.n, "start": space.start, "dtype": space.dtype.name},
    "MultiDiscrete": lambda space: {"nvec": space.nvec, "start": space.start, "dtype": space.dtype.name},
    "MultiBinary": lambda space: {"n": space.n},
    "Box": lambda space: {"low": space.low, "high": space.high, "dtype": space.dtype.name},
    "Tuple": lambda space: {"spaces": space.spaces},
    "Dict": lambda space: {"spaces": list(space.items())},
}


def save_agent(agent: "Agent", path: PathLike) -> None:
    arrays: dict[str, NDArray] = {}
    arguments, left_out = {}, []
    for name, value in agent._arguments.items():
        try:
            arguments[name] = encode(value, arrays)
        except TypeError:
            left_out.append(name)
    header = {"class": type(agent).__name__, "arguments": arguments, "left_out": left_out}
    header["spaces"] = encode((agent.observation_space, agent.action_space), arrays)
    try:
        header |= {"settings": encode(settings_of(agent), arrays), "state": encode(agent._state(), arrays)}
    except TypeError as error:
        raise TypeError(f"cannot save {str(error).removeprefix('knowledge: ')}") from None
    write_archive(path if Path(path).suffix else f"{path}.zip", "agent", VERSION, header, arrays)


def load_agent(asked: type["Agent"], path: PathLike, env: Any, given: dict[str, Any]) -> Any:
    if not Path(path).is_file() and Path(f"{path}.zip").is_file():
        path = f"{path}.zip"
    header, arrays = read_archive(path, "agent", VERSION)
    try:
        saved_class, missing = header["class"], [name for name in header["left_out"] if name not in given]
        arguments = {name: decode(value, arrays) for name, value in header["arguments"].items()}
        saved_spaces, settings, state = (decode(header[part], arrays) for part in ("spaces", "settings", "state"))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None
    kind = asked if saved_class == asked.__name__ else getattr(agents, saved_class, None)
    if not (isinstance(kind, type) and issubclass(kind, asked)):
        raise ValueError(f"{path} holds a {saved_class}: call {saved_class}.load(path)")
    if missing:
        keywords = ", ".join(f"{name}=..." for name in missing)
        raise ValueError(f"a file holds no code, so pass yours again: {saved_class}.load(path, {keywords})")

    agent = kind(NoEnv(*saved_spaces) if env is None else env, **(arguments | given))
    agent._check_spaces(*saved_spaces)
    try:
        for name in settings.keys() - given.keys():
            setattr(agent, name, settings[name])
        agent._restore(state)
    except (LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None
    if "seed" in given:
        agent.set_random_seed(given["seed"])
    return agent


def encode(value: Any, arrays: dict[str, NDArray]) -> Any:
    """JSON for a value, whose arrays go into `arrays`. Raises `TypeError` for what only a pickle could hold."""
    name = type(value).__name__
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[key := f"array{len(arrays)}"] = value
        return {"array": key}
    if isinstance(value, np.random.Generator) and isinstance(value.bit_generator, np.random.PCG64):
        return {"generator": encode(value.bit_generator.state, arrays)}
    if hasattr(value, "tocoo"):
        matrix = value.tocoo()
        return {"sparse": encode([matrix.data, matrix.row, matrix.col, matrix.shape], arrays)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {"record": encode([name, list(value._fields), list(value)], arrays)}
    if isinstance(value, deque):
        return {"deque": encode([list(value), value.maxlen], arrays)}
    if name in ("Tensor", "Parameter"):
        return {"tensor": encode(value.numpy(force=True), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode_item(key, item, arrays) for key, item in value.items()]}
    for tag, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {tag: [encode(item, arrays) for item in value]}  # type: ignore[attr-defined]
    if isinstance(value, spaces.Space) and name in _SPACES:
        return {name: encode(_SPACES[name](value), arrays)}
    if dataclasses.is_dataclass(value) and name in _DATACLASSES:
        return {name: encode(vars(value), arrays)}
    raise TypeError(f"a saved agent holds arrays, numbers, text and collections of them, not a {name}")


def _encode_item(key: Any, item: Any, arrays: dict[str, NDArray]) -> list[Any]:
    try:
        return [encode(key, arrays), encode(item, arrays)]
    except TypeError as error:
        raise TypeError(f"{key}: {error}") from None


def decode(data: Any, arrays: dict[str, NDArray]) -> Any:
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    if tag == "array":
        return arrays[content]
    if tag == "generator":
        generator = np.random.default_rng()
        generator.bit_generator.state = decode(content, arrays)
        return generator
    if tag == "sparse":
        from scipy.sparse import coo_array

        values, rows, columns, shape = decode(content, arrays)
        return coo_array((values, (rows, columns)), shape)
    if tag == "record":
        name, fields, items = decode(content, arrays)
        return _record_type(name, *fields)(*items)
    if tag == "deque":
        return deque(*decode(content, arrays))
    if tag == "tensor":
        import torch

        return torch.tensor(decode(content, arrays))
    if tag == "dict":
        return {decode(key, arrays): decode(item, arrays) for key, item in content}
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](decode(item, arrays) for item in content)
    if tag in _SPACES or tag in _DATACLASSES:
        return getattr(spaces if tag in _SPACES else agents, tag)(**decode(content, arrays))
    raise ValueError(f"unknown kind of value {tag!r}")


@cache
def _record_type(name: str, *fields: str) -> Any:
    return namedtuple(name, fields)


def restore_array(name: str, array: NDArray, saved: NDArray) -> None:
    if saved.shape != array.shape:
        raise ValueError(f"the saved agent's {name} has shape {saved.shape}, but these settings need {array.shape}")
    array[...] = saved


class class_only(classmethod):
    """A class method that refuses an instance, which it would otherwise leave untouched in silence."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        method = super().__get__(instance, owner)
        if instance is None:
            return method

        def refuse(*args: Any, **kwargs: Any) -> None:
            raise TypeError(f"load returns a new agent: write agent = {type(instance).__name__}.load(path, env)")

        return refuse
