"""How to end an undiscounted episode: from where it can be done, by which actions, and when staying is as good."""

import numpy as np

from gym_mdp.model.table import Flags, Indices, frozen, run_starts
from gym_mdp.planning.discounted import Answer
from gym_mdp.planning.graphs import any_by_pair, any_by_state, drop_dead_ends, end_components, reaching, routes_to
from gym_mdp.planning.problem import Problem, best_pairs
from gym_mdp.planning.sweeps import pair_values


def ending_surely(problem: Problem) -> Flags:
    """The states from which some policy ends with probability 1."""
    ending, allowed = problem.ending_pairs(), np.ones(len(problem.rewards), bool)
    while True:
        able = reaching(problem, any_by_state(problem, ending & allowed), allowed)
        if np.array_equal(able, any_by_state(problem, allowed)):
            return able
        allowed &= able[problem.pair_states()]
        drop_dead_ends(problem, allowed)


def towards(problem: Problem, goals: Flags, allowed: Flags | None = None) -> Indices:
    """In each state a goal pair, or else an allowed pair that may come nearer to one: the nearest on average."""
    owners = problem.pair_states()
    steps = routes_to(problem, any_by_state(problem, goals), allowed).steps
    nearer = any_by_pair(problem, steps[problem.next_states] < steps[owners][problem.outcome_pairs()])
    if allowed is not None:
        nearer &= allowed
    distances = pair_values(problem.paying(np.zeros(len(owners))), (steps + 1).astype(float))
    return best_pairs(problem.pair_starts, np.where(goals | nearer, -distances, -np.inf))


class FreeLoops:
    """Merges each set of states among which one can move for ever at no cost. There, staying is ending with 0."""

    def __init__(self, problem: Problem) -> None:
        self.problem = self.merged = problem
        sets, self.free = end_components(problem, problem.rewards == 0)
        self.groups = self.members = np.arange(problem.n_states)  # each state's merged state, and a member of each
        if not self.free.any():
            return
        keys = np.where(sets < 0, self.groups, problem.n_states + sets)
        _, self.members, self.groups = np.unique(keys, return_index=True, return_inverse=True)
        owners = self.groups[problem.pair_states()]
        self.pairs = np.argsort(owners, kind="stable").astype(np.uint32)  # the original of each merged pair
        merged = problem.ended(self.free).select(self.pairs, run_starts(np.bincount(owners)))
        self.merged = merged._replace(next_states=frozen(self.groups[merged.next_states], np.uint32))

    def merge(self, rule: Indices) -> Indices:
        """A rule for the merged problem, which leaves a set if some member does."""
        if self.merged is self.problem:
            return rule
        scores = np.zeros(len(self.free))
        scores[rule] = 2 - self.free[rule]
        return best_pairs(self.merged.pair_starts, scores[self.pairs])

    def expand(self, answer: Answer) -> Answer:
        """In each set, walk to the member whose pair was chosen."""
        if self.merged is self.problem:
            return answer
        chosen = np.zeros(len(self.free), bool)
        chosen[self.pairs[answer.rule]] = True
        return answer._replace(values=answer.values[self.groups], rule=towards(self.problem, chosen, self.free))
