"""Model-based learning: count, plan on the estimate, and be optimistic about what has hardly been tried.

This is R-max (Brafman & Tennenholtz, 2002), except that the counting never stops.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from agents.environments import EnvLike
from agents.exploration import EpsilonGreedy
from agents.model_based.counts import CountingAgent, Counts, record
from agents.settings import setting
from agents.td.learner import Learner, Transition, best_value
from agents.td.loops import compile_rule
from gym_mdp.envs.inspection import model_of, time_limit
from gym_mdp.jit import inline
from gym_mdp.model.assembly import assemble
from gym_mdp.model.counts import estimate
from gym_mdp.model.validation import as_numbers, check_count
from gym_mdp.planning import solve

_FIRST_PLAN = 100  # steps; the plans that follow are as far apart, or a twentieth of the agent's lifetime
_LARGEST_GAMMA = 1 - 1e-6  # an estimate may have loops that the true model lacks, and then no value at γ = 1


@inline
def back_up(learner: Learner, counts: Counts, step: Transition) -> float:
    """Between plans, the pair just tried gets a Bellman update under the estimate."""
    pair = record(learner, counts, step)
    if counts.tries[pair] < counts.setting:
        return 0.0
    total, link = 0.0, counts.newest[pair]
    while link:
        outcome = counts.outcomes[link]
        ahead = 0.0 if outcome["terminated"] else best_value(learner, outcome["next_state"])
        total += outcome["count"] * (outcome["reward"] + learner.gamma * ahead)
        link = outcome["link"]
    before, learner.weights[pair] = learner.weights[pair], total / counts.tries[pair]
    return learner.weights[pair] - before


class ModelBased(CountingAgent):
    """Acts on the solution of its count estimate, `mdp`, and solves it again as the counts grow.

    Until a pair has been tried `known_after` times, it is worth `max_reward` at every step to come. By default
    that is the largest reward in the environment's table, or else 1; it rises to any larger one that is seen.
    """

    known_after: int = setting(check_count)
    _rule = compile_rule(back_up, acts_first=False)
    _default_exploration = EpsilonGreedy(0.1)

    def __init__(self, env: EnvLike, *, known_after: int = 5, max_reward: float | None = None, **common: Any) -> None:
        for name in {"learning_rate", "initial_values"} & common.keys():
            raise TypeError(f"ModelBased has no setting {name!r}: its values come from its counts and max_reward")
        self.known_after = known_after
        super().__init__(env, **common)
        self._next_plan = _FIRST_PLAN
        self._horizon = time_limit(self.env) or len(self.weights)  # stands in for 1 / (1 - γ) at γ = 1
        if max_reward is None:
            max_reward = 1.0
            with suppress(ValueError):
                max_reward = model_of(self.env.unwrapped).outcome_rewards.max()
        if not np.isfinite(as_numbers("max_reward", max_reward)):
            raise ValueError(f"max_reward must be finite, not {max_reward}")
        self._max_reward = float(max_reward)
        self._expect_the_best()

    def plan(self) -> None:
        """Solve the estimate now. Only visited states take part, and one more that stands for all the others."""
        seen, n_actions = self._seen(), self._n_actions
        self._max_reward = float(seen["reward"].max(initial=self._max_reward))
        if self._optimistic != self._best_conceivable():
            self._expect_the_best()
        tries = self._memory.tries.reshape(-1, n_actions)
        known = seen[self._memory.tries[seen["pair"]] >= self.known_after]
        visited, rows = np.unique(known["pair"] // n_actions, return_inverse=True)
        elsewhere = len(visited)
        next_rows = np.where(
            np.isin(known["next_state"], visited), visited.searchsorted(known["next_state"]), elsewhere
        )
        available = np.ones((elsewhere + 1, n_actions), bool)
        if self._masks.table is not None:
            available[:-1] = self._masks.table[visited]
        hopeful_rows, hopeful_actions = np.nonzero(np.vstack([tries[visited] < self.known_after, available[-1]]))
        ones = np.ones(len(hopeful_rows), bool)
        draft = estimate(
            np.append(rows, hopeful_rows),
            np.append(known["pair"] % n_actions, hopeful_actions),
            np.append(next_rows, hopeful_rows),
            np.append(known["reward"], ones * self._optimistic),
            np.append(known["terminated"] > 0, ones),
            np.append(known["count"], ones),
        )
        model = assemble(draft, *available.shape, gamma=min(self.gamma, _LARGEST_GAMMA), action_mask=available)
        self.weights[visited] = solve(model).q_values[:-1]

    def _best_conceivable(self) -> float:
        """A negative reward is best paid once."""
        return max(self._max_reward, self._max_reward * (1 / (1 - self.gamma) if self.gamma < 1 else self._horizon))

    def _expect_the_best(self) -> None:
        self._optimistic = self._best_conceivable()
        self.weights = np.full(self.weights.shape, self._optimistic)

    def _rule_setting(self) -> int:
        return self.known_after

    def _make_room(self, steps: int) -> int:
        if self.lifetime_steps >= self._next_plan:
            self._next_plan = self.lifetime_steps + max(_FIRST_PLAN, self.lifetime_steps // 20)
            self.plan()
        return super()._make_room(min(steps, self._next_plan - self.lifetime_steps))

    def _knowledge(self) -> dict[str, Any]:
        return super()._knowledge() | {"plan": (self._next_plan, self._horizon, self._max_reward, self._optimistic)}

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        super()._restore_knowledge(knowledge)
        self._next_plan, self._horizon, self._max_reward, self._optimistic = knowledge["plan"]
