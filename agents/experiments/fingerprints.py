"""Hashes that are equal, in any process, only for equal models, settings and users' code."""

import dis
import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gym_mdp.model.mdp import TabularMDP

_LIBRARY_FOLDERS = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()


def fingerprint(value: Any) -> str:
    """A user's function counts with its code and the values that it reads. A library's counts by its name."""
    return _digest(value, ())


def _digest(value: Any, parents: tuple[int, ...]) -> str:
    if id(value) in parents:
        return "cycle"
    if isinstance(value, np.generic | PurePath):
        value = value.item() if isinstance(value, np.generic) else str(value)
    if value is None or isinstance(value, int | float | str):
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
    if isinstance(value, bytes) or (isinstance(value, np.ndarray) and not value.dtype.hasobject):
        array = np.asarray(value, order="C")
        return f"{array.dtype.str}{array.shape}{hashlib.sha256(array.reshape(-1).view(np.uint8)).hexdigest()}"
    digests = [_digest(part, (*parents, id(value))) for part in _parts(value)]
    unordered = isinstance(value, set | frozenset | Mapping)
    return hashlib.sha256(str(sorted(digests) if unordered else digests).encode()).hexdigest()


def _parts(value: Any) -> Any:
    match value:
        case list() | tuple() | set() | frozenset():
            return value
        case Mapping():
            return value.items()
        case TabularMDP(table=table):
            dynamics = table.pair_starts, table.actions, table.outcome_starts, table.next_states, table.probabilities
            rules = value.n_actions, value.initial, value.gamma, value.max_episode_steps
            return *dynamics, table.terminated, value.outcome_rewards, *rules
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
        case FunctionType() if _is_users(value) or "<locals>" in value.__qualname__:
            return value.__code__, value.__defaults__, value.__kwdefaults__, dict(_values_read(value))
        case type() if _is_users(value):
            members = vars(value).items()
            return value.__bases__, {name: item for name, item in members if name[0] != "_" or callable(item)}
        case FunctionType() | type() | ModuleType():
            return [getattr(value, "__module__", "").partition(".")[0], value.__name__]
        case staticmethod() | classmethod() | property():
            return [value.fget if isinstance(value, property) else value.__func__]
        case np.random.Generator():  # each run seeds its environment and its agent
            return []
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        return [value.detach().cpu().numpy()]
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if inspect.isfunction(wrapped := getattr(value, "__wrapped__", None)):  # behind a cache or a compiler
        return [wrapped]
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # a lock or an open file holds no settings
        return [type(value)]
    return [recipe] if isinstance(recipe, str) else [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]


def _is_users(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    if name.partition(".")[0] in ("agents", "gym_mdp", *sys.stdlib_module_names):
        return False
    return not (getattr(sys.modules.get(name), "__file__", None) or "").startswith(_LIBRARY_FOLDERS)


def _values_read(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Its outer and global variables, except those that it changes itself: a log or a count is no setting."""
    scope = dict(function.__globals__) if _is_users(function) else {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        scope[name] = cell.cell_contents if cell != type(cell)() else None
    read, changed = {}, set()
    for step, following in pairwise(_instructions(function.__code__)):
        attribute = following.argval if following.opname in ("LOAD_ATTR", "LOAD_METHOD") else None
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            changed.add(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and step.argval in scope:
            value = scope[step.argval]
            if isinstance(value, list | set) and attribute in ("append", "add"):
                changed.add(step.argval)
            elif attribute and isinstance(value, ModuleType) and _is_users(value):
                read[f"{step.argval}.{attribute}"] = getattr(value, attribute, None)
            else:
                read[step.argval] = value
    return ((name, value) for name, value in read.items() if name not in changed)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
