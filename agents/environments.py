"""What an agent accepts as its environment."""

import os
import sys
from typing import Any, NoReturn

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from gym_mdp.envs.inspection import model_of, own_model, time_limit
from gym_mdp.envs.limits import UsualLimit
from gym_mdp.model.mdp import TabularMDP

EnvLike = gym.Env | str | TabularMDP | Any  # or an SB3 VecEnv of one environment


def training_env(env: EnvLike) -> gym.Env:
    """The environment, inside a time limit if it has none and its model could hold a learner in one part for ever."""
    env = open_env(env)
    mdp = own_model(env)
    if mdp is None or time_limit(env) or not mdp.cached(_has_traps, shared=True):
        return env
    # Long enough to reach the states that count under the discount.
    return TimeLimit(env, UsualLimit(max(100, round(5 / max(1 - mdp.gamma, 0.5 / mdp.n_states)))))


def _has_traps(mdp: TabularMDP) -> bool:
    from gym_mdp.planning.graphs import has_traps
    from gym_mdp.planning.problem import problem_of

    return has_traps(problem_of(mdp))


def for_env(policy: Any, env: gym.Env) -> Any:
    """A solution, perhaps of another model, by this environment's indices. Any other policy stays as it is."""
    if not hasattr(policy, "mdp"):
        return policy
    from gym_mdp.planning.matching import carried_over

    try:
        mdp = model_of(env)
    except ValueError:
        return policy
    return carried_over(policy, mdp)


def open_env(env: EnvLike) -> gym.Env:
    if isinstance(env, gym.Env):
        return env
    if isinstance(env, TabularMDP | os.PathLike):
        return gym.make("TabularMDP-v0", mdp=env)
    if isinstance(env, str):
        try:
            return gym.make(env)
        except gym.error.Error as error:
            raise ValueError(f"cannot make the environment {env!r}: {error}") from None
    if is_sb3(env, "vec_env", "VecEnv"):
        from agents.sb3 import single_env

        return single_env(env)
    raise ValueError(f"expected one Gymnasium environment, its id or a TabularMDP, not {type(env).__name__}")


def is_sb3(value: Any, module: str, name: str) -> bool:
    """`isinstance` for a class of `stable_baselines3.common`, without importing it."""
    return isinstance(value, getattr(sys.modules.get(f"stable_baselines3.common.{module}"), name, ()))


class NoEnv(gym.Env):
    """Stands in where an agent was loaded without an environment."""

    def __init__(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    def refuse(self) -> NoReturn:
        raise ValueError("this agent was loaded without an environment: call load(path, env) or set_env(env)")
