"""The Bellman backups. Given one array as both `values` and `out`, each kernel is a Gauss-Seidel sweep."""

import math

import numpy as np

from gym_mdp.jit import inline, kernel
from gym_mdp.model.table import Floats, Indices
from gym_mdp.planning.problem import Problem
from gym_mdp.planning.threads import WORK_PER_THREAD, in_parts

_ONE, _TWO, _THREE, _FOUR = map(np.uint64, (1, 2, 3, 4))  # unsigned indices need no check for negatives


def pair_values(problem: Problem, values: Floats) -> Floats:
    """Q(s, a) = r + γ Σ p V(s') for each pair. On a chain, this is B^π."""
    out = np.empty(len(problem.rewards))
    in_parts(look_ahead, len(out), problem.n_outcomes, problem, values, out)
    return out


def two_backups(chain: Problem, values: Floats) -> tuple[Floats, tuple[float, float, float]]:
    """B^π twice, and the `changes` of the second time."""
    if chain.n_outcomes < WORK_PER_THREAD:  # one call from Python, not three
        out = np.empty((2, len(values)))
        return out[1], _two_backups(chain, values, out)
    between = pair_values(chain, values)
    return (out := pair_values(chain, between)), changes(between, out)


def greedy(problem: Problem, values: Floats) -> tuple[Floats, Indices]:
    """B*V, and the first pair that attains it in each state."""
    out, choices = np.empty(len(values)), np.empty(len(values), np.uint32)
    in_parts(maximise, len(out), problem.n_outcomes, problem, values, out, choices)
    return out, choices


@inline
def backup(problem: Problem, values: Floats, pair: int) -> float:
    weights, successors = problem.weights, problem.next_states
    k, end = np.uint64(problem.outcome_starts[pair]), problem.outcome_starts[np.uint64(pair) + _ONE]
    total = 0.0
    while k + _FOUR <= end:  # four at a time, so that additions need not wait for each other
        total += (weights[k] * values[successors[k]] + weights[k + _ONE] * values[successors[k + _ONE]]) + (
            weights[k + _TWO] * values[successors[k + _TWO]] + weights[k + _THREE] * values[successors[k + _THREE]]
        )
        k += _FOUR
    if k + _TWO <= end:
        total += weights[k] * values[successors[k]] + weights[k + _ONE] * values[successors[k + _ONE]]
        k += _TWO
    if k < end:
        total += weights[k] * values[successors[k]]
    return problem.rewards[pair] + problem.gamma * total


@inline
def _best_backup(problem: Problem, values: Floats, state: int) -> tuple[float, int]:
    best, choice = -np.inf, np.uint64(problem.pair_starts[state])
    for pair in range(choice, np.uint64(problem.pair_starts[np.uint64(state) + _ONE])):
        value = backup(problem, values, pair)
        if value > best:
            best, choice = value, pair  # type: ignore[assignment]
    return best, choice  # type: ignore[return-value]


@kernel
def look_ahead(problem: Problem, values: Floats, out: Floats, first: int, end: int) -> None:
    for pair in range(np.uint64(first), np.uint64(end)):
        out[pair] = backup(problem, values, pair)


@kernel
def maximise(problem: Problem, values: Floats, out: Floats, choices: Indices, first: int, end: int) -> None:
    for state in range(np.uint64(first), np.uint64(end)):
        out[state], choices[state] = _best_backup(problem, values, state)


@kernel
def soften(
    problem: Problem, values: Floats, out: Floats, log_chances: Floats, temperature: float, first: int, end: int
) -> None:
    """V(s) = τ log Σ exp(Q(s, a) / τ), and the logarithm of each pair's share of that sum."""
    for state in range(first, end):
        start, stop = problem.pair_starts[state], problem.pair_starts[state + 1]
        best, total = -np.inf, 0.0
        for pair in range(start, stop):
            log_chances[pair] = backup(problem, values, pair)
            best = max(best, log_chances[pair])
        for pair in range(start, stop):
            log_chances[pair] = (log_chances[pair] - best) / temperature
            total += math.exp(log_chances[pair])
        log_total = math.log(total)
        for pair in range(start, stop):
            log_chances[pair] -= log_total
        out[state] = best + temperature * log_total


@kernel
def changes(old: Floats, new: Floats) -> tuple[float, float, float]:
    """The least and the greatest of `new - old`, and the largest magnitude in `new`: infinite if there is a NaN."""
    seen = np.inf, -np.inf, 0.0
    for state in range(len(old)):
        seen = _with_change(seen, old[state], new[state])
    return seen


@inline
def _with_change(seen: tuple[float, float, float], old: float, new: float) -> tuple[float, float, float]:
    (least, greatest, size), change = seen, new - old
    if not abs(new) <= size:
        size = abs(new) if change == change else np.inf
    return change if change < least else least, change if change > greatest else greatest, size


@kernel
def _two_backups(chain: Problem, values: Floats, out: Floats) -> tuple[float, float, float]:
    between, seen = out[0], (np.inf, -np.inf, 0.0)
    for state in range(np.uint64(len(values))):
        between[state] = backup(chain, values, state)
    for state in range(np.uint64(len(values))):
        out[1, state] = value = backup(chain, between, state)
        seen = _with_change(seen, between[state], value)
    return seen


@kernel
def repeat_sweeps(problem: Problem, values: Floats, out: Floats, count: int, enough: float) -> int:
    """Sweep `values` `count` times, or until the span of a sweep's changes and 0 is at most `enough`.

    Return how many sweeps did more than that.
    """
    for done in range(count):
        least = greatest = 0.0
        for state in range(len(values)):
            best = _best_backup(problem, values, state)[0]
            change = best - values[state]
            least = change if change < least else least
            greatest = change if change > greatest else greatest
            out[state] = best
        for state in range(len(values)):
            values[state] = out[state]
        if greatest - least <= enough:
            return done
    return count
