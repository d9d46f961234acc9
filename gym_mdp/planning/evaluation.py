"""The exact score of any policy, and the Bellman operators."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats
from gym_mdp.model.validation import as_numbers, check_count
from gym_mdp.planning.auto import auto
from gym_mdp.planning.discounted import Search, solve_discounted
from gym_mdp.planning.horizon import values_by_time, values_within
from gym_mdp.planning.long_run import policy_values
from gym_mdp.planning.operators import Operator
from gym_mdp.planning.policies import read_policy, read_stationary_policy
from gym_mdp.planning.problem import Problem, Rule, by_action, by_pair, check_model, problem_of
from gym_mdp.planning.solution import extended_pair_values, q_table
from gym_mdp.planning.undiscounted import best_total_rewards


def evaluate(
    mdp: TabularMDP, policy: Any, *, deterministic: bool = True, horizon: int | None = None, observations: Any = None
) -> "Evaluation":
    """Score a policy exactly, under the model's discount.

    `policy` is an (S,) array of actions, an (S, A) array of probabilities, a solution, a function of the state's
    index, or anything with Stable-Baselines3's `predict`. It is read now; each score is computed on first use.

    - `deterministic=False` scores the action probabilities of an agent, or of a solution with a temperature.
    - `horizon` counts only so many rewards. The policy may then have a first axis of time.
    - `observations` holds each state's observation, for an agent or a function that does not take indices.
    """
    check_model(mdp)
    horizon = None if horizon is None else check_count("horizon", horizon, 0)
    rule = read_policy(mdp, policy, deterministic, observations, horizon)
    if rule.ndim == 2:
        if horizon is not None and horizon > len(rule):
            raise ValueError(f"the policy has actions for {len(rule)} steps, but horizon={horizon}")
        horizon = len(rule) if horizon is None else horizon
    return Evaluation(mdp, rule, horizon)


class Evaluation:
    """A policy's exact scores. With a horizon H, `values` is (H + 1, S) and `q_values` (H, S, A), indexed by time."""

    def __init__(self, mdp: TabularMDP, rule: Rule, horizon: int | None = None) -> None:
        self.mdp, self.horizon = mdp, horizon
        self._rule, self._problem = rule, mdp.cached(problem_of)

    @cached_property
    def values(self) -> Floats:
        """V^π, (S,). At γ = 1, a policy that never ends may be worth -inf or +inf."""
        if self.horizon is not None:
            return values_by_time(self._problem, self._rule, self.horizon)
        return policy_values(self._chain)

    @cached_property
    def q_values(self) -> Floats:
        """Q^π, (S, A), and -inf where an action is unavailable."""
        return q_table(self.mdp, self.values)

    @cached_property
    def action_probabilities(self) -> Floats:
        """The policy that was scored, (S, A), or (H, S, A) if it changes with time."""
        return by_action(self.mdp, self.pair_probabilities, 0.0)

    @property
    def pair_probabilities(self) -> Floats:
        """The same for the available pairs alone, in the order of the model's table."""
        chances = self._rule
        if chances.dtype == np.uint32:
            chances = np.arange(len(self.mdp.pair_states)) == chances[..., self.mdp.pair_states]
        return 1.0 * chances

    @cached_property
    def value(self) -> float:
        """The expected discounted return from the start distribution."""
        return _at_start(self.mdp, self.values if self.horizon is None else self.values[0])

    @property
    def optimal_value(self) -> float:
        """The `value` of the best policy."""
        return self._optimum.value

    @property
    def regret(self) -> float:
        """`optimal_value - value`. It is exactly 0 where the two differ by no more than their rounding."""
        best, error = self._optimum
        return 0.0 if self.value >= best - error else best - self.value

    @cached_property
    def episode_return(self) -> float:
        """The expected undiscounted return within the model's time limit and the horizon, where there are any."""
        limits = [limit for limit in (self.mdp.max_episode_steps, self.horizon) if limit is not None]
        if self._rule.ndim == 2:
            return _at_start(self.mdp, values_by_time(self._problem._replace(gamma=1.0), self._rule, min(limits))[0])
        if not limits and self.mdp.gamma == 1:
            return self.value
        chain = self._chain._replace(gamma=1.0)
        return _at_start(self.mdp, values_within(chain, min(limits)) if limits else policy_values(chain))

    @cached_property
    def _chain(self) -> Problem:
        return self._problem.following(self._rule)

    @property
    def _optimum(self) -> "_Optimum":
        optima = self.mdp.cached(_optima_by_horizon)
        if self.horizon not in optima:
            optima[self.horizon] = _find_optimum(self.mdp, self.horizon)
        return optima[self.horizon]

    def __repr__(self) -> str:
        horizon = "" if self.horizon is None else f", horizon={self.horizon}"
        return f"Evaluation({self.mdp.n_states:,} states{horizon}, value={self.value:.6g})"


