"""What `solve` returns or raises."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats, Integers
from gym_mdp.model.validation import as_integers
from gym_mdp.planning.problem import Problem, by_action, problem_of
from gym_mdp.planning.sweeps import pair_values

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Optimal values and a policy that earns them: `max|values - V*| <= error_bound`.

    With a horizon H, every array gains a first axis of time: H + 1 long for `values`, and H for the others.
    """

    mdp: TabularMDP
    values: Floats  # (S,)
    policy: Integers  # (S,); at a positive temperature, the likeliest actions
    error_bound: float
    iterations: int
    method: str
    temperature: float = 0.0

    @property
    def horizon(self) -> int | None:
        return len(self.policy) if self.policy.ndim == 2 else None

    @cached_property
    def q_values(self) -> Floats:
        """(S, A), and -inf where an action is unavailable."""
        return q_table(self.mdp, self.values)

    @cached_property
    def log_action_probabilities(self) -> Floats:
        """(S, A), at a positive temperature. They stay finite where the probabilities underflow."""
        if not self.temperature:
            raise AttributeError("only a solution with temperature > 0 has action probabilities; use its policy")
        logits = (self.q_values - self.q_values.max(axis=-1, keepdims=True)) / self.temperature
        return logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))

    @cached_property
    def action_probabilities(self) -> Floats:
        """(S, A), at a positive temperature: the softmax of `q_values / temperature`."""
        return np.exp(self.log_action_probabilities)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
        *,
        time: int = 0,
    ) -> tuple[Any, None]:
        """The action for one state index or for a batch, as in Stable-Baselines3. With a horizon, say the `time`.

        At a positive temperature, `deterministic=False` draws from `action_probabilities`.
        """
        states, now = state_indices(self.mdp, observation), ... if self.horizon is None else time
        actions = self.policy[now][states]
        drawn = self.temperature and not deterministic
        if drawn or action_masks is not None:
            scores = self.q_values[now][states]
            allowed = np.reshape(action_masks, scores.shape).astype(bool) if action_masks is not None else True
            if drawn:
                scores = scores + np.random.default_rng().gumbel(0, self.temperature, scores.shape)
            scores = np.where(allowed, scores, -np.inf)
            kept = np.take_along_axis(scores, actions[..., None], -1)[..., 0] > -np.inf
            actions = np.where(kept & (not drawn), actions, scores.argmax(axis=-1))
        return (actions if states.ndim else int(actions)), None

    def to_frame(self) -> "pd.DataFrame":
        """A row for each state, by label: `state`, `action` and `value`. With a horizon, also for each `time`."""
        values = self.values if self.horizon is None else self.values[:-1]
        frame = policy_frame(self.mdp, self.policy, value=values)
        if self.temperature:
            chances = self.action_probabilities.reshape(len(frame), -1)
            frame[[f"P({action})" for action in self.mdp.action_labels]] = chances
        return frame

    def __repr__(self) -> str:
        options = {"horizon": self.horizon, "temperature": self.temperature}
        shown = "".join(f", {name}={value}" for name, value in options.items() if value)
        return (
            f"Solution({self.mdp.n_states:,} states, method={self.method!r}{shown}, iterations={self.iterations}, "
            f"error_bound={self.error_bound:.2g})"
        )


class ConvergenceError(RuntimeError):
    """The promised accuracy was not reached. `solution` is the last iterate, if there was one."""

    def __init__(self, message: str, solution: Solution | None = None) -> None:
        super().__init__(message)
        self.solution = solution


class UnboundedError(ConvergenceError, ValueError):
    """At γ = 1, some state has no finite value."""


def q_table(mdp: TabularMDP, values: Floats) -> Floats:
    """Q as (S, A) from V as (S,), or as (H, S, A) from (H + 1, S)."""
    problem = problem_of(mdp)
    if values.ndim == 1:
        return by_action(mdp, extended_pair_values(problem, values), -np.inf)
    rows = np.array([extended_pair_values(problem, row) for row in values[1:]])
    return by_action(mdp, rows.reshape(len(values) - 1, len(problem.rewards)), -np.inf)


def extended_pair_values(problem: Problem, values: Floats) -> Floats:
    """Pair values where V may be infinite. An ending ignores what follows, and -inf outweighs +inf."""
    finite = np.isfinite(values)
    result = pair_values(problem, np.where(finite, values, 0.0))
    if not finite.all():
        unpaid = problem.paying(np.zeros(len(result)))
        for infinity in np.inf, -np.inf:
            result[pair_values(unpaid, (values == infinity).astype(float)) > 0] = infinity
    return result


def state_indices(mdp: TabularMDP, observation: Any) -> Integers:
    states = as_integers("observations", observation)
    if (outside := (states < 0) | (states >= mdp.n_states)).any():
        mdp.states.from_index_or_label(states[outside].flat[0])
    return states  # type: ignore[return-value]


def policy_frame(mdp: TabularMDP, policy: Integers, **columns: Floats) -> "pd.DataFrame":
    """A terminal state's action is None."""
    import pandas as pd

    times, states = np.divmod(np.arange(policy.size), mdp.n_states)
    actions = pd.Series(pd.Series(mdp.action_labels).array[policy.ravel()])
    if (ended := mdp.table.terminal[states]).any():
        actions = actions.astype(object).mask(ended, None)
    labels = {"state": pd.Series(mdp.state_labels).array[states], "action": actions}
    timed = {"time": times} if policy.ndim == 2 else {}
    return pd.DataFrame(timed | labels | {name: column.ravel() for name, column in columns.items()})
