"""Total reward, γ = 1, where a small residual proves nothing.

Loops that pay nothing are merged into single states that may stop. Policy iteration then moves only among policies
that end, and the last one's residual times its expected number of steps bounds the error.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from gym_mdp.model.table import Flags, Floats, Indices, frozen, run_starts
from gym_mdp.planning.auto import SMALL, auto, sweep_from_goals
from gym_mdp.planning.chains import chain_values
from gym_mdp.planning.discounted import Answer, Search
from gym_mdp.planning.graphs import (
    absorbing_states,
    any_by_pair,
    any_by_state,
    drop_dead_ends,
    end_components,
    reaching,
    routes_to,
)
from gym_mdp.planning.long_run import LongRun
from gym_mdp.planning.methods import Start, policy_iteration
from gym_mdp.planning.operators import Operator
from gym_mdp.planning.problem import Problem, Rule, best_pairs
from gym_mdp.planning.solution import UnboundedError
from gym_mdp.planning.sweeps import changes, greedy, pair_values

_HAND_OVER = 10_000  # iterations, after which policy iteration takes over from a method that has not settled
_LONGEST_EPISODE = 1e14  # expected steps; float64 cannot tell a longer one from one that never ends


def solve_undiscounted(
    operator: Operator, search: Search, values: Floats, rule: Rule | None, names: Sequence[Any]
) -> Answer:
    if operator.temperature:
        return _solve_soft(operator, search, values, names)
    loops = _FreeLoops(operator.problem)
    problem, watch = loops.merged, search.watch
    merged_names = _Names(names, loops.members)
    if not (safe := ending_surely(problem)).all():
        _refuse(merged_names[int(safe.argmin())], "no policy is sure to end or to stop paying")
    if watch:
        search = replace(search, watch=lambda answer: watch(loops.expand(answer)))
    values, rule = values[loops.members], None if rule is None else loops.merge(rule)
    done = 0
    if search.method is auto and rule is None and problem.n_outcomes >= SMALL:
        values = sweep_from_goals(problem, values, 0.0)
    elif search.method not in (auto, policy_iteration):
        if (problem.rewards[~problem.ending_pairs()] > 0).any():  # find out now if the values are unbounded
            _improve(problem, Search(policy_iteration, search.tol), values, None, 0, merged_names)
        answer = _approach(Operator(problem), search, values, rule)
        if answer.iterations == search.max_iterations:
            last = _improve(
                problem, replace(search, watch=None, max_iterations=1), answer.values, None, 0, merged_names
            )
            return loops.expand(last._replace(iterations=answer.iterations) if last.converged else answer)
        values, rule, done = answer.values, None, answer.iterations
    return loops.expand(_improve(problem, search, values, rule, done, merged_names))


def best_total_rewards(problem: Problem, tol: float, names: Sequence[Any]) -> tuple[Floats, float]:
    """V* and its error bound, where states that cannot avoid losing for ever are worth -inf."""
    loops = _FreeLoops(problem)
    doomed = ~ending_surely(loops.merged)[loops.groups]
    owners = problem.pair_states()
    if doomed.any():
        if (gaining := end_components(problem, doomed[owners])[1] & (problem.rewards > 0)).any():
            _refuse(names[owners[gaining.argmax()]], "no policy is sure to end or to stop paying")
        kept = np.flatnonzero(doomed[owners] | ~any_by_pair(problem, doomed[problem.next_states]))
        problem = problem.select(kept.astype(np.uint32), run_starts(np.bincount(owners[kept])))
        problem = _ended(problem, doomed[owners[kept]])
    answer = solve_undiscounted(Operator(problem), Search(auto, tol), np.zeros(problem.n_states), None, names)
    return np.where(doomed, -np.inf, answer.values), answer.error_bound


def ending_surely(problem: Problem) -> Flags:
    """The states from which some policy ends with probability 1."""
    ending, allowed = problem.ending_pairs(), np.ones(len(problem.rewards), bool)
    while True:
        able = reaching(problem, any_by_state(problem, ending & allowed), allowed)
        if np.array_equal(able, any_by_state(problem, allowed)):
            return able
        allowed &= able[problem.pair_states()]
        drop_dead_ends(problem, allowed)


def _approach(operator: Operator, search: Search, values: Floats, rule: Rule | None) -> Answer:
    """Run a textbook method to the textbook's stop: a change of at most `tol`."""
    done, limit = 0, min(search.max_iterations, _HAND_OVER)
    for iterate in search.method(operator, Start(values, rule, search.tol, 1)):
        done += iterate.count
        answer = Answer(iterate.values, iterate.rule, np.inf, done, False)
        if search.watch:
            search.watch(answer)
        if iterate.change <= search.tol or done >= limit:
            break
    return answer


