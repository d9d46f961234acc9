"""Holds a Stable-Baselines3 (SB3) agent to our budget and checkpoints, inside one `learn`. It imports torch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from agents.callbacks import UNLIMITED
from agents.experiments.budget import Budget
from agents.history import History


def train_baseline(model: Any, budget: Budget, reached: Callable[[int], None]) -> History:
    """Call `reached` with the count of steps or episodes whenever it grows, and return the episodes."""
    referee = _Referee(budget, reached)
    if not (model.verbose or model.tensorboard_log or hasattr(model, "logger")):
        model.set_logger(Logger(None, []))  # its own logger leaves an empty folder behind at each run
    if budget.unit == "episodes":  # its schedules follow the share of a step budget, and there is none
        model._update_current_progress_remaining = referee.update_progress
    model.learn(budget.total if budget.unit == "steps" else UNLIMITED, callback=referee)
    return referee.history


class _Referee(BaseCallback):
    """SB3 updates after each rollout, and finishes a rollout even where that overshoots the budget.

    So a step that ends a rollout is reported after its update, and a rollout that does not fit is cut short.
    """

    def __init__(self, budget: Budget, reached: Callable[[int], None]) -> None:
        super().__init__()
        self.budget, self.reached = budget, reached
        self.history = History()
        self.count = 0

    def update_progress(self, *steps: int) -> None:
        self.model._current_progress_remaining = 1 - self.count / self.budget.total

    def _on_training_start(self) -> None:
        self.returns, self.lengths = np.zeros(self.model.n_envs), np.zeros(self.model.n_envs, int)

    def _on_rollout_start(self) -> None:
        self.reached(self.count)

    def _on_step(self) -> bool:
        self._record_episodes()
        by_steps = self.budget.unit == "steps"
        self.count = self.num_timesteps if by_steps else len(self.history)
        if by_steps and self._ends_rollout():
            return True
        self.reached(self.count)
        return self.count < self.budget.total

    def _record_episodes(self) -> None:
        """From the steps themselves, since a factory's own `VecEnv` may have no `Monitor`."""
        normalizer = self.model.get_vec_normalize_env()
        self.returns += normalizer.get_original_reward() if normalizer else self.locals["rewards"]
        self.lengths += 1
        for index in self.locals["dones"].nonzero()[0]:
            self.history.append(self.num_timesteps, self.returns[index], self.lengths[index])
            self.returns[index] = self.lengths[index] = 0

    def _ends_rollout(self) -> bool:
        if isinstance(self.model, OffPolicyAlgorithm):
            length, unit = self.model.train_freq  # type: ignore[misc]
            return unit == TrainFrequencyUnit.STEP and self.n_calls % length == 0
        return self.n_calls % self.model.n_steps == 0  # type: ignore[attr-defined]
