"""From whatever a user passes to a model and the numbers to draw."""

from typing import Any

import gymnasium as gym
import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats
from gym_mdp.model.validation import as_numbers
from gym_mdp.planning import Evaluation, Solution, evaluate, solve
from gym_mdp.planning.average import AverageSolution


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
        return mdp, _at(subject, subject.values, time)
    if not _acts(subject):
        numbers = as_numbers("values", subject)
        if numbers.shape == (mdp.n_states,) or (mdp.grid and numbers.shape == mdp.grid.shape):
            return mdp, numbers.ravel()
    elif not hasattr(subject, "q_values"):
        return mdp, subject.values if hasattr(subject, "values") else evaluate(mdp, subject).values
    return mdp, action_values(mdp, subject, time)[1].max(axis=1)


def action_values(source: Any, subject: Any, time: int) -> tuple[TabularMDP, Floats]:
    """(S, A), and -inf where an action is unavailable."""
    mdp, subject = _solved(source, subject)
    if isinstance(subject, Solution | Evaluation):
        numbers = _at(subject, subject.q_values, time)
    elif _acts(subject):
        numbers = subject.q_values if hasattr(subject, "q_values") else evaluate(mdp, subject).q_values
    else:
        numbers = as_numbers("the values", subject)
    if numbers.shape != mdp.action_mask.shape:
        raise ValueError(f"the model has {mdp.n_states} states and {mdp.n_actions} actions, not shape {numbers.shape}")
    return mdp, np.where(mdp.action_mask, numbers, -np.inf)


def action_weights(source: Any, subject: Any, time: int) -> tuple[TabularMDP, Floats]:
    """(S, A): 1 for each best action, or a policy's probabilities relative to its likeliest; 0 in terminal states."""
    mdp, subject = _solved(source, subject)
    if isinstance(subject, Solution) and subject.temperature:
        weights = _at(subject, subject.action_probabilities, time)
    elif isinstance(subject, Solution) or _has_action_values(subject):
        q_values = action_values(mdp, subject, time)[1]
        best = q_values.max(axis=1, keepdims=True)
        # Values that are off by the error bound cannot tell closer actions apart.
        error = min(getattr(subject, "error_bound", 0.0), 1e-6)
        weights = 1.0 * (np.isclose(q_values, best, rtol=1e-12, atol=2 * error) & mdp.action_mask)
    else:
        evaluation = subject if isinstance(subject, Evaluation) else evaluate(mdp, subject)
        chances = evaluation.action_probabilities
        weights = chances if chances.ndim == 2 else _at(evaluation, chances, time)
    return mdp, ~mdp.table.terminal[:, None] * weights / weights.max(axis=1, keepdims=True).clip(min=1e-300)


def _solved(source: Any, subject: Any) -> tuple[TabularMDP, Any]:
    mdp, subject = model_and_subject(source, subject)
    return mdp, solve(mdp) if subject is None else subject


def _acts(subject: Any) -> bool:
    return hasattr(subject, "predict") or callable(subject)


def _has_action_values(subject: Any) -> bool:
    """Whether this is an agent with a table, or an (S, A) array whose rows are no probabilities."""
    if isinstance(subject, Evaluation):
        return False
    if _acts(subject):
        return hasattr(subject, "q_values")
    numbers = np.asarray(subject)
    return numbers.ndim == 2 and not ((numbers >= 0).all() and np.allclose(numbers.sum(axis=1), 1))


def _at(result: Solution | Evaluation, array: Floats, time: int) -> Floats:
    if result.horizon is None:
        return array
    if time not in range(len(array)):
        raise ValueError(f"time must be from 0 to {len(array) - 1}, not {time!r}")
    return array[time]
