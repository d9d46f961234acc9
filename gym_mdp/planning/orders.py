"""Orders of the states in which one sweep, or one elimination, gets far."""

import numpy as np

from gym_mdp.jit import kernel
from gym_mdp.model.table import Flags, Floats, Indices, frozen, run_starts
from gym_mdp.planning.graphs import absorbing_states, any_by_state, routes_to
from gym_mdp.planning.problem import Problem

_CYCLIC_SHARE = 0.03  # of the outcomes
_STALE = 0.04  # the share of the weight that a kept order may lose
_FINISHED = 2**32 - 1


def end_states(problem: Problem) -> Flags:
    """The states that no action leaves, or where one may end the episode."""
    ends = absorbing_states(problem)
    return ends | any_by_state(problem, problem.ending_pairs()) if problem.leaky else ends


def outward_order(problem: Problem, values: Floats) -> tuple[Indices, int]:
    """The states by their distance from an end, or else from the best state, and the greatest such distance."""
    goals = end_states(problem)
    goals[values.argmax()] = True
    order, steps = routes_to(problem, goals)
    return frozen(np.concatenate([order, np.flatnonzero(steps < 0)]), np.uint32), int(steps[order[-1]])


def downstream_first(chain: Problem, order: Indices, least_weight: float = 0.0) -> Indices:
    """Move each state behind those that it leads to with more than `least_weight`, as far as cycles allow."""
    moved = np.empty_like(order)
    _postorder(chain, least_weight, chain.n_outcomes, order, moved, np.zeros((2, len(order)), np.uint32))
    return frozen(moved)


def sweeping_order(chain: Problem, values: Floats) -> Indices:
    """For Gauss-Seidel on a chain. No search finds the seasons of a periodic one, but users number them in turn."""
    order = downstream_first(chain, outward_order(chain, values)[0], least_weight=0.5)
    return order if _lead(chain, order) >= 0 else frozen(np.arange(len(order))[::-1], np.uint32)


class KeptOrder:
    """The `sweeping_order` of one chain after another. The last is kept while it does nearly as well as at first."""

    def __init__(self) -> None:
        self.order: Indices = np.empty(0, np.uint32)
        self.least_lead = 0.0

    def of(self, chain: Problem, values: Floats) -> Indices:
        if len(self.order) != chain.n_states or _lead(chain, self.order) < self.least_lead:
            self.order = sweeping_order(chain, values)
            self.least_lead = _lead(chain, self.order) - _STALE * chain.n_states
        return self.order


def acyclic_order(problem: Problem) -> Indices | None:
    """Each state behind all that it can lead to, if hardly any outcomes close a cycle."""
    roots, order = frozen(np.arange(problem.n_states), np.uint32), np.empty(problem.n_states, np.uint32)
    most_cycles = int(_CYCLIC_SHARE * problem.n_outcomes)
    found = _postorder(problem, 0.0, most_cycles, roots, order, np.zeros((2, len(order)), np.uint32))
    return frozen(order) if found else None


def reordered(problem: Problem, order: Indices) -> Problem:
    """The same problem with state `order[i]` as state i, and with each pair's self-loop solved in closed form."""
    n_pairs, ranks = len(problem.rewards), np.empty_like(order)
    ranks[order] = np.arange(len(order))
    width = problem.padded_width()  # loops of one length are never mispredicted
    size = width * n_pairs or problem.n_outcomes
    arrays = np.zeros(n_pairs + 1, np.uint32), np.zeros(size, np.uint32), np.zeros(size), np.empty(n_pairs)
    _reorder(problem, order, ranks, width, *arrays)
    pair_starts = frozen(run_starts(np.diff(problem.pair_starts)[order]), np.uint32)
    return problem.with_arrays(pair_starts, *arrays)._replace(leaky=True)


def _lead(chain: Problem, order: Indices) -> float:
    return _lead_over_last_first(chain, order, np.empty_like(order))


@kernel
def _postorder(
    problem: Problem, least_weight: float, most_cycles: int, roots: Indices, order: Indices, work: Indices
) -> bool:
    """Depth-first search over the heavier edges. It gives up once more than `most_cycles` of them close a cycle."""
    stack, cursors, done = work[0], work[1], 0  # a cursor is 0 until its state is seen, then 1 + its next outcome
    for root in roots:
        if cursors[root]:
            continue
        stack[0], cursors[root], height = root, problem.outcome_starts[problem.pair_starts[root]] + 1, 1
        while height:
            state = stack[height - 1]
            for outcome in range(cursors[state] - 1, problem.outcome_starts[problem.pair_starts[state + 1]]):
                successor = problem.next_states[outcome]
                if problem.weights[outcome] <= least_weight or successor == state or cursors[successor] == _FINISHED:
                    continue
                if not cursors[successor]:
                    cursors[state], stack[height], height = outcome + 2, successor, height + 1
                    cursors[successor] = problem.outcome_starts[problem.pair_starts[successor]] + 1
                    break
                most_cycles -= 1
            else:
                order[done], cursors[state] = state, _FINISHED
                done, height = done + 1, height - 1
            if most_cycles < 0:
                return False
    return True


@kernel
def _lead_over_last_first(chain: Problem, order: Indices, ranks: Indices) -> float:
    """How much more of the weight a sweep has already updated in this order than from the last state to the first."""
    for rank in range(len(order)):
        ranks[order[rank]] = rank
    lead = 0.0
    for state in range(len(order)):
        for outcome in range(chain.outcome_starts[state], chain.outcome_starts[state + 1]):
            successor = chain.next_states[outcome]
            lead += chain.weights[outcome] * (int(ranks[successor] < ranks[state]) - int(successor > state))
    return lead


@kernel
def _reorder(
    problem: Problem,
    order: Indices,
    ranks: Indices,
    width: int,
    starts: Indices,
    next_states: Indices,
    weights: Floats,
    rewards: Floats,
) -> None:
    row = size = 0
    for state in order:
        for pair in range(problem.pair_starts[state], problem.pair_starts[state + 1]):
            first, end = problem.outcome_starts[pair], problem.outcome_starts[pair + 1]
            moving = 1.0
            for outcome in range(first, end):
                if problem.next_states[outcome] == state:
                    moving -= problem.gamma * problem.weights[outcome]
            closed_form = moving > 1e-12  # an undiscounted loop that never ends has none
            scale = 1 / moving if closed_form else 1.0
            for outcome in range(first, end):
                successor = problem.next_states[outcome]
                next_states[size] = ranks[successor]
                weights[size] = 0.0 if closed_form and successor == state else scale * problem.weights[outcome]
                size += 1
            rewards[row] = scale * problem.rewards[pair]
            row += 1
            starts[row] = size = max(size, row * width)
