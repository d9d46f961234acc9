"""From whatever a user passes to a model and the numbers to draw."""

from typing import Any

import gymnasium as gym
import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Flags, Floats
from gym_mdp.model.validation import as_numbers
from gym_mdp.planning import Evaluation, Solution, evaluate, solve
from gym_mdp.planning.average import AverageSolution
from gym_mdp.planning.graphs import end_components
from gym_mdp.planning.matching import Match, carried_over
from gym_mdp.planning.problem import by_pair, problem_of
from gym_mdp.planning.solution import extended_pair_values


def model_and_subject(source: Any, subject: Any) -> tuple[TabularMDP, Any]:
    """The subject is None where only a model was given."""
    if isinstance(source, TabularMDP):
        return source, subject
    if isinstance(source, gym.Env | str):
        return TabularMDP.from_env(source), subject
    subject = source if subject is None else subject
    if isinstance(source, Solution | Evaluation | AverageSolution):
        return source.mdp, subject
    if isinstance(env := getattr(source, "env", None), gym.Env):
        return TabularMDP.from_env(env), subject
    advice = "pass the model or environment first, as in plots.policy(env, agent)"
    raise ValueError(f"this {type(source).__name__} has no model; {advice}")


def state_values(source: Any, subject: Any, time: int) -> tuple[TabularMDP, Floats]:
    """(S,): an agent's own estimates if it has a table, and otherwise what its policy is worth."""
    mdp, subject = _solved(source, subject)
    if isinstance(subject, Solution | Evaluation):
        return mdp, Match(subject.mdp, mdp).values(_at(subject, subject.values, time))
    if not _acts(subject):
        numbers = as_numbers("values", subject)
        if numbers.shape == (mdp.n_states,) or (mdp.grid and numbers.shape == mdp.grid.shape):
            return mdp, numbers.ravel()
    elif isinstance(getattr(subject, "values", None), np.ndarray):
        return mdp, subject.values
    elif not hasattr(subject, "q_values"):
        return mdp, evaluate(mdp, subject).values
    elif _has_given_policy(subject):
        means = _score(mdp, subject).pair_probabilities * by_pair(mdp, action_values(mdp, subject, time)[1])
        return mdp, np.add.reduceat(means, mdp.table.pair_starts[:-1])
    return mdp, action_values(mdp, subject, time)[1].max(axis=1)


def action_values(source: Any, subject: Any, time: int) -> tuple[TabularMDP, Floats]:
    """(S, A), and -inf where an action is unavailable."""
    mdp, subject = _solved(source, subject)
    if isinstance(subject, Solution | Evaluation):
        numbers = Match(subject.mdp, mdp).table(_at(subject, subject.q_values, time))
    elif _acts(subject):
        numbers = subject.q_values if hasattr(subject, "q_values") else _score(mdp, subject).q_values
    else:
        numbers = as_numbers("the values", subject)
    if numbers.shape != mdp.action_mask.shape:
        raise ValueError(f"the model has {mdp.n_states} states and {mdp.n_actions} actions, not shape {numbers.shape}")
    return mdp, np.where(mdp.action_mask, numbers, -np.inf)


def pair_weights(source: Any, subject: Any, time: int) -> tuple[TabularMDP, Floats]:
    """For each available pair: 1 if it is best, or its probability relative to the likeliest; 0 in terminal states."""
    mdp, subject = _solved(source, subject)
    if isinstance(subject, Solution) and subject.temperature:
        weights = by_pair(mdp, _at(subject, carried_over(subject, mdp).action_probabilities, time))
    elif isinstance(subject, Solution):
        weights = _optimal_pairs(mdp, subject, time).astype(float)
    elif _has_action_values(subject):
        numbers = by_pair(mdp, action_values(mdp, subject, time)[1])
        best = _best_pairs(mdp, numbers, 0.0)
        weights = (_arriving(mdp, best, numbers, subject) if _acts(subject) else best).astype(float)
    elif isinstance(subject, Evaluation) and not _lists_alike(subject.mdp, mdp):
        chances = Match(subject.mdp, mdp).policy(subject.action_probabilities)
        return pair_weights(mdp, evaluate(mdp, chances), time)
    else:
        evaluation = subject if isinstance(subject, Evaluation) else _score(mdp, subject)
        chances = evaluation.pair_probabilities
        weights = chances if chances.ndim == 1 else _at(evaluation, chances, time)
    return mdp, ~mdp.table.terminal[mdp.pair_states] * weights / _highest(mdp, weights).clip(min=1e-300)


def _optimal_pairs(mdp: TabularMDP, solution: Solution, time: int) -> Flags:
    own, ahead = solution.mdp, _at(solution, solution.values[1:] if solution.horizon else solution.values, time)
    if not _lists_alike(own, mdp):
        return _at(solution, evaluate(mdp, solution).pair_probabilities, time) > 0
    values = extended_pair_values(problem_of(own), ahead)
    # Values that are off by the error bound cannot tell closer actions apart.
    best = _best_pairs(own, values, 2 * min(solution.error_bound, 1e-6))
    return _arriving(own, best, values, solution) if solution.horizon is None else best


def _lists_alike(own: TabularMDP, mdp: TabularMDP) -> bool:
    """Whether two models have the same pairs in the same order."""
    same_counts = np.array_equal(own.table.pair_starts, mdp.table.pair_starts)
    return same_counts and np.array_equal(own.table.actions, mdp.table.actions) and Match(own, mdp).is_trivial


def _arriving(mdp: TabularMDP, best: Flags, values: Floats, subject: Any) -> Flags:
    """At γ = 1, ties may be a way to circle for ever and miss a reward. There, keep the subject's own action."""
    if mdp.gamma < 1:
        return best
    circling = (end_components(problem_of(mdp), best)[0] >= 0)[mdp.pair_states] & (_highest(mdp, values) != 0)
    return np.where(circling, evaluate(mdp, subject).pair_probabilities > 0, best)


def _best_pairs(mdp: TabularMDP, values: Floats, tolerance: float) -> Flags:
    return np.isclose(values, _highest(mdp, values), rtol=1e-12, atol=tolerance)


def _highest(mdp: TabularMDP, numbers: Floats) -> Floats:
    """For each pair, the highest number of its state."""
    return np.maximum.reduceat(numbers, mdp.table.pair_starts[:-1])[mdp.pair_states]


def _score(mdp: TabularMDP, subject: Any) -> Evaluation:
    return evaluate(mdp, subject, deterministic=not _has_given_policy(subject))


def _has_given_policy(subject: Any) -> bool:
    return getattr(subject, "has_given_policy", False)


def _solved(source: Any, subject: Any) -> tuple[TabularMDP, Any]:
    mdp, subject = model_and_subject(source, subject)
    return mdp, solve(mdp) if subject is None else subject


def _acts(subject: Any) -> bool:
    return hasattr(subject, "predict") or callable(subject)


def _has_action_values(subject: Any) -> bool:
    """Whether this is an agent that acts by a table, or an (S, A) array whose rows are no probabilities."""
    if isinstance(subject, Evaluation):
        return False
    if _acts(subject):
        return not _has_given_policy(subject) and hasattr(subject, "q_values")
    numbers = np.asarray(subject)
    return numbers.ndim == 2 and not ((numbers >= 0).all() and np.allclose(numbers.sum(axis=1), 1))


def _at(result: Solution | Evaluation, array: Floats, time: int) -> Floats:
    if result.horizon is None:
        return array
    if time not in range(len(array)):
        raise ValueError(f"time must be from 0 to {len(array) - 1}, not {time!r}")
    return array[time]
