"""Where a policy spends its time, and the policy gradient that follows from it."""

from itertools import pairwise
from typing import Any

import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats
from gym_mdp.model.validation import as_numbers, check_count
from gym_mdp.planning.graphs import end_components
from gym_mdp.planning.horizon import values_by_time
from gym_mdp.planning.long_run import LongRun, policy_values, visits
from gym_mdp.planning.policies import read_stationary_policy
from gym_mdp.planning.problem import Problem, by_action, check_model, problem_of
from gym_mdp.planning.solution import extended_pair_values
from gym_mdp.planning.sweeps import pair_values


def occupancy(mdp: TabularMDP, policy: Any, *, deterministic: bool = True, observations: Any = None) -> Floats:
    """The expected discounted number of steps taken from each state, Σ_t γ^t P(S_t = s), as (S,).

    Its product with the policy's expected rewards is `evaluate(...).value`. If episodes never end, it sums to
    1 / (1 - γ). At γ = 1, a state that may be visited for ever has inf.
    """
    check_model(mdp)
    rule = read_stationary_policy(mdp, policy, deterministic, observations)
    return _occupancy(problem_of(mdp).following(rule), mdp.initial)


def stationary_distribution(
    mdp: TabularMDP, policy: Any, *, deterministic: bool = True, observations: Any = None
) -> Floats:
    """The long-run share of steps taken from each state, as (S,), beginning from the start distribution.

    An episode that ends is followed by a new one. The discount and the time limit play no part.
    """
    check_model(mdp)
    rule = read_stationary_policy(mdp, policy, deterministic, observations)
    chain = problem_of(mdp).following(rule)._replace(gamma=1.0)
    run = LongRun(chain)
    steps = visits(chain.ended(run.recurrent), mdp.initial)  # a closed class counts only the arrival
    if not steps.max() < np.inf:
        raise ValueError("this policy's episodes last so long that their expected steps overflow float64")
    shares = run.spread(steps) if steps[run.recurrent].any() else steps
    return shares / shares.sum()


def policy_gradient(mdp: TabularMDP, logits: Any, *, horizon: int | None = None) -> Floats:
    """The gradient of `evaluate(...).value` for the softmax of (S, A) logits over the available actions.

    It is Σ_t γ^t P(S_t = s) π(a | s) [Q_t(s, a) - V_t(s)], by the policy gradient theorem.
    """
    check_model(mdp)
    problem, owners, rule = problem_of(mdp), mdp.pair_states, _softmax(mdp, logits)
    chain = problem.following(rule)
    if horizon is None:
        values, counts = policy_values(chain), _occupancy(chain, mdp.initial)
        if not (finite := np.isfinite(values) | (counts == 0)).all():
            state = mdp.state_labels[int(finite.argmin())]
            raise ValueError(f"at gamma=1 state {state!r} has no finite value under this policy; pass a horizon")
        if problem.rewards[(counts == np.inf)[owners]].any():
            raise ValueError("at gamma=1 this policy's rewards never stop, so it has no gradient; pass a horizon")
        counted = ((counts > 0) & (counts < np.inf))[owners] & (rule > 0)
        advantages = extended_pair_values(problem, values)[counted] - values[owners[counted]]
        weighted = np.zeros(len(rule))
        weighted[counted] = counts[owners[counted]] * advantages
    else:
        by_time = values_by_time(problem, rule, check_count("horizon", horizon, 0))
        weighted, presence, forward = np.zeros(len(rule)), mdp.initial, mdp.gamma * chain.matrix().T
        for now, later in pairwise(by_time):
            weighted += presence[owners] * (pair_values(problem, later) - now[owners])
            presence = forward @ presence
    return by_action(mdp, rule * weighted, 0.0)


def _occupancy(chain: Problem, start: Floats) -> Floats:
    if chain.gamma < 1:
        return visits(chain, start)
    classes = end_components(chain, np.ones(chain.n_states, bool))[0]
    counts = visits(chain.ended(classes >= 0), start)
    return np.where((classes >= 0) & np.isin(classes, classes[counts > 0]), np.inf, counts)


def _softmax(mdp: TabularMDP, logits: Any) -> Floats:
    logits = as_numbers("logits", logits)
    if logits.shape != (mdp.n_states, mdp.n_actions):
        raise ValueError(f"logits must have shape {mdp.n_states, mdp.n_actions}, not {logits.shape}")
    owners, starts = mdp.pair_states, mdp.table.pair_starts[:-1]
    listed = logits[owners, mdp.table.actions]
    highest = np.maximum.reduceat(listed, starts)
    if not (finite := np.isfinite(highest)).all():
        state = int(finite.argmin())
        raise ValueError(f"logits must be finite, but state {mdp.state_labels[state]!r} has {logits[state]}")
    chances = np.exp(listed - highest[owners])
    return chances / np.add.reduceat(chances, starts)[owners]
