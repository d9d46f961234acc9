"""Eligibility traces: z = γλ z + α ∇Q(s,a), and w += δ z. Sutton & Barto (2018), chapter 12.

The step size is folded into the trace, so that each weight keeps its own. Only live traces are listed and
updated, and they are cleared when an episode ends, by a time limit too.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.environments import EnvLike
from agents.settings import setting
from agents.td.agent import CompiledAgent
from agents.td.learner import Learner, Transition, active, add, at, best_value, checked, entry, estimate, step_size
from agents.td.loops import compile_rule
from agents.td.on_policy import OnPolicyAgent
from gym_mdp.jit import inline
from gym_mdp.model.table import Floats, Indices
from gym_mdp.model.validation import check_fraction

KINDS = "accumulating", "replacing", "true_online"
ACCUMULATING, REPLACING, TRUE_ONLINE = range(3)
NEGLIGIBLE = 1e-12  # a trace is dropped at this share of the largest step size

_TALLY = np.dtype([("live", np.int64), ("old_estimate", np.float64)])


class Traces(NamedTuple):
    lam: float
    kind: int
    owners: Indices  # the weight of each live trace
    sizes: Floats  # and its value
    places: Indices  # for each weight, 1 + its place among the live traces, or 0
    tally: NDArray  # how many are live, and Q(s,a) as the step before saw it


@inline
def sarsa_lambda(learner: Learner, traces: Traces, step: Transition) -> float:
    ahead = 0.0 if step.terminated else estimate(learner, step.next_state, step.next_action)
    return _spread(learner, traces, step, step.action, ahead)


@inline
def q_lambda(learner: Learner, traces: Traces, step: Transition) -> float:
    if estimate(learner, step.state, step.action) < best_value(learner, step.state):
        clear(traces)  # what follows a non-greedy action says nothing about the greedy policy before it
    ahead = 0.0 if step.terminated else best_value(learner, step.next_state)
    return _spread(learner, traces, step, step.action, ahead)


@inline
def td_lambda(learner: Learner, traces: Traces, step: Transition) -> float:
    """The weights have one column."""
    ahead = 0.0 if step.terminated else estimate(learner, step.next_state, 0)
    return _spread(learner, traces, step, 0, ahead)


@inline
def _spread(learner: Learner, traces: Traces, step: Transition, column: int, ahead: float) -> float:
    """Pass the TD error back along the traces, and then add this step's features to them."""
    tally, here = traces.tally[0], estimate(learner, step.state, column)
    error = checked(step.reward + learner.gamma * ahead - here)
    carried = error + (here - tally["old_estimate"]) if traces.kind == TRUE_ONLINE else error
    tally["old_estimate"] = ahead
    _decay_and_apply(learner, traces, carried)

    first, end = active(learner.features, step.state)
    overlap = 0.0  # z·x
    for item in range(first, end if traces.kind == TRUE_ONLINE else first):
        feature, value = entry(learner.features, item)
        place = at(traces.places, feature * learner.n_actions + column)
        overlap += value * traces.sizes[place - 1] if place else 0.0
    for item in range(first, end):
        feature, value = entry(learner.features, item)
        weight = feature * learner.n_actions + column
        place, fresh = _place_of(traces, weight), step_size(learner, weight) * value
        erased = traces.sizes[place] if traces.kind == REPLACING else fresh * overlap
        add(learner.weights, weight, error * fresh - carried * erased)
        traces.sizes[place] += fresh - erased
    if step.terminated or step.truncated:
        clear(traces)
    return error


@inline
def _decay_and_apply(learner: Learner, traces: Traces, error: float) -> None:
    decay, least = learner.gamma * traces.lam, NEGLIGIBLE * max(learner.learning_rate.start, learner.learning_rate.end)
    live, place = traces.tally[0]["live"], 0
    while place < live:
        size = decay * at(traces.sizes, place)
        if abs(size) > least:
            traces.sizes[np.uintp(place)] = size
            learner.weights[at(traces.owners, place)] += error * size
            place += 1
        else:  # the last trace takes its place
            live -= 1
            dead, last = traces.owners[place], traces.owners[live]
            traces.owners[place], traces.sizes[place] = last, traces.sizes[live]
            traces.places[last] = place + 1
            traces.places[dead] = 0
    traces.tally[0]["live"] = live


@inline
def _place_of(traces: Traces, weight: int) -> int:
    """Where a weight's trace is. It gets one of size 0 if it has none."""
    tally = traces.tally[0]
    if not traces.places[weight]:
        traces.owners[tally["live"]], traces.sizes[tally["live"]] = weight, 0.0
        tally["live"] += 1
        traces.places[weight] = tally["live"]
    return traces.places[weight] - 1


@inline
def clear(traces: Traces) -> None:
    for place in range(traces.tally[0]["live"]):
        traces.places[traces.owners[place]] = 0
    traces.tally[0]["live"] = 0


def _check_kind(name: str, trace: Any) -> str:
    if trace not in KINDS:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, KINDS))}, not {trace!r}")
    return trace


class _TraceAgent(CompiledAgent):
    lam: float = setting(check_fraction)
    trace: str = setting(_check_kind)

    def __init__(self, env: EnvLike, *, lam: float = 0.8, trace: str = "accumulating", **common: Any) -> None:
        self.lam, self.trace = lam, trace
        super().__init__(env, **common)
        size = self._weights.size
        owners, places = np.zeros(size, np.uint32), np.zeros(size, np.uint32)
        self._memory = Traces(self.lam, KINDS.index(trace), owners, np.zeros(size), places, np.zeros(1, _TALLY))

    def _largest_safe_rate(self) -> float:
        """A state that is visited again and again piles up a trace of α / (1 - γλ)."""
        return max(1 - self.gamma * self.lam, 0.01) if self.trace == "accumulating" else 1.0

    def _on_new_settings(self) -> None:
        super()._on_new_settings()
        if self._memory is not None:
            self._memory = self._memory._replace(lam=self.lam, kind=KINDS.index(self.trace))

    def _forget_episode(self) -> None:
        clear(self._memory)


class SarsaLambda(_TraceAgent, OnPolicyAgent):
    """Sarsa with traces. `trace` is "accumulating", "replacing", or "true_online", which equals the online λ-return."""

    _rule = compile_rule(sarsa_lambda, acts_first=True)


class QLambda(_TraceAgent):
    """Watkins's Q(λ): Q-learning with traces, which are cut at each action that is not greedy."""

    _rule = compile_rule(q_lambda, acts_first=False)


class TDLambda(_TraceAgent, OnPolicyAgent):
    """Prediction: `values` estimates V of `policy`, which by default takes each available action equally often."""

    _rule = compile_rule(td_lambda, acts_first=False)
    _learns_state_values = True

    def __init__(self, env: EnvLike, *, policy: Any = None, **common: Any) -> None:
        super().__init__(env, policy="uniform" if policy is None else policy, **common)

    @property
    def values(self) -> Floats:
        """(S,). For a table it is a view, so assigning to its entries changes the agent."""
        return self._all_values()

    @property  # type: ignore[misc]
    def q_values(self) -> Floats:
        raise AttributeError("TDLambda learns `values`; Sarsa(env, policy=...) learns the q_values of a policy")

    def action_values(self, observation: Any) -> Floats:
        return self.q_values

    def state_values(self, observation: Any) -> Any:
        """V for one observation or for a batch."""
        return self._ask(self._values, observation, None)
