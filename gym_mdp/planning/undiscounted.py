"""Total reward, γ = 1, where a small residual proves nothing.

Loops that pay nothing are merged into single states that may stop. Policy iteration then moves only among policies
that end. The error is at most the residual times the expected steps of the policy or of the optimal one. If every
step costs something, that limits the steps; otherwise it goes on until no action gains more than rounding.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from gym_mdp.model.table import Flags, Floats, run_starts
from gym_mdp.planning.auto import SMALL, auto, backward_sweep, sweep_outwards
from gym_mdp.planning.chains import ChainSolver, chain_values, longest_episode
from gym_mdp.planning.discounted import Answer, Search, solve_discounted
from gym_mdp.planning.endings import FreeLoops, ending_surely, towards
from gym_mdp.planning.graphs import absorbing_states, any_by_pair, any_by_state, end_components, reaching
from gym_mdp.planning.long_run import LongRun
from gym_mdp.planning.methods import Start, policy_iteration
from gym_mdp.planning.operators import Operator
from gym_mdp.planning.problem import Problem, Rule, check_finite
from gym_mdp.planning.recentring import recentred, resolution
from gym_mdp.planning.solution import UnboundedError
from gym_mdp.planning.sweeps import changes, greedy, pair_values

Namer = Callable[[int], Any]  # from a state to its label

_ENDLESS = "no policy is sure to end or to stop paying"
_HAND_OVER = 10_000  # iterations, after which policy iteration takes over from a method that has not settled
_NEWTON_STEPS = 1000
_PATIENT_DISCOUNT = 1 - 1e-6
_ETERNITY = 1e14  # expected steps; float64 cannot tell a longer one from one that never ends


def solve_undiscounted(operator: Operator, search: Search, values: Floats, rule: Rule | None, name: Namer) -> Answer:
    if operator.temperature:
        return _solve_soft(operator, search, values, name)
    loops, watch = FreeLoops(operator.problem), search.watch
    if watch:
        search = replace(search, watch=lambda answer: watch(loops.expand(answer)))
    start = values[loops.members], None if rule is None else loops.merge(rule)

    def name_merged(state: int) -> Any:
        return name(loops.members[state])

    answer = _solve_merged(loops.merged, search, *start, name_merged)
    if answer.converged and answer.error_bound > search.tol >= 2 * resolution(answer.values):
        answer = _refine(loops.merged, answer, search.tol, name_merged)
    return loops.expand(answer)


def best_total_rewards(problem: Problem, name: Namer) -> tuple[Floats, float]:
    """V* and its error bound, where states that cannot avoid losing for ever are worth -inf instead of an error."""
    loops = FreeLoops(problem)
    doomed = ~ending_surely(loops.merged)[loops.groups]
    if doomed.any():
        owners = problem.pair_states()
        if (gaining := end_components(problem, doomed[owners])[1] & (problem.rewards > 0)).any():
            _refuse(name(owners[gaining.argmax()]), _ENDLESS)
        kept = np.flatnonzero(doomed[owners] | ~any_by_pair(problem, doomed[problem.next_states]))
        problem = problem.select(kept.astype(np.uint32), run_starts(np.bincount(owners[kept])))
        problem = problem.ended(doomed[owners[kept]])
    answer = solve_undiscounted(Operator(problem), Search(auto, 1e-8), np.zeros(problem.n_states), None, name)
    return np.where(doomed, -np.inf, answer.values), answer.error_bound


def patient_rule(problem: Problem) -> Rule:
    """Nearly the best rule at a discount near 1: a start that spares us policies which take ages to end or settle."""
    operator, scale = Operator(problem._replace(gamma=_PATIENT_DISCOUNT)), float(np.abs(problem.rewards).max()) or 1.0
    return solve_discounted(operator, Search(auto, 0.01 * scale), np.zeros(problem.n_states), None).rule


def _solve_merged(problem: Problem, search: Search, values: Floats, rule: Rule | None, name: Namer) -> Answer:
    if not (safe := ending_surely(problem)).all():
        _refuse(name(int(safe.argmin())), _ENDLESS)
    if search.method is auto and rule is None and problem.n_outcomes >= SMALL and not values.any():
        sweep_back = backward_sweep(problem)
        values = sweep_back(values) if sweep_back else sweep_outwards(problem, values, 0.0)
    if search.method in (auto, policy_iteration):
        return _improve(problem, search, values, rule, 0, name)
    unwatched = Search(policy_iteration, search.tol)
    if (problem.rewards[~problem.ending_pairs()] > 0).any():  # sweeps would take long to show unbounded values
        _improve(problem, unwatched, values, None, 0, name)
    answer = _approach(Operator(problem), search, values, rule)
    if answer.iterations < search.max_iterations:
        return _improve(problem, search, answer.values, None, answer.iterations, name)
    exact = _improve(problem, unwatched, answer.values, None, 0, name)
    error_bound = float(np.abs(answer.values - exact.values).max()) + exact.error_bound
    if error_bound <= search.tol:
        return exact._replace(iterations=answer.iterations)
    return answer._replace(error_bound=error_bound)


def _refine(problem: Problem, answer: Answer, tol: float, name: Namer) -> Answer:
    """For episodes so long that rounding alone, step after step, could exceed the tolerance."""
    shifted, base = recentred(problem, answer.values)
    rest = _improve(shifted, Search(policy_iteration, tol / 2), answer.values - base, answer.rule, 0, name)
    if rest.error_bound > tol / 2:
        return answer
    return answer._replace(values=base + rest.values, rule=rest.rule, error_bound=tol)


def _approach(operator: Operator, search: Search, values: Floats, rule: Rule | None) -> Answer:
    """Run a textbook method to the textbook's stop: a change of at most `tol`."""
    done, limit = 0, min(search.max_iterations, _HAND_OVER)
    for iterate in search.method(operator, Start(values, rule, search.tol, 1)):
        done += iterate.iterations
        answer = Answer(iterate.values, iterate.rule, np.inf, done, False)
        if search.watch:
            search.watch(answer)
        if iterate.change <= search.tol or done >= limit:
            break
    return answer


