"""`solve`: checks its arguments, and hands the model to the right search."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats
from gym_mdp.model.validation import as_numbers, check_count
from gym_mdp.planning import methods
from gym_mdp.planning.auto import auto
from gym_mdp.planning.discounted import Answer, Search, solve_discounted
from gym_mdp.planning.horizon import backward_induction, time_table
from gym_mdp.planning.long_run import policy_values
from gym_mdp.planning.operators import Operator
from gym_mdp.planning.policies import read_stationary_policy
from gym_mdp.planning.problem import actions_of, check_model, problem_of
from gym_mdp.planning.solution import ConvergenceError, Solution
from gym_mdp.planning.undiscounted import solve_undiscounted

METHODS: dict[str, methods.Method] = {
    "auto": auto,
    "value_iteration": methods.value_iteration,
    "gauss_seidel": methods.gauss_seidel,
    "policy_iteration": methods.policy_iteration,
    "modified_policy_iteration": methods.modified_policy_iteration,
    "linear_programming": methods.linear_programming,
}


def solve(
    mdp: TabularMDP,
    method: str = "auto",
    *,
    tol: float = 1e-6,
    max_iterations: int | None = None,
    horizon: int | None = None,
    terminal_values: Any = None,
    temperature: float = 0.0,
    initial_values: Any = None,
    initial_policy: Any = None,
    callback: Callable[[Solution], object] | None = None,
) -> Solution:
    """Find V*(s) = max_a Σ p(s', r | s, a) [r + γ V*(s')] and a policy that earns it.

    The promise: `max|values - V*| <= error_bound <= tol`, and `policy` earns `values` to within `tol`. The bound
    exceeds `tol` only where float64 cannot reach it. Otherwise, as at `max_iterations`, this raises `ConvergenceError`.

    - `method`: "auto", "value_iteration", "gauss_seidel", "policy_iteration", "modified_policy_iteration" or
      "linear_programming".
    - `horizon`: solve by backward induction for this many rewards, followed by `terminal_values`.
    - `temperature`: τ > 0 replaces the maximum by τ log Σ exp(Q / τ).
    - `initial_values`, `initial_policy`: where to start; by default from zeros.
    - `callback`: called after each iteration with that iterate, as a `Solution` with its own `error_bound`.
    """
    check_model(mdp)
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"unknown method {method!r}; the methods are {', '.join(map(repr, METHODS))}")
    if not isinstance(tol, Real) or not 0 < tol < np.inf:
        raise ValueError(f"tol must be a positive number, not {tol!r}")
    if not isinstance(temperature, Real) or not 0 <= temperature < np.inf:
        raise ValueError(f"temperature must be a finite number of at least 0, not {temperature!r}")
    if temperature and method == "linear_programming":
        raise ValueError("a positive temperature is not a linear program; use another method")
    limit = 2**62 if max_iterations is None else check_count("max_iterations", max_iterations)
    operator = Operator(problem_of(mdp), float(temperature))
    if horizon is not None:
        if initial_values is not None or initial_policy is not None:
            raise ValueError("with a horizon, backward induction starts from terminal_values and nothing else")
        last = _values(mdp, "terminal_values", terminal_values)
        return _solve_horizon(mdp, operator, check_count("horizon", horizon, 0), last, limit, callback)
    if terminal_values is not None:
        raise ValueError("terminal_values needs a horizon")

    def present(answer: Answer) -> Solution:
        values = np.where(mdp.table.terminal, 0.0, answer.values)
        policy = actions_of(mdp, answer.rule)
        return Solution(mdp, values, policy, answer.error_bound, answer.iterations, method, operator.temperature)

    watch = None if callback is None else lambda answer: callback(present(answer))
    by_sweeps = method in ("value_iteration", "gauss_seidel", "modified_policy_iteration")
    search = Search(METHODS[method], float(tol), limit, watch, by_sweeps)
    values = _values(mdp, "initial_values", initial_values)
    rule = None if initial_policy is None else read_stationary_policy(mdp, initial_policy)
    if rule is not None and rule.dtype != np.uint32 and not temperature:
        values, rule = np.nan_to_num(policy_values(operator.chain(rule)), posinf=0.0, neginf=0.0), None
    if mdp.gamma < 1:
        answer = solve_discounted(operator, search, values, rule)
    else:
        answer = solve_undiscounted(operator, search, values, rule, mdp.state_labels.__getitem__)
    if not answer.converged:
        raise ConvergenceError(
            f"{method} stopped after {answer.iterations} iterations with an error bound of {answer.error_bound:.3g}, "
            f"above tol={tol:g}; raise max_iterations, or find the last iterate in this error's .solution",
            present(answer),
        )
    return present(answer)


def _solve_horizon(
    mdp: TabularMDP, operator: Operator, horizon: int, last: Floats, limit: int, callback: Callable | None
) -> Solution:
    values, policy = time_table(horizon, mdp.n_states), np.empty((horizon, mdp.n_states), np.int64)
    values[-1], bound, ends = last, 0.0, np.flatnonzero(mdp.table.terminal)

    def from_time(time: int) -> Solution:
        done = horizon - time
        return Solution(mdp, values[time:], policy[time:], bound, done, "backward_induction", operator.temperature)

    for time, rule, bound in backward_induction(operator, values):  # noqa: B007
        values[time, ends], policy[time] = 0.0, actions_of(mdp, rule)
        if callback is not None:
            callback(from_time(time))
        if time and horizon - time == limit:
            raise ConvergenceError(f"horizon={horizon} needs more than max_iterations={limit}", from_time(time))
    return from_time(0)


def _values(mdp: TabularMDP, name: str, given: Any) -> Floats:
    if given is None:
        return np.zeros(mdp.n_states)
    values = as_numbers(name, given)
    if values.shape not in ((), (mdp.n_states,)):
        raise ValueError(f"{name} must have shape ({mdp.n_states},), not {values.shape}")
    values = np.where(mdp.table.terminal, 0.0, values)
    if not (finite := np.isfinite(values)).all():
        state = int(finite.argmin())
        raise ValueError(f"{name} must be finite, but state {mdp.state_labels[state]!r} has {values[state]}")
    return values
