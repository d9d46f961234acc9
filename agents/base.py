"""The contract of every agent: `learn`, `predict`, `save` and `load`, as in Stable-Baselines3 (SB3)."""

import copy
import os
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from agents import plain
from agents.callbacks import Log, ProgressBar, Watcher, watchers_of
from agents.environments import EnvLike, NoEnv, training_env
from agents.habits import SB3Habits
from agents.history import History
from agents.masks import Masks
from agents.saving import class_only, load_agent, save_agent
from agents.schedules import Schedule, check_schedule, curve_of, value_at
from agents.settings import refuse_policy_name, refuse_unknown, setting
from agents.spaces import as_batch
from agents.stream import Stream
from agents.training import step_through, train
from gym_mdp.archive import PathLike
from gym_mdp.envs.inspection import discount_of
from gym_mdp.model.table import Flags, Floats
from gym_mdp.model.validation import check_count, check_fraction

_SET_ELSEWHERE = {"env", "_arguments", "_base_attributes", "_logger", "_keeps_logger"}


class DivergenceError(FloatingPointError):
    """An agent's estimates have left the range of numbers."""


class Agent(SB3Habits):
    """Subclass this with `act` and `update`, and get `learn`, `predict`, callbacks, saving and exact scoring.

    `env` is a Gymnasium environment, its id, a `TabularMDP`, or an SB3 `VecEnv` of one environment. `gamma=None`
    is the environment's discount, or else 0.99. `seed` fixes the agent's draws and the environment's.
    """

    gamma: float = setting(check_fraction)
    learning_rate: Schedule = setting(check_schedule)
    _arguments: dict[str, Any]  # of the constructor, for `load` to call it again

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        refuse_policy_name(cls, args, kwargs)
        agent = super().__new__(cls)
        named = dict(zip(plain.parameters(cls.__init__)[1:], args[1:], strict=False))
        agent._arguments = {name: value for name, value in (named | kwargs).items() if name != "env"}
        return agent

    def __init__(
        self,
        env: EnvLike,
        *,
        gamma: float | None = None,
        learning_rate: Schedule = 0.1,
        seed: int | None = None,
        verbose: int = 0,
        tensorboard_log: PathLike | None = None,
        **unknown: Any,
    ) -> None:
        refuse_unknown(type(self), unknown)
        before = set(vars(self))
        env = training_env(env)
        self.observation_space: Any = env.observation_space
        self.action_space: Any = copy.copy(env.action_space)
        self.gamma = discount_of(env) if gamma is None else gamma
        self.learning_rate = learning_rate
        self._new_generators(seed)
        self.verbose = verbose
        self.tensorboard_log = None if tensorboard_log is None else os.fspath(tensorboard_log)
        self.num_timesteps = 0
        self.history = History()
        self.action_mask: Flags | None = None  # of the newest observation, where the environment has masks
        self._earlier_steps = self._earlier_episodes = 0  # from before `num_timesteps` last restarted
        self._attach(env)
        self._base_attributes = set(vars(self)) - before | _SET_ELSEWHERE

    # What a subclass in plain Python defines

    def act(self, state: Any, deterministic: bool = False) -> Any:
        """Choose an action. Draw from `self.rng`, and keep to `self.action_mask` unless it is None."""
        raise NotImplementedError(f"{type(self).__name__} defines no `act`; to query an agent, call `predict`")

    def update(self, state: Any, action: Any, reward: float, next_state: Any, terminated: bool = False) -> Any:
        """Learn from one step. Add a parameter `next_action` or `truncated` to be given that too."""
        raise NotImplementedError(f"{type(self).__name__} defines no `update` for a single step")

    # What users call

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: Any = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        total_episodes: int | None = None,
        log_interval: int | None = None,
        tb_log_name: str | None = None,
    ) -> Self:
        """Take exactly `total_timesteps` steps, or finish `total_episodes` episodes, whichever comes first.

        By default this restarts `num_timesteps` and starts a fresh episode, treating an unfinished one as
        truncated. With `reset_num_timesteps=False` it goes on exactly where it stopped. `callback` is a function
        of the agent, a `Callback`, an SB3 callback, or a list of these. `log_interval` counts episodes.
        """
        if self.env is not self._streams[0].env:
            self.set_env(self.env)
        budget = self._budget(total_timesteps, total_episodes)
        unit, total = next(iter(budget.items()))
        name = tb_log_name or type(self).__name__
        watchers: list[Watcher] = watchers_of(callback)
        if self._open_log(name, reset_num_timesteps):
            every = log_interval and check_count("log_interval", log_interval)
            watchers.append(Log(every, "episodes", 1) if every else Log(total, unit, 10 if self.verbose else 100))
        if progress_bar:
            watchers.append(ProgressBar(total, unit))
        if reset_num_timesteps:
            self._give_up_episodes()
            self._earlier_steps, self._earlier_episodes = self.lifetime_steps, len(self.history)
            self.num_timesteps = 0
        train(self, budget, watchers, {"total_timesteps": total_timesteps, "tb_log_name": name})
        return self

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The action for one observation, or an array of actions for a batch. It never changes training."""
        action = self._ask(partial(self._predict, deterministic=deterministic), observation, action_masks)
        return (action.item() if isinstance(action, np.generic) else action), None

    def action_probabilities(self, observation: Any, action_masks: Any = None) -> Floats:
        """How likely `predict` is to pick each action: (A,) for one observation, (n, A) for a batch."""
        if not isinstance(self.action_space, gym.spaces.Discrete):
            raise ValueError(f"action probabilities need Discrete actions, not {self.action_space}")
        return self._ask(self._probabilities, observation, action_masks)

    def save(self, path: PathLike) -> None:
        """Write arrays and JSON, atomically. A path without a suffix gets `.zip`."""
        save_agent(self, path)

    @class_only
    def load(cls: Any, path: PathLike, env: EnvLike | None = None, **arguments: Any) -> Any:
        """Open a saved agent. It needs `env` only to learn more. `arguments` replace the saved ones."""
        return load_agent(cls, path, env, arguments)

    @property
    def lifetime_steps(self) -> int:
        """The steps of all calls of `learn`. Schedules and `history` run on this count."""
        return self._earlier_steps + self.num_timesteps

    def set_env(self, env: EnvLike) -> None:
        """Go on in another environment with the same spaces, from a fresh episode."""
        env = training_env(env)
        self._check_spaces(env.observation_space, env.action_space)
        self._give_up_episodes()
        self._attach(env)
        self._on_new_env()

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the agent's draws and the environment's anew, from a fresh episode."""
        self._new_generators(seed)
        self.set_env(self.env)

    def step_size(self, visits: int = 0) -> float:
        """The value of `learning_rate` now. A `VisitCount` needs the earlier `visits`."""
        return value_at(curve_of(self.learning_rate), self.lifetime_steps, visits)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(gamma={self.gamma}, {self.lifetime_steps:,} steps learned)"

    # What our own agents replace. These versions run `act` and `update`.

    def _hooks(self) -> plain.Hooks:
        return plain.hooks(self)

    def _predict(self, batch: Any, masks: Flags | None, deterministic: bool) -> NDArray:
        return plain.predict(self, batch, masks, deterministic)

    def _probabilities(self, batch: Any, masks: Flags | None) -> Floats:
        return plain.probabilities(self, batch, masks)

    def _knowledge(self) -> dict[str, Any]:
        """What `save` keeps beyond the settings, the counters and the episode under way."""
        return plain.knowledge(self)

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        plain.restore_knowledge(self, knowledge)

    def _cut_episode(self) -> None:
        """Treat the episode under way as truncated."""

    def _on_new_settings(self) -> None:
        """A `setting` has been assigned, perhaps by the constructor."""

    def _on_new_env(self) -> None:
        """`set_env` or `load` has changed the environment or the masks."""

    def _advance(self, steps: int, episodes: int, stepwise: bool) -> None:
        """Step the environment until either count is reached. If `stepwise`, a watcher reads `last_step`."""
        step_through(self, steps, episodes)

    # Shared machinery

    def _ask(self, answer: Callable[[Any, Flags | None], NDArray], observation: Any, action_masks: Any) -> Any:
        """`answer(batch, masks)`, for a batch or for one observation."""
        batch, single = as_batch(self.observation_space, observation)
        answers = answer(batch, self._masks.of_batch(batch, action_masks))
        return answers[0] if single else answers

    def _draw(self, probabilities: Floats) -> NDArray:
        """An action for each row, from the generator of `predict`."""
        sums = probabilities.cumsum(axis=1)
        return (sums <= self._predict_rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1) + self.action_space.start

    def _new_generators(self, seed: int | None) -> None:
        self.seed = None if seed is None else check_count("seed", seed, minimum=0)
        self.rng, self._predict_rng = map(np.random.default_rng, np.random.SeedSequence(self.seed).spawn(2))
        self._on_new_settings()

    def _attach(self, env: gym.Env) -> None:
        self.env = env
        self._streams = [Stream(env, self._env_seed(0))]
        self._masks = Masks(self._streams[0])

    def _env_seed(self, index: int) -> int | None:
        if self.seed is None:
            return None
        return int(np.random.SeedSequence(self.seed, spawn_key=(2, index, self.lifetime_steps)).generate_state(1)[0])

    def _check_spaces(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        for own, other in (self.observation_space, observation_space), (self.action_space, action_space):
            if own != other:
                raise ValueError(f"the spaces of the agent and the environment differ: {own} and {other}")

    def _budget(self, total_timesteps: int | None, total_episodes: int | None) -> dict[str, int]:
        if isinstance(self.env, NoEnv):
            self.env.refuse()
        asked = ("steps", "total_timesteps", total_timesteps), ("episodes", "total_episodes", total_episodes)
        budget = {unit: check_count(name, count, minimum=0) for unit, name, count in asked if count is not None}
        if not budget:
            raise ValueError("learn needs a budget: learn(total_timesteps) or learn(total_episodes=...)")
        if total_timesteps is None and self._streams[0].never_ends():
            raise ValueError("no episode ever ends here: give total_timesteps, or make it with max_episode_steps=")
        return budget

    def _count(self, unit: str) -> int:
        """The steps or episodes since `num_timesteps` last restarted."""
        return self.num_timesteps if unit == "steps" else len(self.history) - self._earlier_episodes

    def _resume(self) -> None:
        if not all([stream.resume() for stream in self._streams]):  # noqa: C419 (each one must resume)
            self._give_up_episodes()

    def _give_up_episodes(self) -> None:
        if any(stream.running for stream in self._streams):
            for stream in self._streams:
                stream.running = False
            self._cut_episode()

    def _state(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "counts": (self.num_timesteps, self._earlier_steps, self._earlier_episodes),
            "generators": (self.rng.bit_generator.state, self._predict_rng.bit_generator.state),
            "history": self.history.episodes,
            "masks": (self._masks.table, self._masks.are_the_models),
            "streams": [stream.state() for stream in self._streams],
            "knowledge": self._knowledge(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.num_timesteps, self._earlier_steps, self._earlier_episodes = state["counts"]
        self.rng.bit_generator.state, self._predict_rng.bit_generator.state = state["generators"]
        self.seed, self.history = state["seed"], History(state["history"])
        self._masks.restore(*state["masks"])
        for index, (stream, saved) in enumerate(zip(self._streams, state["streams"], strict=False)):
            stream.restore(saved)
            stream.seed = self._env_seed(index)
        self._restore_knowledge(state["knowledge"])
        self._on_new_env()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_logger": None, "_keeps_logger": False}
