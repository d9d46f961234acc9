"""Splits a kernel's range among threads.

Kernels release the GIL, and each call starts its own threads. Unlike Numba's `parallel=True`, that is safe in forked
processes and under the caller's own threads.
"""

import os
from _thread import start_new_thread
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numba

WORK_PER_THREAD = 200_000  # outcomes; with fewer, starting a thread costs more than it saves
WORK_PER_CALL = 20_000_000  # Ctrl-C waits for a kernel, so loops return to Python about this often
_PARTS_PER_THREAD = 4  # whoever is free takes the next, so a late or busy thread holds nobody up


def thread_limit() -> int:
    """The cores we may use, or fewer if OMP_NUM_THREADS or NUMBA_NUM_THREADS says so."""
    settings = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    cores: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return max(1, min([cores, *(int(setting) for setting in settings if setting.isdigit())]))


def in_parts(kernel: Callable[..., Any], count: int, work: int, *arguments: Any) -> None:
    """Call `kernel(*arguments, first, end)` on parts that cover `range(count)`."""
    threads = min(work // WORK_PER_THREAD, thread_limit()) if work >= 2 * WORK_PER_THREAD else 1
    if threads == 1:
        kernel(*arguments, 0, count)
        return
    n_parts = _PARTS_PER_THREAD * threads
    parts = iter([(count * part // n_parts, count * (part + 1) // n_parts) for part in range(n_parts)])
    finished: SimpleQueue[Exception | None] = SimpleQueue()

    def take_parts() -> None:
        for first, end in parts:
            try:
                kernel(*arguments, first, end)
                finished.put(None)
            except Exception as error:
                finished.put(error)

    for _ in range(threads - 1):
        start_new_thread(take_parts, ())  # unlike `Thread.start`, this does not wait for the thread to be running
    take_parts()
    for _ in range(n_parts):
        if error := finished.get():
            raise error
