"""Logs of a policy's transitions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gym_mdp.jit import kernel
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.sampling import Sampler, array_sampler, draw_outcome, draw_start, pick
from gym_mdp.model.table import Floats, Integers
from gym_mdp.model.validation import check_count
from gym_mdp.planning.graphs import reaching
from gym_mdp.planning.policies import read_policy
from gym_mdp.planning.problem import Rule, check_model, problem_of

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 100_000_000
_LARGEST_CHUNK = 2**20


def simulate(
    mdp: TabularMDP,
    policy: Any,
    *,
    episodes: int,
    max_steps: int | None = None,
    seed: Any = None,
    deterministic: bool = True,
    observations: Any = None,
) -> "pd.DataFrame":
    """Run a policy, in any form that `evaluate` takes, from the start distribution.

    Each row is a step: `episode, step, state, action, reward, next_state, terminated, truncated`. States and actions
    are indices, as in the environment. An episode is cut at `max_steps`, which is the model's time limit by default.
    """
    import pandas as pd

    check_model(mdp)
    episodes = check_count("episodes", episodes)
    limit = mdp.max_episode_steps if max_steps is None else check_count("max_steps", max_steps)
    rule = read_policy(mdp, policy, deterministic, observations, limit)
    if rule.ndim == 2:
        limit = check_count("the policy's horizon", min(len(rule), limit or len(rule)))
    elif limit is None:
        _check_that_it_ends(mdp, rule)
    sampler, generator = mdp.cached(array_sampler), np.random.default_rng(seed)
    cumulative = _cumulative_chances(mdp, np.atleast_2d(rule))
    position, chunks, rows = np.zeros(3, np.int64), [], 0
    while position[0] < episodes:
        if rows + episodes - position[0] > MAX_ROWS:
            raise ValueError(f"the log would have more than {MAX_ROWS:,} rows; lower episodes or max_steps")
        size = min(max(1024, rows), _LARGEST_CHUNK)
        chunk = np.empty((5, size), np.int64)
        filled = _walk(sampler, cumulative, episodes, limit or -1, generator.random((size, 3)), position, chunk)
        chunks.append(chunk[:, :filled])
        rows += filled
    episode, step, state, pair, outcome = np.concatenate(chunks, axis=1)
    terminated = mdp.table.terminated[outcome]
    columns = {
        "episode": episode,
        "step": step,
        "state": state,
        "action": mdp.table.actions[pair].astype(np.int64),
        "reward": mdp.outcome_rewards[outcome],
        "next_state": mdp.table.next_states[outcome].astype(np.int64),
        "terminated": terminated,
        "truncated": (step + 1 == limit) & ~terminated,
    }
    return pd.DataFrame(columns)


def _check_that_it_ends(mdp: TabularMDP, rule: Rule) -> None:
    chain = problem_of(mdp).following(rule)
    at_risk = reaching(chain, ~reaching(chain, chain.ending_pairs())) & (mdp.initial > 0)
    if at_risk.any():
        state = mdp.state_labels[int(at_risk.argmax())]
        raise ValueError(f"from state {state!r} this policy may never end, and there is no time limit; pass max_steps")


def _cumulative_chances(mdp: TabularMDP, rules: Rule) -> Floats:
    """For each time and pair, the chance of taking it or an earlier pair of its state."""
    if rules.dtype == np.uint32:
        return (np.arange(len(mdp.pair_states)) >= rules[:, mdp.pair_states]).astype(float, order="C")
    sums = rules.copy()
    _accumulate(sums, mdp.table.pair_starts)
    return sums


@kernel
def _accumulate(sums: Floats, starts: Any) -> None:
    for row in sums:
        for state in range(len(starts) - 1):
            for pair in range(starts[state] + 1, starts[state + 1]):
                row[pair] += row[pair - 1]
            for pair in range(starts[state], starts[state + 1]):
                row[pair] /= row[starts[state + 1] - 1]


@kernel
def _walk(
    sampler: Sampler, cumulative: Floats, episodes: int, limit: int, uniforms: Floats, position: Integers, log: Integers
) -> int:
    """Go on from `position`, which is (episode, step, state), until the log is full. Return the rows written."""
    episode, step, state, row = position[0], position[1], position[2], 0
    while row < len(uniforms) and episode < episodes:
        if step == 0:
            state = draw_start(sampler, uniforms[row, 0])
        chances = cumulative[min(step, len(cumulative) - 1)]
        pair = pick(chances, sampler.pair_starts[state], sampler.pair_starts[state + 1], uniforms[row, 1])
        outcome = draw_outcome(sampler, pair, uniforms[row, 2])
        log[0, row], log[1, row], log[2, row], log[3, row], log[4, row] = episode, step, state, pair, outcome
        state, step, row = sampler.next_states[outcome], step + 1, row + 1
        if sampler.terminated[outcome] or step == limit:
            episode, step = episode + 1, 0
    position[0], position[1], position[2] = episode, step, state
    return row
