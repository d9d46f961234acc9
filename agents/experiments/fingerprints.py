"""Hashes that are equal, in any process, only for equal models, settings and users' code."""

import dis
import hashlib
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gym_mdp.model.mdp import TabularMDP

_LIBRARY_FOLDERS = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
_LOAD_ATTRIBUTE = "LOAD_ATTR", "LOAD_METHOD"


def fingerprint(value: Any) -> str:
    """A user's function counts with its code and the values that it reads. A library's counts by its name."""
    return _digest(value, {})


def _digest(value: Any, seen: dict[int, tuple[Any, str]]) -> str:
    if id(value) in seen:
        return seen[id(value)][1]
    if isinstance(value, np.generic | PurePath):
        value = value.item() if isinstance(value, np.generic) else str(value)
    if value is None or isinstance(value, int | float | str):
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
    if isinstance(value, bytes) or (isinstance(value, np.ndarray) and not value.dtype.hasobject):
        array = np.asarray(value, order="C")
        return f"{array.dtype.str}{array.shape}{hashlib.sha256(array.reshape(-1).view(np.uint8).data).hexdigest()}"
    seen[id(value)] = value, "cycle"  # holding the value keeps its id from being used again
    digests = [_digest(part, seen) for part in _parts(value)]
    text = str(("unordered", sorted(digests)) if isinstance(value, set | frozenset | Mapping) else digests)
    digest = hashlib.sha256(text.encode()).hexdigest()
    seen[id(value)] = value, digest
    return digest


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
        case FunctionType() if is_users(value) or "<locals>" in value.__qualname__:
            return value.__code__, value.__defaults__, value.__kwdefaults__, dict(_values_read(value))
        case type() if is_users(value):
            members = {name: item for name, item in vars(value).items() if callable(item) or name[:2] != "__"}
            logs = {name for item in members.values() if inspect.isfunction(item) for name in _changed(item)}
            return value.__bases__, {name: item for name, item in members.items() if name not in logs}
        case FunctionType() | type() | ModuleType():
            return [getattr(value, "__module__", "").partition(".")[0], value.__name__]
        case staticmethod() | classmethod() | property():
            return [value.fget if isinstance(value, property) else value.__func__]
        case np.random.Generator():  # each run seeds its environment and its agent
            return []
    if (torch := sys.modules.get("torch")) and torch.is_tensor(value):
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


def is_users(value: Any) -> bool:
    """Whether a module, class or function comes from no library."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    return not _is_library(name, getattr(sys.modules.get(name), "__file__", None))


def _is_library(module: str, file: str | None) -> bool:
    is_known = module.partition(".")[0] in ("agents", "gym_mdp", *sys.stdlib_module_names)
    return is_known or (file or "").startswith(_LIBRARY_FOLDERS)


def _values_read(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The outer and global variables that it reads, and the user's modules that it imports."""
    scope = dict(function.__globals__) if is_users(function) else {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            scope[name] = cell.cell_contents
    names = scope.keys() - set(_changed(function))
    for step, following in pairwise(_instructions(function.__code__)):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and step.argval in names:
            value = scope[step.argval]
            if following.opname in _LOAD_ATTRIBUTE and _stands_alone(value, following.argval):
                yield f"{step.argval}.{following.argval}", getattr(value, following.argval, None)
            else:
                yield step.argval, value
        elif step.opname == "IMPORT_NAME" and is_users(function):
            yield f"import {step.argval}", _users_source(step.argval)


def _stands_alone(owner: Any, attribute: str) -> bool:
    """Then the owner's other attributes do not count: a factory that reads `args.rate` ignores `args.seeds`."""
    if isinstance(owner, ModuleType):
        return is_users(owner)
    return not isinstance(owner, type) and attribute in getattr(owner, "__dict__", ())


def _users_source(module: str) -> bytes | None:
    with suppress(ImportError, ValueError, AttributeError, TypeError):  # it is missing, or has no file
        package: Any = importlib.util.find_spec(module.partition(".")[0])
        if not _is_library(module, package.origin):
            return Path(importlib.util.find_spec(module).origin).read_bytes()  # type: ignore[union-attr, arg-type]
    return None


def _changed(function: FunctionType) -> Iterator[str]:
    """The outer names that it assigns or appends to: a count or a log is no setting."""
    for step, following in pairwise(_instructions(function.__code__)):
        appended = following.opname in _LOAD_ATTRIBUTE and following.argval == "append"
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF") or (appended and isinstance(step.argval, str)):
            yield step.argval


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
