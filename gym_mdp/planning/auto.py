"""The fastest way we know: policy iteration that evaluates each policy only as well as it deserves."""

from collections.abc import Iterator

import numpy as np

from gym_mdp.model.table import Floats, Indices
from gym_mdp.planning.chains import quick_values, slow_values
from gym_mdp.planning.graphs import absorbing_states, any_by_state, reordered, routes_to
from gym_mdp.planning.methods import Iterate, Start, after_backup
from gym_mdp.planning.operators import Operator
from gym_mdp.planning.problem import Problem
from gym_mdp.planning.sweeps import changes, look_ahead, maximise, maximise_pruned
from gym_mdp.planning.threads import in_parts

SMALL = 5_000  # outcomes; below this, nothing clever pays for its own calls
_FORCING = 0.02  # an evaluation shrinks the residual by this factor
_FEW_ACTIONS = 12  # with more, a sweep of all of them costs as much as evaluating a slow chain
_PATIENCE = 12  # rounds
_POLICY_SWEEPS = 8


def auto(operator: Operator, start: Start) -> Iterator[Iterate]:
    problem, values, rule = operator.problem, start.values, start.rule
    plain = operator.temperature > 0 or problem.n_outcomes < SMALL
    backup = operator.backup if plain else _Pruner(problem).backup
    may_sweep = not plain and len(problem.rewards) <= _FEW_ACTIONS * problem.n_states
    if rule is not None:
        values = quick_values(operator.chain(rule), values, start.residual)[0]
    for round_ in range(2**62):
        old, (values, rule) = values, backup(values)
        iterate = after_backup(problem, old, values, rule)
        yield iterate
        spread = (iterate.upper - iterate.lower) * (1 - problem.gamma)
        target = max(_FORCING * spread, start.residual / 8)
        chain = operator.chain(rule)
        values, done = quick_values(chain, values, target)
        if may_sweep and (not done or round_ == _PATIENCE):
            values, may_sweep = sweep_from_goals(problem, values, start.residual / 2), False
        elif not done:
            values = slow_values(chain, values, target)


class _Pruner:
    """Backups that skip a pair while it cannot have caught up with the best one (Hastings 1976).

    Since it was last computed, Q(s, a) has risen by at most γ times the greatest rise of any value.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.values, self.ceilings, self.rise = np.zeros(problem.n_states), problem.rewards.copy(), 0.0
        self.choices = problem.pair_starts[:-1].copy()

    def backup(self, values: Floats) -> tuple[Floats, Indices]:
        problem = self.problem
        _, greatest, size = changes(self.values, values)
        self.rise += problem.gamma * (max(greatest, 0.0) if problem.leaky else greatest)
        self.rise += 4 * problem.rounding(size + abs(self.rise))
        self.values, self.choices, out = values, self.choices.copy(), np.empty(len(values))
        arguments = problem, values, out, self.choices, self.ceilings, self.rise
        in_parts(maximise_pruned, len(out), problem.n_outcomes, *arguments)
        return out, self.choices


def sweep_from_goals(problem: Problem, values: Floats, target: float) -> Floats:
    """Better values for a model in which news travels slowly, such as a maze.

    A backup carries news of a goal one step. A Gauss-Seidel sweep outwards from the goals carries it all the way,
    provided that it is good news: so the values start too low.
    """
    goals = absorbing_states(problem) | any_by_state(problem, problem.ending_pairs())
    goals[values.argmax()] = True
    order, steps = routes_to(problem, goals)
    order = np.concatenate([order, np.flatnonzero(steps < 0).astype(np.uint32)])
    ordered = reordered(problem, order)
    worst = min(0.0, float(np.maximum.reduceat(problem.rewards, problem.pair_starts[:-1]).min()))
    swept = np.full(len(order), worst / max(1 - problem.gamma, 0.1 / len(order)))
    choices = np.empty(len(order), np.uint32)
    for _ in range(4 + int(min(steps.max(), 2 * len(order) ** 0.5)) // _POLICY_SWEEPS):
        previous = swept.copy()
        maximise(ordered, swept, swept, choices, 0, len(order))
        least, greatest, size = changes(previous, swept)
        if max(greatest, -least) <= max(target, problem.rounding(size)):
            break
        chain = ordered.select(choices)
        for _ in range(_POLICY_SWEEPS):
            look_ahead(chain, swept, swept, 0, len(order))
    values = np.empty_like(swept)
    values[order] = swept
    return values
