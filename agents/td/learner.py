"""What the compiled rules read and write, and the few operations that they are made of.

Q(s,a) = Σᵢ xᵢ(s) w(i,a). A table is the case in which feature s alone is active in state s, and equals 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.base import DivergenceError
from agents.schedules import Curve, value_at
from agents.td.dice import Dice
from gym_mdp.jit import inline
from gym_mdp.model.table import Flags, Floats, Integers

_LARGEST_ERROR = 1e60

# The numbers that change from step to step: the agent's lifetime, and the state and the action it has chosen there.
NOW = np.dtype([("step", np.int64), ("state", np.int64), ("action", np.int64)])


class Features(NamedTuple):
    """The active features of each state, as compressed sparse rows."""

    starts: Integers
    columns: Integers
    values: Floats


class Learner(NamedTuple):
    """Arrays are flat, with `n_actions` entries a row. What may be None costs nothing then: it compiles away."""

    n_states: int
    n_actions: int  # or 1 where state values are learned; a given policy then has `len(odds)`
    gamma: float
    learning_rate: Curve
    strategy: int  # how actions are chosen; see `acting`
    exploration: Curve
    features: Features | None  # None for a table
    weights: Floats  # a row for each feature, and a last one for `look`
    choices: Floats  # laid out like `weights`, and read in the same way: how often each action was taken
    updates: Floats  # how often each weight was updated
    masks: Flags | None  # a row for each state
    policy: Floats  # a row for each state, where a policy is given
    odds: Floats  # one row, for `weigh`
    now: NDArray
    dice: Dice


class Transition(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int
    next_action: int  # known to the rules that act before they update, unless `terminated`
    terminated: bool
    truncated: bool


@inline
def at(array: Any, position: int) -> Any:
    """`array[position]`, without the check for a negative position."""
    return array[np.uintp(position)]


@inline
def add(array: Any, position: int, amount: float) -> None:
    array[np.uintp(position)] += amount


@inline
def active(features: Features | None, state: int) -> tuple[int, int]:
    """The range of a state's entries, for `entry`."""
    if features is None:
        return state, state + 1
    return at(features.starts, state), at(features.starts, state + 1)


@inline
def entry(features: Features | None, item: int) -> tuple[int, float]:
    """An active feature and its value."""
    if features is None:
        return item, 1.0
    return at(features.columns, item), at(features.values, item)


@inline
def is_none(value: Any) -> bool:
    return value is None


@inline
def read(learner: Learner, array: Floats, state: int, action: int) -> float:
    """Σᵢ xᵢ(state) array(i, action)."""
    total = -0.0  # the sum that a compiler may drop
    for item in range(*active(learner.features, state)):
        feature, value = entry(learner.features, item)
        total += value * at(array, feature * learner.n_actions + action)
    return total


@inline
def estimate(learner: Learner, state: int, action: int) -> float:
    return read(learner, learner.weights, state, action)


@inline
def look(learner: Learner, state: int) -> int:
    """Where a state's row of action values starts in `weights`, and its row of counts in `choices`."""
    if is_none(learner.features):
        return state * learner.n_actions
    row = len(learner.weights) - learner.n_actions
    for action in range(learner.n_actions):
        learner.weights[row + action] = estimate(learner, state, action)
        learner.choices[row + action] = max(0.0, read(learner, learner.choices, state, action))
    return row


@inline
def allowed(learner: Learner, state: int, action: int) -> bool:
    return is_set(learner.masks, state * learner.n_actions + action)


@inline
def is_set(masks: Flags | None, position: int) -> bool:
    if masks is None:
        return True
    return at(masks, position)


@inline
def best_value(learner: Learner, state: int) -> float:
    """The largest value of an available action."""
    best = -np.inf
    for action in range(learner.n_actions):
        value = estimate(learner, state, action) if allowed(learner, state, action) else -np.inf
        best = value if value > best else best
    return best


@inline
def count_choice(learner: Learner, state: int, action: int) -> None:
    """Raise what `choices` reads for this pair by 1. Similar states share in the count."""
    first, end = active(learner.features, state)
    norm = -0.0
    for item in range(first, end):
        norm += entry(learner.features, item)[1] ** 2
    for item in range(first, end):
        feature, value = entry(learner.features, item)
        add(learner.choices, feature * learner.n_actions + action, value / norm)


@inline
def step_size(learner: Learner, weight: int) -> float:
    """The step size for one more update of a weight, which is counted."""
    earlier = at(learner.updates, weight)
    add(learner.updates, weight, 1.0)
    return value_at(learner.learning_rate, learner.now[0]["step"], earlier)


@inline
def checked(error: float) -> float:
    if not abs(error) < _LARGEST_ERROR:
        raise DivergenceError(
            "the TD error is huge or not a number. Either a reward is not finite, or the values have diverged: "
            "lower learning_rate, and know that off-policy rules can diverge with features at any step size"
        )
    return error


@inline
def move_towards(learner: Learner, state: int, action: int, target: float) -> float:
    """w += α [target - Q(s,a)] ∇Q(s,a). Returns the error in brackets."""
    error = checked(target - estimate(learner, state, action))
    for item in range(*active(learner.features, state)):
        feature, value = entry(learner.features, item)
        weight = feature * learner.n_actions + action
        add(learner.weights, weight, error * (step_size(learner, weight) * value))
    return error
