"""Stable-Baselines3's vector environments, callbacks and logger, made to fit our agents. It imports torch."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, Logger, TensorBoardOutputFormat
from stable_baselines3.common.utils import get_latest_run_id
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from agents.callbacks import Watcher
from agents.spaces import unbatch

if TYPE_CHECKING:
    from agents.base import Agent


def single_env(vector: VecEnv) -> gym.Env:
    if vector.num_envs != 1:
        raise ValueError(
            f"an agent takes a VecEnv of one environment, not {vector.num_envs}: make it with n_envs=1. "
            f"DQN and ActorCritic make their own copies, as in ActorCritic(env_id, n_envs={vector.num_envs})"
        )
    return vector.envs[0] if type(vector) is DummyVecEnv else FromVecEnv(vector)


def vector_env(env: gym.Env) -> VecEnv:
    return env.vector if isinstance(env, FromVecEnv) else DummyVecEnv([lambda: env])


class FromVecEnv(gym.Env):
    """Steps through a VecEnv of one environment, so that its wrappers see every step."""

    def __init__(self, vector: VecEnv) -> None:
        self.vector = vector
        self.observation_space, self.action_space = vector.observation_space, vector.action_space
        self._next_start: Any = None  # a VecEnv resets by itself
        if vector.has_attr("action_masks"):
            self.action_masks = self._action_masks
        if vector.has_attr("mdp"):
            (self.mdp,) = vector.get_attr("mdp")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        if seed is not None:
            self.vector.seed(seed)
        start, self._next_start = self._next_start, None
        return self._only(self.vector.reset()) if start is None or seed is not None else start, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        batch, rewards, dones, (info,) = self.vector.step(np.array([action]))
        observation, truncated = self._only(batch), bool(info.get("TimeLimit.truncated"))
        self._next_start = None
        if dones[0]:
            self._next_start, observation = observation, info["terminal_observation"]
        return observation, float(rewards[0]), bool(dones[0]) and not truncated, truncated, info

    def _action_masks(self) -> Any:
        if self._next_start is not None:
            return None  # the environment has moved on from the episode's last observation
        return self.vector.env_method("action_masks")[0]

    def _only(self, batch: Any) -> Any:
        return next(unbatch(self.observation_space, batch))


class SB3Watcher(Watcher):
    """Calls an SB3 callback at every step. A whole `learn` counts as one rollout."""

    every = 1

    def __init__(self, callback: BaseCallback) -> None:
        self.callback = callback

    def start(self, agent: "Agent", arguments: dict[str, Any]) -> None:
        self.callback.init_callback(agent)  # type: ignore[arg-type]
        self.callback.on_training_start({"self": agent, **arguments}, {})
        self.callback.on_rollout_start()

    def notify(self, agent: "Agent") -> bool:
        steps = [stream.last_step for stream in agent._streams if stream.last_step]
        if not steps:  # the agent learns from a log
            self.callback.update_locals({"dones": np.zeros(1, bool), "infos": [{}]})
            return self.callback.on_step()
        actions, observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        space = agent.observation_space
        batch: Any = create_empty_array(space, len(steps))
        self.callback.update_locals(
            {
                "actions": np.array(actions),
                "new_obs": concatenate(space, observations, batch),
                "rewards": np.array(rewards),
                "dones": np.logical_or(terminated, truncated),
                "infos": list(infos),
            }
        )
        return self.callback.on_step()

    def end(self, agent: "Agent") -> None:
        self.callback.on_rollout_end()
        self.callback.on_training_end()


def new_logger(verbose: int, tensorboard_log: str | None = None, name: str = "", new_run: bool = True) -> Logger:
    """Like SB3's, which writes each run to `tensorboard_log/name_N`."""
    outputs: list[KVWriter] = [HumanOutputFormat(sys.stdout)] if verbose else []
    if tensorboard_log is None:
        return Logger(None, outputs)
    try:
        import tensorboard  # noqa: F401
    except ImportError:
        raise ImportError("tensorboard_log needs TensorBoard: pip install tensorboard") from None
    run = max(1, get_latest_run_id(tensorboard_log, name) + new_run)
    folder = str(Path(tensorboard_log, f"{name}_{run}"))
    return Logger(folder, [*outputs, TensorBoardOutputFormat(folder)])
