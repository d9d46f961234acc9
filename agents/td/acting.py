"""Choosing an action from the learner's values, with one uniform draw."""

import math

import numpy as np

from agents.exploration import UCB, Boltzmann, EpsilonGreedy
from agents.schedules import VISIT_COUNT, value_at
from agents.td.dice import roll
from agents.td.learner import Learner, allowed, at, is_none, is_set, look
from gym_mdp.jit import inline, kernel
from gym_mdp.model.table import Floats

EPSILON_GREEDY, BOLTZMANN, UPPER_BOUND, GIVEN_POLICY = range(4)
STRATEGIES = {EpsilonGreedy: EPSILON_GREEDY, Boltzmann: BOLTZMANN, UCB: UPPER_BOUND}


@inline
def choose(learner: Learner, state: int) -> int:
    uniform, row = roll(learner.dice), look(learner, state)
    if learner.strategy != EPSILON_GREEDY:
        weigh(learner, state, row)
        return _draw(learner.odds, uniform)
    # The draw's place within its side of ε is uniform again, and picks among the actions or the ties.
    epsilon = _amount(learner, row)
    if uniform < epsilon:
        if is_none(learner.masks):
            return min(int(uniform / epsilon * learner.n_actions), learner.n_actions - 1)
        return _one_of(learner, state, row, -np.inf, uniform / epsilon)
    best, greedy, last_greedy = -np.inf, 0, 0
    for action in range(learner.n_actions):
        value = at(learner.weights, row + action) if allowed(learner, state, action) else -np.inf
        greedy = action if value > best else greedy
        last_greedy = action if value >= best else last_greedy
        best = value if value > best else best
    if greedy == last_greedy:
        return greedy
    return _one_of(learner, state, row, best, (uniform - epsilon) / (1 - epsilon))


@inline
def weigh(learner: Learner, state: int, row: int) -> None:
    """Fill `learner.odds` with the probability of each action. `row` is from `look`."""
    odds, n_actions = learner.odds, learner.n_actions
    if learner.strategy == GIVEN_POLICY:
        _follow_policy(learner, state)
        return
    amount, best, n_allowed = _amount(learner, row), -np.inf, 0
    log_visits = math.log(max(1.0, _visits(learner, row))) if learner.strategy == UPPER_BOUND else 0.0
    for action in range(n_actions):
        score = at(learner.weights, row + action)
        if learner.strategy == UPPER_BOUND:
            tries = at(learner.choices, row + action)
            score = score + amount * math.sqrt(log_visits / tries) if tries > 0 else np.inf
        odds[action] = score if allowed(learner, state, action) else -np.inf
        best = max(best, odds[action])
        n_allowed += allowed(learner, state, action)
    soft, total = learner.strategy == BOLTZMANN and amount > 0, 0.0
    for action in range(n_actions):
        odds[action] = math.exp((odds[action] - best) / amount) if soft else 1.0 * (odds[action] == best)
        total += odds[action]
    epsilon = amount if learner.strategy == EPSILON_GREEDY else 0.0
    greedy_share, random_share = (1 - epsilon) / total, epsilon / n_allowed
    for action in range(n_actions):
        odds[action] = greedy_share * odds[action] + random_share * allowed(learner, state, action)


@inline
def expected_value(learner: Learner, state: int) -> float:
    """Σₐ π(a|s) Q(s,a), for the way in which the learner acts."""
    row, total = look(learner, state), 0.0
    if learner.strategy != EPSILON_GREEDY:
        weigh(learner, state, row)
        for action in range(learner.n_actions):
            total += learner.odds[action] * learner.weights[row + action] if learner.odds[action] else 0.0
        return total
    best, count, epsilon = -np.inf, 0, _amount(learner, row)
    for action in range(learner.n_actions):
        if allowed(learner, state, action):
            value = at(learner.weights, row + action)
            best, total, count = value if value > best else best, total + value, count + 1
    return (1 - epsilon) * best + epsilon / count * total


@kernel
def weigh_all(learner: Learner, probabilities: Floats) -> None:
    for state in range(learner.n_states):
        weigh(learner, state, look(learner, state))
        for action in range(len(learner.odds)):
            probabilities[state, action] = learner.odds[action]


@inline
def _follow_policy(learner: Learner, state: int) -> None:
    """The given policy's probabilities, among the actions that are available now."""
    odds, row, total = learner.odds, state * len(learner.odds), 0.0
    for action in range(len(odds)):
        odds[action] = at(learner.policy, row + action) * is_set(learner.masks, row + action)
        total += odds[action]
    if total == 0:
        raise ValueError("the policy takes only actions that are not available")
    for action in range(0 if is_none(learner.masks) else len(odds)):
        odds[action] /= total


@inline
def _amount(learner: Learner, row: int) -> float:
    """The ε, temperature or c of a state."""
    visits = _visits(learner, row) if learner.exploration.kind == VISIT_COUNT else 0.0
    return value_at(learner.exploration, learner.now[0]["step"], visits)


@inline
def _visits(learner: Learner, row: int) -> float:
    total = 0.0
    for action in range(learner.n_actions):
        total += at(learner.choices, row + action)
    return total


@inline
def _one_of(learner: Learner, state: int, row: int, least: float, uniform: float) -> int:
    """Any available action that is worth at least `least`."""
    count = 0
    for action in range(learner.n_actions):
        count += allowed(learner, state, action) & (at(learner.weights, row + action) >= least)
    rank, chosen = min(int(uniform * count), count - 1), 0
    for action in range(learner.n_actions - 1):
        rank -= allowed(learner, state, action) & (at(learner.weights, row + action) >= least)
        chosen += rank >= 0
    return chosen


@inline
def _draw(odds: Floats, uniform: float) -> int:
    chosen = 0
    for action in range(len(odds)):
        if odds[action] > 0 and uniform >= 0:
            chosen = action
        uniform -= odds[action]
    return chosen
