"""Model-based learning: count, plan on the estimate, and be optimistic about what has not been tried.

An untried pair is valued as in R-max (Brafman & Tennenholtz, 2002), but the optimism fades with each try.
"""

from contextlib import suppress
from typing import Any, NamedTuple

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


class Optimism(NamedTuple):
    known_after: int
    hopes: Floats  # what each pair might be worth


@inline
def hope_weight(tries: Any, known_after: int) -> Any:
    """A pair's hope counts as one more outcome at first, and as none once the pair is known."""
    return np.maximum(1 - tries / known_after, 0.0)


@inline
def back_up(learner: Learner, counts: Counts, step: Transition) -> float:
    """Between plans, the pair just tried gets a Bellman update under the estimate."""
    pair = record(learner, counts, step)
    weight, link = hope_weight(counts.tries[pair], counts.setting.known_after), counts.newest[pair]
    total = weight * counts.setting.hopes[pair]
    while link:
        outcome = counts.outcomes[link]
        ahead = 0.0 if outcome["terminated"] else best_value(learner, outcome["next_state"])
        total += outcome["count"] * (outcome["reward"] + learner.gamma * ahead)
        link = outcome["link"]
    before, learner.weights[pair] = learner.weights[pair], total / (counts.tries[pair] + weight)
    return learner.weights[pair] - before


class ModelBased(CountingAgent):
    """Counts a model, `mdp`, and solves it. An untried pair is worth `max_reward` at every step to come.

    `q_values` and deterministic `predict` trust the estimate from a pair's first try. In the values by which it
    explores, `weights`, the optimism fades over `known_after` tries. `max_reward` defaults to the largest reward in
    the environment's table, or else to 1, and rises to any larger one that is seen. `initial_values` replaces the
    optimistic value. `learning_rate` plays no part.
    """

    known_after: int = setting(check_count)
    _solved: tuple[int, Floats] | None  # the lifetime step of `q_values`, and their value
    _rule = compile_rule(back_up, acts_first=False)
    _defaults = Defaults(epsilon=0.1)

    def __init__(self, env: EnvLike, *, known_after: int = 40, max_reward: float | None = None, **common: Any) -> None:
        self.known_after, self._hopes = known_after, np.empty(0)
        super().__init__(env, **common)
        self._hopes = np.nan_to_num(self.weights, neginf=0.0).ravel()
        self._has_own_hopes = common.get("initial_values") is not None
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
        self._on_new_settings()
        self._replan()

    @property  # type: ignore[misc]
    def q_values(self) -> Floats:
        """(S, A): the solution of the estimate as it is now."""
        if self._solved is None or self._solved[0] != self.lifetime_steps:
            self._solved = self.lifetime_steps, frozen(self._plan(1))
        return self._solved[1]

    def _plan(self, known_after: int) -> Floats:
        """Solve the estimate, with hope as a further outcome that ends. Only states that were left take part."""
        seen, n_actions, hopes = self._seen(), self._n_actions, self._current_hopes()
        values = hopes.copy() if self._masks.table is None else np.where(self._masks.table, hopes, -np.inf)
        if not len(seen):
            return values
        states, rows = np.unique(seen["pair"] // n_actions, return_inverse=True)
        next_states, ended = seen["next_state"], seen["terminated"] > 0
        values[np.setdiff1d(next_states[ended], np.append(states, next_states[~ended]))] = 0  # these are ends
        leaves = ~ended & ~np.isin(next_states, states)
        weights = hope_weight(self._memory.tries.reshape(values.shape)[states], known_after)
        hopeful = np.nonzero(weights)
        draft = estimate(
            np.append(rows, hopeful[0]),
            np.append(seen["pair"] % n_actions, hopeful[1]),
            np.append(np.where(ended | leaves, 0, states.searchsorted(next_states)), hopeful[0]),
            np.append(seen["reward"] + leaves * self.gamma * values[next_states].max(axis=1), hopes[states][hopeful]),
            np.append(ended | leaves, np.ones(len(hopeful[0]), bool)),
            np.append(seen["count"], weights[hopeful]),
        )
        gamma, available = min(self.gamma, _LARGEST_GAMMA), values[states] > -np.inf
        values[states] = solve(assemble(draft, *available.shape, gamma=gamma, action_mask=available)).q_values
        return values

    def _replan(self) -> None:
        self._hopes[:] = hopes = self._current_hopes().ravel()
        planned = self._plan(self.known_after)
        self.weights = np.where(planned > -np.inf, planned, hopes.reshape(planned.shape))

    def _current_hopes(self) -> Floats:
        """A negative reward is best paid once. At γ = 1, a positive one is paid as often as an episode allows."""
        reward = float(self._seen()["reward"].max(initial=self._max_reward))
        best = max(reward, reward * (1 / (1 - self.gamma) if self.gamma < 1 else self._paydays))
        return self._hopes.reshape(self.weights.shape) if self._has_own_hopes else np.full(self.weights.shape, best)

    def _rule_setting(self) -> Optimism:
        return Optimism(self.known_after, self._hopes)

    def _make_room(self, steps: int) -> int:
        if self.lifetime_steps >= self._next_plan:
            self._replan()
            self._next_plan = self.lifetime_steps + max(_PLAN_EVERY, self.lifetime_steps // 10)
        return super()._make_room(min(steps, self._next_plan - self.lifetime_steps))

    def _greedy_weights(self) -> Floats:
        return self.q_values

    def _on_new_settings(self) -> None:
        super()._on_new_settings()
        self._solved = None

    def _arrays(self) -> dict[str, Any]:
        return super()._arrays() | {"hopes": self._hopes}

    def _knowledge(self) -> dict[str, Any]:
        return super()._knowledge() | {"plan": (self._next_plan, self._paydays, self._max_reward)}

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        super()._restore_knowledge(knowledge)
        self._next_plan, self._paydays, self._max_reward = knowledge["plan"]
