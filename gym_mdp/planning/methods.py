"""The textbook methods (Puterman 1994, chapter 6), as endless streams of iterates: the caller decides when to stop."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gym_mdp.model.table import Floats
from gym_mdp.planning.chains import ChainSolver
from gym_mdp.planning.operators import Operator
from gym_mdp.planning.problem import Problem, Rule
from gym_mdp.planning.sweeps import changes, pair_values, repeat_sweeps
from gym_mdp.planning.threads import WORK_PER_CALL, WORK_PER_THREAD

EVALUATION_SWEEPS = 20  # in each round of modified policy iteration


class Start(NamedTuple):
    values: Floats
    rule: Rule | None
    residual: float  # a span of changes this small may end the search; a larger one cannot
    stride: int  # until this many iterations are done, some may go by unseen


class Iterate(NamedTuple):
    """Rounding aside, V* and the rule's own values both lie between `values + lower` and `values + upper`."""

    values: Floats
    rule: Rule
    lower: float
    upper: float
    change: float  # the largest magnitude in the residual behind those bounds
    size: float  # the largest magnitude in `values`
    iterations: int = 1  # since the last iterate


Method = Callable[[Operator, Start], Iterator[Iterate]]


def after_backup(problem: Problem, old: Floats, new: Floats, rule: Rule, anchored: bool = False) -> Iterate:
    """MacQueen's bounds: later backups change values by at most γ, γ², ... times this one's least and greatest change.

    That range has to be `anchored` to include 0 if episodes can end, or after a Gauss-Seidel sweep.
    """
    least, greatest, size = changes(old, new)
    return _bounded(problem.gamma, problem.gamma, new, rule, least, greatest, size, anchored or problem.leaky)


def _bounded(
    gamma: float, scale: float, values: Floats, rule: Rule, least: float, greatest: float, size: float, anchored: bool
) -> Iterate:
    change = max(greatest, -least)
    if gamma == 1:
        return Iterate(values, rule, -np.inf, np.inf, change, size)
    if anchored:
        least, greatest = min(least, 0.0), max(greatest, 0.0)
    return Iterate(values, rule, least * scale / (1 - gamma), greatest * scale / (1 - gamma), change, size)


def value_iteration(operator: Operator, start: Start, in_place: bool = False) -> Iterator[Iterate]:
    """Its bounds are anchored, so it goes on until the iterates themselves arrive, as in the textbook."""
    problem, values, done = operator.problem, start.values, 0
    batched = not operator.temperature and problem.n_outcomes < WORK_PER_THREAD
    while True:
        unseen = 0
        if batched and start.stride > 1 and done > 100:  # by now, calls from Python would take most of the time
            values, unseen = _skip_ahead(problem, values, start, min(done, start.stride - done - 1), in_place)
        old, (values, rule) = values, operator.sweep(values) if in_place else operator.backup(values)
        done += unseen + 1
        yield after_backup(problem, old, values, rule, anchored=True)._replace(iterations=unseen + 1)


def _skip_ahead(problem: Problem, values: Floats, start: Start, count: int, in_place: bool) -> tuple[Floats, int]:
    """Make up to `count` sweeps, short of the first that could end the search."""
    count = max(0, min(count, WORK_PER_CALL // problem.n_outcomes))
    while True:
        ahead = values.copy()
        out = ahead if in_place else np.empty_like(ahead)
        done = repeat_sweeps(problem, ahead, out, count, start.residual)
        if done == count:
            return ahead, done
        count = done


gauss_seidel = partial(value_iteration, in_place=True)


def modified_policy_iteration(operator: Operator, start: Start) -> Iterator[Iterate]:
    values, rule = start.values, start.rule
    while True:
        if rule is not None:
            chain = operator.chain(rule)
            for _ in range(EVALUATION_SWEEPS):
                values = pair_values(chain, values)
        old, (values, rule) = values, operator.backup(values)
        yield after_backup(operator.problem, old, values, rule)


def policy_iteration(operator: Operator, start: Start) -> Iterator[Iterate]:
    """Each iterate is a policy and its exact values. At a positive temperature, this is Newton's method."""
    problem, values, solver = operator.problem, start.values, ChainSolver()
    rule = operator.backup(values)[1] if start.rule is None else start.rule
    while True:
        chain = operator.chain(rule)
        values = solver.solve(chain, values, 0.0)
        kept, (best, better) = pair_values(chain, values), operator.backup(values)
        least, greatest, size = changes(values, kept)[0], *changes(values, best)[1:]
        yield _bounded(problem.gamma, 1.0, values, rule, least, greatest, size, anchored=True)
        # A gain within rounding is a tie, and switching on ties could go on for ever.
        rule = better if operator.temperature else np.where(best > kept + problem.rounding(size), better, rule)


def linear_programming(operator: Operator, start: Start) -> Iterator[Iterate]:
    """Minimise Σ V(s) subject to V(s) >= r + γ Σ p V(s') for every pair, with HiGHS.

    Its tolerances are looser than ours, so its policy is then evaluated exactly, and improved if it can be.
    """
    from scipy.optimize import linprog
    from scipy.sparse import csr_array

    problem = operator.problem
    n_pairs, scale = len(problem.rewards), float(np.abs(problem.rewards).max()) or 1.0
    own_states = csr_array((np.ones(n_pairs), problem.pair_states(), np.arange(n_pairs + 1)))
    constraints = problem.gamma * problem.matrix() - own_states
    costs, limits = np.ones(problem.n_states), -problem.rewards / scale
    result = linprog(costs, constraints, limits, bounds=(None, None), method="highs-ipm")
    values = result.x * scale if result.success else start.values
    if problem.gamma == 1:
        yield after_backup(problem, values, *operator.backup(values))
    else:
        yield from policy_iteration(operator, start._replace(values=values, rule=None))
