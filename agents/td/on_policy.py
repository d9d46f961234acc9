"""On-policy learners evaluate the way they act, so they can also evaluate a policy that they are given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.environments import EnvLike, for_env
from agents.spaces import as_batch, unbatch
from agents.td.acting import GIVEN_POLICY
from agents.td.agent import CompiledAgent
from agents.td.defaults import ON_POLICY, PREDICTION
from agents.td.features import TileCoder
from agents.td.learner import Learner
from gym_mdp.model.table import Flags, Floats
from gym_mdp.model.validation import SUM_TOLERANCE, as_numbers


class OnPolicyAgent(CompiledAgent):
    """With `policy`, the agent follows it, in `predict` too, and estimates its values.

    A policy is an (S,) array of actions, an (S, A) array of probabilities, a solution, an agent (its deterministic
    actions), or a function from an observation to an action or to probabilities.
    """

    _defaults = ON_POLICY

    def __init__(self, env: EnvLike, *, policy: Any = None, **common: Any) -> None:
        if policy is not None and common.get("exploration") is not None:
            raise ValueError("a given policy is followed as it is, so leave exploration out")
        self._policy = policy
        if policy is not None:
            self._defaults = PREDICTION
        super().__init__(env, **common)
        if policy is None:
            return
        self._policy = for_env(policy, self.env)
        if isinstance(self._coder, TileCoder):
            self._odds = np.zeros((self._coder.n_states, self._n_actions))
        else:
            self._odds = self._odds_of(self._coder.index.all_observations())
            if not isinstance(policy, str):  # what a file can hold
                self._policy = self._arguments["policy"] = self._odds

    @property
    def has_given_policy(self) -> bool:
        return self._policy is not None

    def _odds_of(self, batch: Any) -> Floats:
        """The given policy's probabilities. An array must cover the whole batch."""
        policy = self._policy
        shape = len(batch) if self._is_tiled else self._coder.n_states, self._n_actions
        if isinstance(policy, str) and policy == "uniform":
            return np.full(shape, 1 / shape[1])
        if isinstance(getattr(policy, "action_probabilities", None), np.ndarray):
            policy = policy.action_probabilities
        elif hasattr(policy, "predict"):
            policy = policy.predict(batch, deterministic=True)[0]
        elif callable(policy):
            policy = list(map(policy, unbatch(self.observation_space, batch)))
        elif self._is_tiled:
            raise ValueError("with TileCoding, policy must be a function of the observation, or an agent")
        odds = as_numbers("policy", policy)
        if odds.shape not in (shape, shape[:1]):
            raise ValueError(f"policy must have shape {shape[:1]} or {shape}, not {odds.shape}")
        rows = 1.0 * (odds[:, None] == self._first_action + np.arange(shape[1])) if odds.ndim == 1 else odds
        wrong = ~(np.abs(rows.sum(axis=1) - 1) <= SUM_TOLERANCE) | (rows < 0).any(axis=1)
        if wrong.any():
            raise ValueError(f"policy, state {wrong.argmax()}: {odds[wrong.argmax()]} is no action or distribution")
        masks = self._masks.table if self._masks.are_the_models else None
        if masks is not None and (forbidden := np.argwhere((rows > 0) & ~masks)).size:
            raise ValueError(f"policy, state {forbidden[0, 0]}: action {forbidden[0, 1]} is not available")
        return np.ascontiguousarray(rows / rows.sum(axis=1, keepdims=True))

    def _state_of(self, observation: Any, previous: int, mask: Flags | None = None) -> int:
        state = super()._state_of(observation, previous, mask)
        if self._policy is not None and self._is_tiled:
            self._odds[state] = self._odds_of(as_batch(self.observation_space, observation)[0])
        return state

    def _new_learner(self) -> Learner:
        learner = super()._new_learner()
        return learner if self._policy is None else learner._replace(strategy=GIVEN_POLICY, policy=self._odds.ravel())

    def _batch_learner(self, batch: Any, masks: Flags | None) -> Learner:
        learner = super()._batch_learner(batch, masks)
        if self._policy is None:
            return learner
        coder = self._coder
        odds = self._odds_of(batch) if isinstance(coder, TileCoder) else self._odds[coder.index.of_batch(batch)]
        return learner._replace(policy=odds.ravel())

    def _greedy_weights(self) -> Floats:
        return self.weights if self._policy is None else self._odds

    def _predict(self, batch: Any, masks: Flags | None, deterministic: bool) -> NDArray:
        if self._policy is not None and deterministic:
            return self._probabilities(batch, masks).argmax(axis=1) + self._first_action
        return super()._predict(batch, masks, deterministic)
