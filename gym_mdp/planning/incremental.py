"""The two halves of policy iteration, made cheap by remembering the round before."""

import numpy as np

from gym_mdp.jit import kernel
from gym_mdp.model.table import Floats, Indices
from gym_mdp.planning.problem import Problem
from gym_mdp.planning.sweeps import backup, changes, pair_values
from gym_mdp.planning.threads import in_parts


class Pruner:
    """Backups that skip a pair while it cannot have caught up with the best one (Hastings 1976).

    Since it was last computed, Q(s, a) has risen by at most γ times the greatest rise of any value.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.values, self.ceilings, self.rise = np.zeros(problem.n_states), problem.rewards.copy(), 0.0

    def backup(self, values: Floats, rule: Indices, chain: Problem) -> tuple[Floats, Indices]:
        problem = self.problem
        _, greatest, size = changes(self.values, values)
        self.rise += problem.gamma * (max(greatest, 0.0) if problem.leaky else greatest)
        self.rise += 4 * problem.rounding(size + abs(self.rise))
        self.values, out, choices = values, pair_values(chain, values), rule.copy()
        in_parts(_challenge, len(out), problem.n_outcomes // 2, problem, values, out, choices, self.ceilings, self.rise)
        return out, choices


class Follower:
    """The chains of one policy after another. Each overwrites the last where it differs, if all pairs fit one width."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.width, n_states = problem, problem.padded_width(), problem.n_states
        if self.width:
            self.written = np.full(n_states, len(problem.rewards), np.uint32)  # no pair yet
            size, rows = n_states * self.width, np.arange(n_states + 1, dtype=np.uint32)
            self.arrays = np.empty(size, np.uint32), np.empty(size), np.empty(n_states)
            self.view = problem.with_arrays(rows, rows * np.uint32(self.width), *(array[:] for array in self.arrays))

    def chain(self, rule: Indices) -> Problem:
        if not self.width:
            return self.problem.select(rule)
        work = int(np.count_nonzero(rule != self.written)) * (self.width + 20)  # finding a pair costs a cache miss
        in_parts(_overwrite, len(rule), work, self.problem, rule, self.written, self.width, *self.arrays)
        return self.view


@kernel
def _challenge(
    problem: Problem, values: Floats, out: Floats, choices: Indices, ceilings: Floats, rise: float, first: int, end: int
) -> None:
    """Improve on `choices`, which are worth `out`. No pair is worth more than its `ceilings + rise`."""
    for state in range(np.uint64(first), np.uint64(end)):
        best, choice = out[state], np.uint64(choices[state])
        ceilings[choice] = bar = best - rise
        for pair in range(np.uint64(problem.pair_starts[state]), np.uint64(problem.pair_starts[state + np.uint64(1)])):
            if ceilings[pair] > bar:
                value = backup(problem, values, pair)
                ceilings[pair] = value - rise
                if value > best:
                    best, bar, choice = value, value - rise, pair  # type: ignore[assignment]
        out[state], choices[state] = best, choice


@kernel
def _overwrite(
    problem: Problem,
    rule: Indices,
    written: Indices,
    width: int,
    next_states: Indices,
    weights: Floats,
    rewards: Floats,
    first: int,
    end: int,
) -> None:
    for state in range(first, end):
        pair = rule[state]
        if pair != written[state]:
            written[state], rewards[state] = pair, problem.rewards[pair]
            source, target = problem.outcome_starts[pair], np.uint64(state * width)
            length = problem.outcome_starts[pair + 1] - source
            for step in range(length):
                next_states[target + step] = problem.next_states[source + step]
                weights[target + step] = problem.weights[source + step]
            for step in range(length, np.uint64(width)):
                next_states[target + step], weights[target + step] = state, 0.0
