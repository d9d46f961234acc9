"""Checks of single arguments, each with a message that names the cause."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mdp.model.labels import Labels
from gym_mdp.model.table import MAX_ACTIONS, MAX_OUTCOMES, MAX_STATES, Flags, Floats, frozen

SUM_TOLERANCE = 1e-6  # probabilities that sum to within this of 1 are normalised


def check_fraction(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def check_fractions(name: str, values: Any) -> list[float]:
    numbers = as_numbers(name, values)
    if numbers.ndim != 1 or not len(numbers):
        raise ValueError(f"{name} must be a list of numbers from 0 to 1, not {values!r:.80}")
    return [check_fraction(f"each of {name}", number) for number in numbers.tolist()]


def check_finite(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: tuple) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_count(name: str, value: Any, minimum: int = 1, maximum: float = math.inf) -> int:
    """A whole number, which may be written as a float such as 1e6."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    if value > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {value!r}")
    return int(value)


def check_time_limit(max_episode_steps: Any) -> int | None:
    return None if max_episode_steps is None else check_count("max_episode_steps", max_episode_steps)


def check_size(n_states: int, n_actions: int, n_outcomes: int = 1) -> None:
    sizes = ("states", n_states, MAX_STATES), ("actions", n_actions, MAX_ACTIONS)
    for name, count, limit in (*sizes, ("outcomes", n_outcomes, MAX_OUTCOMES)):
        if not 1 <= count <= limit:
            raise ValueError(f"a model has from 1 to {limit:,} {name}, not {count:,}")


def as_numbers(name: str, values: Any) -> Floats:
    try:
        return np.asarray(values).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        try:  # fractions and decimals
            return np.array(np.asarray(values).tolist(), np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be a regular array of real numbers: {error}") from None


def as_integers(name: str, values: Any) -> NDArray[np.integer]:
    array = np.asarray(values)
    if array.dtype.kind in "iu":
        return array
    numbers = as_numbers(name, array)
    whole = (np.abs(numbers) < 2**62) & (numbers == np.rint(numbers))
    if not whole.all():
        raise ValueError(f"{name} must be whole numbers, not {numbers[~whole].flat[0]}")
    return numbers.astype(np.int64)


def check_action_mask(action_mask: Any, shape: tuple[int, int]) -> Flags:
    mask = np.asarray(action_mask)
    if mask.shape != shape:
        raise ValueError(f"action_mask must have shape (n_states, n_actions) = {shape}, not {mask.shape}")
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise ValueError("action_mask must hold only True and False, or 1 and 0")
    return mask.astype(bool, copy=False)


def terminal_flags(terminal_states: Any, states: Labels) -> Flags:
    """From one state, some states, or a flag for each state."""
    flags = np.zeros(len(states.names), bool)
    if terminal_states is None:
        return flags
    if isinstance(terminal_states, str | Integral) or states.lookup(terminal_states) is not None:
        terminal_states = [terminal_states]
    listed = terminal_states if isinstance(terminal_states, np.ndarray) else list(terminal_states)
    if len(listed) == len(flags) and isinstance(listed[0], bool | np.bool_):
        return np.array(listed, bool)
    if len(listed) and isinstance(listed[0], bool | np.bool_):
        raise ValueError(f"terminal_states has {len(listed)} flags for {len(flags)} states")
    flags[[states.from_label_or_index(state) for state in listed]] = True
    return flags


def start_distribution(initial: Any, states: Labels, terminal: Flags) -> Floats:
    """From a state, a mapping of states to probabilities, or a probability for each state."""
    weights = np.zeros(len(terminal))
    if initial is None:
        weights[~terminal | terminal.all()] = 1
        return frozen(weights / weights.sum())
    if states.lookup(initial) is not None or np.isscalar(initial):
        initial = {initial: 1.0}
    if isinstance(initial, Mapping):
        listed = [states.from_label_or_index(state) for state in initial]
        np.add.at(weights, listed, as_numbers("initial", list(initial.values())))
    else:
        weights = as_numbers("initial", initial)
    if weights.shape != terminal.shape:
        raise ValueError(f"initial must be a known state or {len(terminal)} probabilities, not {initial!r:.80}")
    if not (weights >= 0).all():
        state = int(np.argmin(weights >= 0))
        raise ValueError(f"initial: state {states.names[state]!r} has probability {weights[state]}")
    total = weights.sum()
    if not abs(total - 1) <= SUM_TOLERANCE:
        raise ValueError(f"initial: probabilities sum to {total:.8g}, not 1")
    return frozen(weights / (1.0 if abs(total - 1) < 1e-14 else total))
