"""The fastest way we know: policy iteration that evaluates each policy only as well as it deserves.

On top of that, backups skip hopeless actions, and ordered sweeps step in where news travels slowly.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from gym_mdp.model.table import Floats
from gym_mdp.planning.chains import FEW_STATES, ChainSolver, relax
from gym_mdp.planning.incremental import Follower, Pruner
from gym_mdp.planning.methods import Iterate, Start, after_backup
from gym_mdp.planning.operators import Operator
from gym_mdp.planning.orders import acyclic_order, end_states, outward_order, reordered
from gym_mdp.planning.problem import Problem, best_pairs
from gym_mdp.planning.sweeps import changes, look_ahead, maximise

SMALL = 5_000  # outcomes; below this, nothing clever pays for its own calls
_FORCING = 0.03  # an evaluation shrinks the residual by this factor
_PRUNING_WIDTH = 3  # outcomes a pair; with fewer, a pair is as quickly computed as skipped
_FEW_ACTIONS = 12  # with more, ordering the whole model costs more than it saves
_PATIENCE = 12  # rounds of policy iteration, after which news evidently travels slowly
_POLICY_SWEEPS = 8  # for each ordered sweep of all actions


def auto(operator: Operator, start: Start) -> Iterator[Iterate]:
    problem, values, rule, solver = operator.problem, start.values, start.rule, ChainSolver()
    large = not operator.temperature and problem.n_outcomes >= SMALL
    pruner = Pruner(problem) if large and problem.n_outcomes >= _PRUNING_WIDTH * len(problem.rewards) else None
    may_sweep = not operator.temperature and FEW_STATES < problem.n_states >= len(problem.rewards) / _FEW_ACTIONS
    if large and rule is None and not values.any():  # the first backup needs only the rewards
        rule = best_pairs(problem.pair_starts, problem.rewards)
        values = problem.rewards.take(rule)
    elif rule is None:
        old, (values, rule) = values, operator.backup(values)
        yield after_backup(problem, old, values, rule)
    follow = Follower(problem).chain if large else operator.chain
    chain, target, sweep_back = follow(rule), np.inf, None
    wanted = _FORCING * float(np.ptp(chain.rewards)) if problem.n_outcomes >= SMALL else 0.0
    for round_ in count():
        # Since the target always shrinks, this ends as exact policy iteration, which cannot cycle.
        target, evaluated = min(0.7 * target, max(wanted, 0.4 * start.residual)), False
        if large and round_ == 0:
            values, evaluated = relax(chain, values, target)
            if not evaluated and (sweep_back := backward_sweep(problem)):
                may_sweep = False
            if not evaluated and may_sweep and end_states(problem).any() and not start.values.any():
                values, evaluated, may_sweep = sweep_outwards(problem, values, start.residual / 2), True, False
        if not evaluated:
            values = solver.solve(chain, values, target, cheaply=large and round_ == 0)
        if sweep_back:
            values = sweep_back(values)
        # A policy's values are too low, as those sweeps need. They pay much sooner while costly rounds change it.
        if may_sweep and (round_ == _PATIENCE or (round_ == 1 and solver.laboured and wanted)):
            values = sweep_outwards(problem, values, start.residual / 2, from_scratch=False)
        old, (values, improved) = values, pruner.backup(values, rule, chain) if pruner else operator.backup(values)
        yield (iterate := after_backup(problem, old, values, improved))
        wanted = 0.0  # a policy that stays may well be the last
        if not np.array_equal(rule, improved):
            rule, chain = improved, follow(improved)
            wanted = _FORCING * (iterate.upper - iterate.lower) * (1 - problem.gamma)


def backward_sweep(problem: Problem) -> Callable[[Floats], Floats] | None:
    """Backward induction for a model with hardly any cycles, such as one with age in the state; None for others."""
    if (order := acyclic_order(problem)) is None:
        return None
    operator, ranks = Operator(reordered(problem, order)), np.argsort(order)
    return lambda values: operator.sweep(values[order])[0][ranks]


def sweep_outwards(problem: Problem, values: Floats, target: float, from_scratch: bool = True) -> Floats:
    """Better values for a model in which news travels slowly, such as a maze.

    A backup carries news of a goal one step. A Gauss-Seidel sweep outwards from the goals carries it all the way,
    provided that it is good news: so the values must start too low, and `from_scratch` sees to that.
    """
    order, depth = outward_order(problem, values)
    ordered, swept, n_states = reordered(problem, order), values[order], len(order)
    if from_scratch:
        worst = min(0.0, problem.rewards[best_pairs(problem.pair_starts, problem.rewards)].min())
        swept[:] = worst / max(1 - problem.gamma, 0.1 / n_states)
    choices, follow = np.zeros(n_states, np.uint32), Follower(ordered).chain
    for _ in range(4 + int(min(depth, 2 * n_states**0.5)) // _POLICY_SWEEPS):
        previous, chosen = swept.copy(), choices.copy()
        maximise(ordered, swept, swept, choices, 0, n_states)
        least, greatest, size = changes(previous, swept)
        if max(greatest, -least) <= max(target, problem.rounding(size)) or np.array_equal(chosen, choices):
            break
        chain = follow(choices)
        for _ in range(_POLICY_SWEEPS):
            look_ahead(chain, swept, swept, 0, n_states)
    previous[order] = swept
    return previous
