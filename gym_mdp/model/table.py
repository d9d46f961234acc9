"""The sparse layout that `step`, the planners and the compiled learners all read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]
# Unsigned, so that kernels skip the check for negative indices. All values fit an int32, so
# `.view(np.int32)` hands them to SciPy without a copy. Convert them before doing arithmetic in NumPy.
Indices = NDArray[np.uint32]

MAX_STATES = 100_000_000
MAX_ACTIONS = 100_000_000
MAX_OUTCOMES = 2**31 - 1


class Table(NamedTuple):
    """States own a run of available (state, action) pairs, and pairs own a run of outcomes.

    Every state has a pair, and every pair an outcome. Pairs are sorted by state and then by action, so
    without masks, pair `s * n_actions + a` is (s, a). Outcomes have positive probability and keep the order
    they were given in; a successor may occur twice. All arrays are contiguous and read-only.
    """

    pair_starts: Indices  # (n_states + 1,)
    actions: Indices  # (n_pairs,)
    outcome_starts: Indices  # (n_pairs + 1,)
    next_states: Indices  # (n_outcomes,)
    probabilities: Floats  # (n_outcomes,)
    terminated: Flags  # (n_outcomes,)
    continuing: Floats  # `probabilities`, but 0 where terminated; the same array if nothing terminates
    terminal: Flags  # (n_states,); there every action ends at once and pays 0, and entering one terminates


def frozen(array: NDArray, dtype: type | None = None) -> NDArray:
    """The array itself made read-only, or a copy where its type or layout has to change."""
    array = np.ascontiguousarray(array, dtype)
    array.flags.writeable = False
    return array


def run_starts(lengths: NDArray) -> Integers:
    """Where each of some consecutive runs starts, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def run_owners(starts: NDArray) -> Integers:
    """The run that each item is in: `run_owners(table.pair_starts)` is the state of each pair."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))