def _improve(problem: Problem, search: Search, values: Floats, given: Rule | None, done: int, name: Namer) -> Answer:
    """Policy iteration among the policies that end."""
    ending, solver, seen = problem.ending_pairs(), ChainSolver(), set()
    rule = _first_rule(problem, ending, values, given)
    values = solver.solve(chain := problem.select(rule), values, 0.0)
    if not np.abs(values).max() / _ETERNITY <= np.abs(problem.rewards).max():  # it drifts away from the end
        rule = _first_rule(problem, ending, values, patient_rule(problem))
        values = solver.solve(chain := problem.select(rule), np.zeros_like(values), 0.0)
    step_cost, ceiling = _cost_of_time(problem, ending)
    while True:
        kept, (best, better), done = pair_values(chain, values), greedy(problem, values), done + 1
        least, greatest, size = changes(values, kept)
        check_finite(size)
        noise = max(greatest, -least) + problem.rounding(size)
        improved = np.where(best > kept + 2 * noise, better, rule)
        while not reaching(next_chain := problem.select(improved), ending[improved]).all():
            run = LongRun(next_chain)
            if (signs := run.gain_signs()).max() > 0:
                _refuse(name(int(signs.argmax())), "a policy can collect reward for ever")
            improved = np.where(run.recurrent, rule, improved)  # the loop gains nothing, so rounding made it
        seen.add(hash(rule.tobytes()))
        gap = max(0.0, changes(values, best)[1]) + noise
        # V* exceeds the values by at most the gap for each step of the optimal policy.
        bound = gap * (ceiling - values.min() + gap) / (step_cost - gap) if step_cost > gap else np.inf
        settled = hash(improved.tobytes()) in seen  # only rounding can bring an earlier policy back
        if settled and not bound <= search.tol:
            bound = gap * longest_episode(chain)
            if bound > search.tol and given is not None:  # an equally good policy may end far sooner
                return _improve(problem, search, values, None, done - 1, name)
            _check_that_ending_is_best(problem, values, 2 * bound, name)
        answer = Answer(values, rule, float(bound), done, settled or bound <= search.tol)
        if search.watch:
            search.watch(answer)
        if answer.converged or done >= search.max_iterations:
            return answer
        rule, chain, values = improved, next_chain, solver.solve(next_chain, values, 0.0)


def _cost_of_time(problem: Problem, ending: Flags) -> tuple[float, float]:
    """Numbers c and M such that no policy earns more than M - c · its expected steps. If c > 0, good ones are short."""
    step_cost = -float(problem.rewards.max(initial=-np.inf, where=~ending)) if not ending.all() else 1.0
    leaks = 1 - np.add.reduceat(problem.weights, problem.outcome_starts[:-1])[ending]
    return step_cost, float(((problem.rewards[ending] + step_cost) / leaks).max())


def _first_rule(problem: Problem, ending: Flags, values: Floats, rule: Rule | None) -> Rule:
    """The given rule, or else the greedy one. Where that ties, or would never end, it heads for the end."""
    direct = towards(problem, ending)
    if rule is None:
        best, rule = greedy(problem, values)
        gains = best - pair_values(problem.select(direct), values)
        rule = np.where(gains > 2 * problem.rounding(np.abs(best).max()), rule, direct)
    return np.where(reaching(problem.select(rule), ending[rule]), rule, direct)


def _check_that_ending_is_best(problem: Problem, values: Floats, error: float, name: Namer) -> None:
    """A loop whose gains and losses cancel, as +1, -1, +1, ..., has no total. That matters if ending costs."""
    if values.min() < -error and (problem.rewards > 0).any():
        tied = pair_values(problem, values) >= values[problem.pair_states()] - error
        sets, staying = end_components(problem, tied)
        tempting = np.isin(sets, sets[problem.pair_states()[staying & (problem.rewards > 0)]]) & (values < -error)
        if tempting.any():
            _refuse(name(int(tempting.argmax())), "gains and losses can cancel for ever, with no total")


def _solve_soft(operator: Operator, search: Search, values: Floats, name: Namer) -> Answer:
    """Newton's method from a policy that heads for the end. Softmax policies take every action, so they all end."""
    problem = operator.problem
    owners = problem.pair_states()
    resting = absorbing_states(problem) & ~any_by_state(problem, (problem.rewards != 0) | problem.ending_pairs())
    problem = problem.ended(resting[owners])
    counts = np.diff(problem.pair_starts)[owners]
    problem = problem.paying(problem.rewards - resting[owners] * operator.temperature * np.log(counts))
    operator = replace(operator, problem=problem)
    if not (safe := ending_surely(problem)).all():
        _refuse(name(int(safe.argmin())), "no policy is sure to end")
    rule = 0.01 / counts
    rule[towards(problem, problem.ending_pairs())] += 0.99
    for done in range(1, min(search.max_iterations, _NEWTON_STEPS) + 1):
        chain = operator.chain(rule)
        steps = longest_episode(chain) if reaching(chain, chain.ending_pairs()).all() else np.inf
        if not steps < _ETERNITY:
            _refuse(name(int(values.argmax())), "a policy can collect reward or entropy for ever")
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


def _refuse(state: Any, reason: str) -> NoReturn:
    raise UnboundedError(
        f"at gamma=1 the value of state {state!r} is unbounded or undefined: from there {reason}; "
        "use a discount below 1, a horizon or solve_average"
    )