class _Optimum(NamedTuple):
    value: float
    error: float  # of the difference between this and an optimal policy's evaluation


def _optima_by_horizon(mdp: TabularMDP) -> dict[int | None, _Optimum]:
    return {}


def _find_optimum(mdp: TabularMDP, horizon: int | None) -> _Optimum:
    problem = problem_of(mdp)
    if horizon is not None:
        values = values_within(problem, horizon)
        error = problem.rounding(np.abs(values).max() + np.abs(problem.rewards).max()) * horizon
    elif mdp.gamma == 1:
        values, error = best_total_rewards(problem, mdp.state_labels.__getitem__)
    else:  # first roughly, to learn how much rounding values of this size must have
        operator, steps = Operator(problem), 1 / (1 - mdp.gamma)
        rough = solve_discounted(operator, Search(auto, 1e-6), np.zeros(mdp.n_states), None).values
        tol = 4 * steps * problem.rounding(np.abs(rough).max() or min(1e-6, np.abs(problem.rewards).max()))
        values, _, error, *_ = solve_discounted(operator, Search(auto, tol), rough, None)
        error = max(error, tol)
    return _Optimum(_at_start(mdp, values), 2 * float(error))


def _at_start(mdp: TabularMDP, values: Floats) -> float:
    states, chances = mdp.cached(_start_states)
    starting = values.take(states)
    return -np.inf if starting.min() == -np.inf else float((starting * chances).sum())


def _start_states(mdp: TabularMDP) -> tuple[np.ndarray, Floats]:
    states = np.flatnonzero(mdp.initial)
    return states, mdp.initial[states]


def bellman(mdp: TabularMDP, v_or_q: Any, policy: Any = None) -> Floats:
    """Apply B*, or with a policy B^π, once: to V of shape (S,), or to Q of shape (S, A). The result has that shape.

    (B V)(s) is the best, or the policy's, Σ p [r + γ V(s')]. (B Q)(s, a) is Σ p [r + γ V(s')], where V(s') is the
    best, or the policy's, Q(s', ·). Unavailable actions are ignored in Q, and are -inf in the result.
    """
    check_model(mdp)
    given, starts = as_numbers("v_or_q", v_or_q), mdp.table.pair_starts[:-1]
    if given.shape not in ((mdp.n_states,), (mdp.n_states, mdp.n_actions)):
        raise ValueError(
            f"v_or_q must have shape ({mdp.n_states},) or {mdp.n_states, mdp.n_actions}, not {given.shape}"
        )
    rule = None if policy is None else read_stationary_policy(mdp, policy)
    entries = given if given.ndim == 1 else by_pair(mdp, given)
    if np.isnan(entries).any():
        raise ValueError("v_or_q holds NaN")

    def by_state(pairs: Floats) -> Floats:
        if rule is None:
            return np.maximum.reduceat(pairs, starts)
        if rule.dtype == np.uint32:
            return pairs[rule]
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.where(rule > 0, pairs, 0.0) * rule, starts)
        return np.where(np.isnan(means), -np.inf, means)

    return (
        by_state(extended_pair_values(problem_of(mdp), given)) if given.ndim == 1 else q_table(mdp, by_state(entries))
    )