def _improve(problem: Problem, search: Search, values: Floats, rule: Rule | None, done: int, names: "_Names") -> Answer:
    """Policy iteration among the policies that end."""
    ending = problem.ending_pairs()
    rule = greedy(problem, values)[1] if rule is None else rule
    if (endless := ~reaching(problem.select(rule), ending[rule])).any():
        rule = np.where(endless, _towards(problem, ending, np.ones(len(ending), bool)), rule)
    seen = set()
    while True:
        done += 1
        chain = problem.select(rule)
        values = chain_values(chain, values)
        kept, (best, better) = pair_values(chain, values), greedy(problem, values)
        least, greatest, size = changes(values, kept)
        noise = max(greatest, -least) + problem.rounding(size)
        improved = np.where(best > kept + 2 * noise, better, rule)
        while (endless := ~reaching(chain := problem.select(improved), ending[improved])).any():
            run = LongRun(chain)
            if (signs := run.gain_signs()).max() > 0:
                _refuse(names[int(signs.argmax())], "a policy can collect reward for ever")
            improved = np.where(run.recurrent & endless, rule, improved)
        seen.add(hash(rule.tobytes()))
        if settled := hash(improved.tobytes()) in seen:  # only rounding can bring an earlier policy back
            bound = (max(0.0, changes(values, best)[1]) + noise) * _longest_episode(problem.select(rule))
        answer = Answer(values, rule, bound if settled else np.inf, done, settled)
        if search.watch:
            search.watch(answer)
        if settled or done >= search.max_iterations:
            return answer
        rule = improved


def _solve_soft(operator: Operator, search: Search, values: Floats, names: Sequence[Any]) -> Answer:
    """Newton's method from the uniform policy. Softmax policies take every action, so they end if any policy does."""
    problem = operator.problem
    owners = problem.pair_states()
    resting = absorbing_states(problem) & ~any_by_state(problem, (problem.rewards != 0) | problem.ending_pairs())
    problem = _ended(problem, resting[owners])
    counts = np.diff(problem.pair_starts)[owners]
    problem = problem.paying(problem.rewards - resting[owners] * operator.temperature * np.log(counts))
    operator = replace(operator, problem=problem)
    if not (safe := ending_surely(problem)).all():
        _refuse(names[int(safe.argmin())], "no policy is sure to end")
    rule = 0.01 / counts
    rule[_towards(problem, problem.ending_pairs(), np.ones(len(rule), bool))] += 0.99
    for done in range(1, min(search.max_iterations, 1000) + 1):
        chain = operator.chain(rule)
        steps = _longest_episode(chain) if reaching(chain, chain.ending_pairs()).all() else np.inf
        if not steps < _LONGEST_EPISODE:
            _refuse(names[int(values.argmax())], "a policy can collect reward or entropy for ever")
        values = chain_values(chain, values)
        best, rule = operator.backup(values)
        least, greatest, size = changes(values, best)
        change, noise = max(greatest, -least), problem.rounding(size + operator.temperature)
        # Newton's next step is the error to first order, once it is small enough to leave the policy as it is.
        bound = 2 * (change + noise) * steps if change * steps < 0.01 * operator.temperature else np.inf
        answer = Answer(values, rule, bound, done, bound <= search.tol or change <= 2 * noise < bound < np.inf)
        if search.watch:
            search.watch(answer)
        if answer.converged:
            break
    return answer


def _longest_episode(chain: Problem) -> float:
    """An upper bound on the expected number of steps from any state."""
    return 1.02 * float(chain_values(chain.paying(np.ones(chain.n_states)), None, 0.01).max())


def _towards(problem: Problem, goals: Flags, allowed: Flags) -> Indices:
    """In each state a goal pair, or else an allowed pair that may come nearer to one: the nearest on average."""
    owners = problem.pair_states()
    steps = routes_to(problem, any_by_state(problem, goals), allowed).steps
    nearer = any_by_pair(problem, steps[problem.next_states] < steps[owners][problem.outcome_pairs()])
    distances = pair_values(problem.paying(np.zeros(len(owners))), steps + 1.0)
    return best_pairs(problem.pair_starts, np.where(goals | (allowed & nearer), -distances, -np.inf))


def _ended(problem: Problem, pairs: Flags) -> Problem:
    """The problem in which these pairs end at once and pay nothing."""
    weights = np.where(pairs[problem.outcome_pairs()], 0.0, problem.weights)
    return problem.weighted(weights).paying(np.where(pairs, 0.0, problem.rewards))


def _refuse(state: Any, reason: str) -> NoReturn:
    raise UnboundedError(
        f"at gamma=1 the value of state {state!r} is unbounded or undefined: from there {reason}; "
        "use a discount below 1, a horizon or solve_average"
    )


class _Names:
    def __init__(self, names: Sequence[Any], states: np.ndarray) -> None:
        self.names, self.states = names, states

    def __getitem__(self, merged_state: int) -> Any:
        return self.names[self.states[merged_state]]


class _FreeLoops:
    """Merges each set of states among which one can move for ever at no cost. There, staying is ending with 0."""

    def __init__(self, problem: Problem) -> None:
        self.problem = self.merged = problem
        sets, self.free = end_components(problem, problem.rewards == 0)
        self.groups = self.members = np.arange(problem.n_states)  # each state's merged state, and a member of each
        if not self.free.any():
            return
        keys = np.where(sets < 0, self.groups, np.unique(sets, return_index=True)[1][sets + (sets.min() < 0)])
        self.members, self.groups = np.unique(keys, return_inverse=True)
        owners = self.groups[problem.pair_states()]
        self.pairs = np.argsort(owners, kind="stable").astype(np.uint32)  # the original of each merged pair
        merged = _ended(problem, self.free).select(self.pairs, run_starts(np.bincount(owners)))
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
        return answer._replace(values=answer.values[self.groups], rule=_towards(self.problem, chosen, self.free))
