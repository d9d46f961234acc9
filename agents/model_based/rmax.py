"""Model-based learning: count, plan on the estimate, and be optimistic about what has not been tried.

It explores as R-max does (Brafman & Tennenholtz, 2002), except that the counting never stops.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from agents.environments import EnvLike
from agents.model_based.counts import CountingAgent, Counts, record
from agents.settings import setting
from agents.td.defaults import Defaults
from agents.td.learner import Learner, Transition, best_value
from agents.td.loops import compile_rule
from gym_mdp.envs.inspection import model_of, time_limit
from gym_mdp.jit import inline
from gym_mdp.model.assembly import assemble
from gym_mdp.model.counts import estimate
from gym_mdp.model.table import Floats, frozen
from gym_mdp.model.validation import as_numbers, check_count
from gym_mdp.planning import solve

_PLAN_EVERY = 500  # steps, or a tenth of the agent's lifetime once that is more
_LARGEST_GAMMA = 1 - 1e-9  # an estimate may have loops that the true model lacks, and then no value at γ = 1


@inline
def back_up(learner: Learner, counts: Counts, step: Transition) -> float:
    """Between plans, the pair just tried gets a Bellman update under the estimate, once it is known."""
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
    """Counts a model, `mdp`, and solves it. An untried pair is worth `max_reward` at every step to come.

    `q_values` and deterministic `predict` trust the estimate from a pair's first try. The values by which it
    explores, `weights`, stay optimistic until the pair has been tried `known_after` times. `max_reward` defaults
    to the largest reward in the environment's table, or else to 1, and rises to any larger one that is seen.
    `initial_values` replaces the optimistic value. `learning_rate` plays no part.
    """

    known_after: int = setting(check_count)
    _rule = compile_rule(back_up, acts_first=False)
    _defaults = Defaults(epsilon=0.1)

    def __init__(self, env: EnvLike, *, known_after: int = 20, max_reward: float | None = None, **common: Any) -> None:
        self.known_after = known_after
        super().__init__(env, **common)
        self._prior = None if common.get("initial_values") is None else self.weights.copy()
        self._next_plan = _PLAN_EVERY
        self._max_reward, self._paydays = 1.0, time_limit(self.env) or len(self.weights)
        with suppress(ValueError):
            table, rewards = (model := model_of(self.env.unwrapped)).table, model.outcome_rewards
            self._max_reward = float(rewards.max())
            self._paydays = self._paydays if (rewards[~table.terminated] > 0).any() else 1
        if max_reward is not None:
            self._max_reward = float(as_numbers("max_reward", max_reward))
            if not np.isfinite(self._max_reward):
                raise ValueError(f"max_reward must be finite, not {max_reward}")
        self.weights = self._plan(self.known_after)

    @property  # type: ignore[misc]
    def q_values(self) -> Floats:
        """(S, A): the solution of the estimate as it is now."""
        if self._solved is None or self._solved[0] != self.lifetime_steps:
            self._solved = self.lifetime_steps, frozen(self._plan(1))
        return self._solved[1]

    def _plan(self, least_tries: int) -> Floats:
        """Solve the estimate of the pairs with this many tries. Only their states take part; the rest are ends."""
        seen, masks = self._seen(), self._masks.table
        values = np.full(self.weights.shape, self._optimism()) if self._prior is None else self._prior.copy()
        if masks is not None:
            values[~masks] = -np.inf
        is_known = (self._memory.tries >= least_tries).reshape(values.shape) & (values > -np.inf)
        known = seen[is_known.ravel()[seen["pair"]]]
        if not len(known):
            return values
        states, rows = np.unique(known["pair"] // self._n_actions, return_inverse=True)
        ended, next_states = known["terminated"] > 0, known["next_state"]
        leaves = ~ended & ~np.isin(next_states, states)
        hopeful_rows, hopeful_actions = np.nonzero(~is_known[states])
        draft = estimate(
            np.append(rows, hopeful_rows),
            np.append(known["pair"] % self._n_actions, hopeful_actions),
            np.append(np.where(ended | leaves, 0, states.searchsorted(next_states)), hopeful_rows),
            np.append(
                known["reward"] + np.where(leaves, self.gamma * values[next_states].max(axis=1), 0.0),
                values[states[hopeful_rows], hopeful_actions],
            ),
            np.append(ended | leaves, np.ones(len(hopeful_rows), bool)),
            np.append(known["count"], np.ones(len(hopeful_rows))),
        )
        model = assemble(draft, len(states), self._n_actions, gamma=min(self.gamma, _LARGEST_GAMMA))
        values[states] = solve(model).q_values
        return values

    def _optimism(self) -> float:
        """A negative reward is best paid once. At γ = 1, a positive one is paid as often as an episode allows."""
        reward = float(self._seen()["reward"].max(initial=self._max_reward))
        return max(reward, reward * (1 / (1 - self.gamma) if self.gamma < 1 else self._paydays))

    def _rule_setting(self) -> int:
        return self.known_after

    def _make_room(self, steps: int) -> int:
        if self.lifetime_steps >= self._next_plan:
            self.weights[:] = self._plan(self.known_after)
            self._next_plan = self.lifetime_steps + max(_PLAN_EVERY, self.lifetime_steps // 10)
        return super()._make_room(min(steps, self._next_plan - self.lifetime_steps))

    def _greedy_weights(self) -> Floats:
        return self.q_values

    def _on_new_settings(self) -> None:
        super()._on_new_settings()
        self._solved: tuple[int, Floats] | None = None

    def _knowledge(self) -> dict[str, Any]:
        return super()._knowledge() | {"plan": (self._next_plan, self._paydays, self._max_reward)}

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        super()._restore_knowledge(knowledge)
        self._next_plan, self._paydays, self._max_reward = knowledge["plan"]
