"""Keeps what a process shares (global generators, threads, compile time) out of a run's result."""

import importlib.util
import random
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from numba.core.event import TimingListener, install_listener

one_run_at_a_time = threading.RLock()  # SB3 draws from the global generators, and Dask may give a worker threads


@contextmanager
def borrowed_generators(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch, and afterwards put them back as they were."""
    with one_run_at_a_time, ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        random.seed(seed)
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


@cache
def keep_dask_off_the_global_generator() -> None:
    """A Dask worker's own threads draw from `random` in the middle of runs, so they get a copy of that module."""
    spec: Any = importlib.util.find_spec("random")
    spec.loader.exec_module(private := importlib.util.module_from_spec(spec))
    for name, module in list(sys.modules.items()):
        if name.startswith(("dask.", "distributed.", "tornado.")):
            for attribute, replacement in ("random", private), ("randint", private.randint):
                if vars(module).get(attribute) in (random, random.randint):
                    setattr(module, attribute, replacement)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Sums come out differently on other numbers of threads, and small networks are quickest on one."""
    with ExitStack() as restore:
        if (torch := sys.modules.get("torch")) and (threads := torch.get_num_threads()) > 1:
            restore.callback(torch.set_num_threads, threads)
            torch.set_num_threads(1)
        yield


def load_torch_compiler() -> None:
    """The first `torch.compile` spends seconds on imports, which torch does not count as compiling."""
    import torch

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of those imports
        torch.compile(lambda: None)


class Stopwatch:
    """Counts wall-clock seconds, except while Numba or torch compiles, or loads what it has compiled."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._numba = TimingListener()

    @contextmanager
    def running(self) -> Iterator[None]:
        with install_listener("numba:compiler_lock", self._numba):
            self._started = self._now()
            yield
            self.seconds += self._now() - self._started

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.seconds += self._now() - self._started
        yield
        self._started = self._now()

    def _now(self) -> float:
        compiling = self._numba.duration if self._numba.done else 0.0
        if dynamo := sys.modules.get("torch._dynamo.utils"):
            compiling += dynamo.calculate_time_spent()["total_wall_time"]
        return time.perf_counter() - compiling
