"""Runs a method until its bounds keep the promise, for γ < 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from gym_mdp.model.table import Floats
from gym_mdp.planning.methods import Iterate, Method, Start
from gym_mdp.planning.operators import Operator
from gym_mdp.planning.problem import EPSILON, Rule, check_finite
from gym_mdp.planning.recentring import recentred, resolution

_MAX_RECENTRINGS = 4


class Answer(NamedTuple):
    values: Floats
    rule: Rule
    error_bound: float
    iterations: int
    converged: bool = True


@dataclass(frozen=True)
class Search:
    """How to look for an answer."""

    method: Method
    tol: float
    max_iterations: int = 2**62
    watch: Callable[[Answer], object] | None = None
    by_sweeps: bool = False  # whether an iteration may gain as little as a factor γ

    def stride(self, done: int) -> int:
        return 1 if self.watch else self.max_iterations - done


def solve_discounted(operator: Operator, search: Search, values: Floats, rule: Rule | None) -> Answer:
    """Where rounding stops progress short of `tol`, go on by solving for the small difference that is left."""
    steps = 1 / (1 - operator.problem.gamma)
    patience = 2 * steps if search.by_sweeps else 3
    base: Floats | float = 0.0
    tol, least_bound, done = search.tol, 0.0, 0
    for _ in range(_MAX_RECENTRINGS):
        problem, narrowest, narrowed_at = operator.problem, math.inf, done
        start = Start(values, rule, tol / max(steps - 1, EPSILON), search.stride(done))
        for iterate in search.method(operator, start):
            done += iterate.iterations
            width, reach = iterate.upper - iterate.lower, max(iterate.upper, -iterate.lower)
            noise = problem.rounding(iterate.size + reach + operator.temperature) * steps
            check_finite(noise + width)
            converged = width + noise <= tol
            last = converged or done >= search.max_iterations
            if last or search.watch:
                shown, error = (_centred(iterate), width) if converged else (iterate.values, reach)
                answer = Answer(shown + base, iterate.rule, max(error + noise, least_bound), done, converged)
                if search.watch:
                    search.watch(answer)
                if last:
                    return answer
            if width < 0.7 * narrowest:
                narrowest, narrowed_at = width, done
            # Rounding can also keep a periodic chain swinging, at up to `steps` times its own size.
            stalled = width <= 4 * noise * steps and done - narrowed_at > patience
            if stalled or (width <= noise and 2 * noise > tol):
                break
        values, rule = _centred(iterate), None
        answer = Answer(values + base, iterate.rule, max(width + noise, least_bound), done)
        if not least_bound:  # from here on, claim only `tol`; or, if that is out of reach, only the plain rounding
            spacing = resolution(values)
            least_bound = search.tol if 2 * spacing <= search.tol else max(noise, 2 * spacing)
            tol = max(search.tol - spacing, spacing)
        problem, rounded = recentred(problem, values)
        operator, base, values = replace(operator, problem=problem), base + rounded, values - rounded
    return answer


def _centred(iterate: Iterate) -> Floats:
    """The values, moved between their bounds if they lie outside."""
    if iterate.lower <= 0 <= iterate.upper:
        return iterate.values
    return iterate.values + (iterate.lower + iterate.upper) / 2
