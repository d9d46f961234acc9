"""The exact solvers behind the agents' interface."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from agents.base import Agent
from agents.environments import EnvLike, NoEnv
from agents.masks import best_allowed
from agents.schedules import check_amount
from agents.settings import setting
from agents.spaces import MAX_TABLE_SIZE, StateIndex
from gym_mdp.envs.inspection import model_of
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Flags, Floats
from gym_mdp.planning import solve
from gym_mdp.planning.solution import q_table


class _Planner(Agent):
    """After `learn()`, `values`, `q_values` and `policy` are within `tol` of the optimum of the environment's model."""

    tol: float = setting(check_amount)
    _method: ClassVar[str]
    _solved: TabularMDP | None = None

    def __init__(self, env: EnvLike, *, tol: float = 1e-6, **common: Any) -> None:
        super().__init__(env, **common)
        self.tol = tol
        if not isinstance(self.env, NoEnv):
            model_of(self.env)  # refuse at once an environment without a model
        self.values, self.policy = np.zeros(self.observation_space.n), np.zeros(self.observation_space.n, np.int64)

    @cached_property
    def q_values(self) -> Floats:
        """(S, A), computed on first use: a sparse model may have too many actions for it."""
        return q_table(self._solved or self._model(), self.values)

    def learn(self, total_timesteps: int | None = None, *args: Any, **kwargs: Any) -> Self:
        """Solve the model. It takes no steps, whatever the budget."""
        solution = solve(self._model(), self._method, tol=self.tol)
        self._solved, self.values, self.policy = solution.mdp, solution.values, solution.policy
        vars(self).pop("q_values", None)
        return super().learn(0, *args, **kwargs)

    def _model(self) -> TabularMDP:
        if isinstance(self.env, NoEnv):
            self.env.refuse()
        return model_of(self.env, self.gamma)

    def _predict(self, batch: Any, masks: Flags | None, deterministic: bool) -> NDArray:
        states = StateIndex(self.observation_space).of_batch(batch)
        actions = self.policy[states].astype(np.int64)
        if masks is None or (allowed := masks[np.arange(len(states)), actions]).all():
            return actions
        return np.where(allowed, actions, best_allowed(self.q_values[states], masks))

    def _probabilities(self, batch: Any, masks: Flags | None) -> Floats:
        return 1.0 * (self._predict(batch, masks, True)[:, None] == np.arange(self.action_space.n))

    def _knowledge(self) -> dict[str, Any]:
        fits = len(self.values) * self.action_space.n <= MAX_TABLE_SIZE
        return {"values": self.values, "policy": self.policy} | ({"q_values": self.q_values} if fits else {})


class ValueIteration(_Planner):
    """Applies the Bellman optimality operator until the error bound is within `tol`."""

    _method = "value_iteration"


class PolicyIteration(_Planner):
    """Evaluates a policy exactly and improves it, until it no longer changes."""

    _method = "policy_iteration"
