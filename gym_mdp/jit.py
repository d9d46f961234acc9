"""Numba decorators with a disk cache that can be trusted.

Numba's own cache notices edits only in a kernel's file, so it would go on running the old version of a
function imported from another. Here a kernel's cache entry is named after all the sources it can reach.
For that to work, import compiled functions and their constants by name: `from package.module import name`.
"""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parent.parent
_OWN_IMPORT = re.compile(rb"^from ((?:gym_mdp|agents)[\w.]*) import", re.MULTILINE)


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first call, release the GIL, and cache on disk wherever a folder is writable.

    A kernel made by a factory may close over `inline` functions and flags, and gets a cache entry for each set.
    """
    parts: list[Any] = [function, *filter(callable, (cell.cell_contents for cell in function.__closure__ or ()))]
    names = "_".join(part.__name__ for part in parts)
    function.__qualname__ = f"{names}_{_fingerprint({__name__, *(part.__module__ for part in parts)}):08x}"
    compiled: Any = numba.njit(**_OPTIONS | options)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Let kernels call a plain function at no cost. Python can still call it too.

    Reference counting is off inside it, so it may neither allocate nor return an array.
    """
    return register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function)


def _fingerprint(modules: set[str]) -> int:
    """Hash these modules and those of ours that they import, directly or not."""
    while found := {name for module in modules for name in _scan(module)[1]} - modules:
        modules = modules | found
    return zlib.crc32(str([_scan(module)[0] for module in sorted(modules)]).encode())


@cache
def _scan(module: str) -> tuple[int, list[str]]:
    """A module's hash and its imports."""
    path = _ROOT.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    return zlib.crc32(source), [name.decode() for name in _OWN_IMPORT.findall(source)]
