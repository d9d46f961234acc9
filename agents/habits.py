"""The parts of an SB3 model that its callbacks and its users' scripts reach for. They load SB3 when called."""

from typing import TYPE_CHECKING

import gymnasium as gym

from agents.environments import NoEnv
from agents.history import History

if TYPE_CHECKING:
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import VecEnv, VecNormalize

_RECENT = 100  # episodes


class SB3Habits:
    env: gym.Env
    history: History
    num_timesteps: int
    verbose: int
    tensorboard_log: str | None
    _logger: "Logger | None" = None
    _keeps_logger = False

    def get_env(self) -> "VecEnv | None":
        from agents.sb3 import vector_env

        return None if isinstance(self.env, NoEnv) else vector_env(self.env)

    def get_vec_normalize_env(self) -> "VecNormalize | None":
        from stable_baselines3.common.vec_env import unwrap_vec_normalize

        return unwrap_vec_normalize(self.get_env())  # type: ignore[arg-type]

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        return [{"r": total, "l": length} for _, total, length in self.history.episodes[-_RECENT:].tolist()]

    @property
    def logger(self) -> "Logger":
        from agents.sb3 import new_logger

        self._logger = self._logger or new_logger(self.verbose)
        return self._logger

    def set_logger(self, logger: "Logger") -> None:
        self._logger, self._keeps_logger = logger, True

    def dump_logs(self) -> None:
        if len(self.history):
            self.logger.record("rollout/ep_rew_mean", self.history.returns[-_RECENT:].mean())
            self.logger.record("rollout/ep_len_mean", self.history.lengths[-_RECENT:].mean())
        self.logger.record("time/episodes", len(self.history))
        self.logger.record("time/total_timesteps", self.num_timesteps)
        self.logger.dump(self.num_timesteps)

    def _open_log(self, name: str, new_run: bool) -> bool:
        """Return whether there is anywhere to write."""
        if (self.verbose or self.tensorboard_log) and not self._keeps_logger:
            from agents.sb3 import new_logger

            self._logger = new_logger(self.verbose, self.tensorboard_log, name, new_run)
        return bool(self.verbose or self.tensorboard_log or self._keeps_logger)
