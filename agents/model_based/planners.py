"""The exact solvers behind the agents' interface."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from agents.base import Agent
from agents.environments import EnvLike, NoEnv
from agents.masks import best_allowed
from agents.schedules import check_amount
from agents.settings import setting
from agents.spaces import StateIndex
from gym_mdp.envs.inspection import model_of
from gym_mdp.model.table import Flags, Floats
from gym_mdp.planning import solve


class _Planner(Agent):
    """After `learn()`, `values`, `q_values` and `policy` are within `tol` of the optimum of the environment's model."""

    tol: float = setting(check_amount)
    _method: ClassVar[str]

    def __init__(self, env: EnvLike, *, tol: float = 1e-6, **common: Any) -> None:
        super().__init__(env, **common)
        self.tol = tol
        if not isinstance(self.env, NoEnv):
            model_of(self.env)  # refuse at once an environment without a model
        shape = self.observation_space.n, self.action_space.n
        self.values, self.q_values, self.policy = np.zeros(shape[0]), np.zeros(shape), np.zeros(shape[0], np.int64)

    def learn(self, total_timesteps: int | None = None, *args: Any, **kwargs: Any) -> Self:
        """Solve the model. It takes no steps, whatever the budget."""
        if isinstance(self.env, NoEnv):
            self.env.refuse()
        solution = solve(model_of(self.env, self.gamma), self._method, tol=self.tol)
        self.values, self.q_values, self.policy = solution.values, solution.q_values, solution.policy
        return super().learn(0, *args, **kwargs)

    def _predict(self, batch: Any, masks: Flags | None, deterministic: bool) -> NDArray:
        states = StateIndex(self.observation_space).of_batch(batch)
        actions = self.policy[states].astype(np.int64)
        if masks is None:
            return actions
        return np.where(masks[np.arange(len(states)), actions], actions, best_allowed(self.q_values[states], masks))

    def _probabilities(self, batch: Any, masks: Flags | None) -> Floats:
        return 1.0 * (self._predict(batch, masks, True)[:, None] == np.arange(self.action_space.n))

    def _knowledge(self) -> dict[str, Any]:
        return {"values": self.values, "q_values": self.q_values, "policy": self.policy}


class ValueIteration(_Planner):
    """Applies the Bellman optimality operator until the error bound is within `tol`."""

    _method = "value_iteration"


class PolicyIteration(_Planner):
    """Evaluates a policy exactly and improves it, until it no longer changes."""

    _method = "policy_iteration"
