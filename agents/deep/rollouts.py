"""Stepping environments side by side, and agents that learn from the transitions so collected."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from agents.deep.agent import TorchAgent
from agents.deep.encoding import Encoder
from agents.deep.memory import Batch, Memory, record_type
from agents.environments import EnvLike, is_sb3
from agents.masks import Masks
from agents.schedules import check_amount
from agents.stream import Step, Stream
from gym_mdp.model.table import Flags
from gym_mdp.model.validation import check_choice, check_count

MAX_ENVS = 4096

# From the inputs and masks of all streams to their actions: as a memory keeps them, and as environments take them.
Behaviour = Callable[[NDArray, Flags | None], tuple[Any, Any]]


def rounds(
    streams: list[Stream], behave: Behaviour, encoder: Encoder, known: Masks, memory: Memory
) -> Iterator[list[Stream]]:
    """Step each stream once into `memory` and yield those whose episode has ended, for ever."""
    inputs = np.zeros((len(streams), *encoder.shape), encoder.dtype)
    masks = np.ones((len(streams), known.n_actions), bool)
    is_masked, encode, append = streams[0].is_masked, encoder.one, memory.append
    slots = [(index, stream, masks[index]) for index, stream in enumerate(streams)]
    unread = streams
    while True:
        for stream in unread:
            index, observation = streams.index(stream), stream.observation if stream.running else stream.reset()
            inputs[index] = encode(observation)
            if is_masked:
                masks[index] = known.observe(stream, observation)
        kept, actions = behave(inputs, masks if is_masked else None)
        unread = []
        for index, stream, mask in slots:
            observation, reward, terminated, truncated, info = stream.env.step(actions[index])
            next_input, ends = encode(observation), terminated or truncated
            next_mask = known.observe(stream, observation) if is_masked and not terminated else mask
            append((inputs[index], mask, kept[index], reward, next_input, next_mask, not terminated, ends, index))
            inputs[index] = next_input
            if is_masked:
                mask[:] = next_mask
            stream.observation = observation
            stream.last_step = Step(actions[index], observation, float(reward), terminated, truncated, info)
            stream.episode_return += float(reward)
            stream.length += 1
            if ends:
                stream.running = False
                unread.append(stream)
        yield unread


def copy_of(env: gym.Env) -> gym.Env:
    """One with its own draws."""
    if is_sb3(getattr(env, "vector", None), "vec_env", "VecEnv"):
        raise ValueError("this needs copies of the environment, so pass a Gymnasium one and not a wrapped VecEnv")
    try:
        twin = copy.deepcopy(env)
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"this needs copies of the environment, but {env} cannot be copied: {error}") from None
    twin.np_random = np.random.default_rng()
    return twin


class RolloutAgent(TorchAgent):
    """`max_grad_norm` clips the length of each gradient."""

    n_envs = 1
    _capacity: int | None = None  # of the memory

    def __init__(self, env: EnvLike, *, max_grad_norm: float | None = None, **common: Any) -> None:
        super().__init__(env, **common)
        if max_grad_norm is not None:
            max_grad_norm = check_amount("max_grad_norm", max_grad_norm, positive=True)
        self._max_grad_norm = max_grad_norm
        self._memory = Memory(record_type(self._encoder, self.action_space), self._capacity)

    def _go_parallel(self, n_envs: int, compile: bool) -> None:
        """For a constructor to call first."""
        self.n_envs, self._compiles = check_count("n_envs", n_envs), check_choice("compile", compile, (False, True))
        if n_envs > MAX_ENVS:
            raise ValueError(f"n_envs must be at most {MAX_ENVS:,}, not {n_envs:,}")

    # What a subclass defines

    def _behave(self, inputs: NDArray, masks: Flags | None) -> tuple[Any, Any]:
        """A `Behaviour`."""
        raise NotImplementedError

    def _after_round(self, n_ended: int) -> None:
        """Learn, if it is time to. Each stream has taken a step, and so many episodes have ended."""
        raise NotImplementedError

    # Shared machinery

    def _run(self, steps: int, episodes: int, stepwise: bool) -> None:
        last = self.num_timesteps + steps
        for ended in rounds(self._streams, self._behave, self._encoder, self._masks, self._memory):
            self.num_timesteps += self.n_envs
            for stream in ended:
                self.history.append(self.lifetime_steps, stream.episode_return, stream.length)
                episodes -= 1
            self._after_round(len(ended))
            if self.num_timesteps >= last or episodes <= 0:
                break

    def _cut_episode(self) -> None:
        self._memory.records["ends"][-self.n_envs :] = True

    def _attach(self, env: gym.Env) -> None:
        super()._attach(env)
        self._streams += [Stream(copy_of(env), self._env_seed(index)) for index in range(1, self.n_envs)]

    def _batch(self, records: NDArray) -> Batch:
        return Batch(self._tensor(records["inputs"]), self._mask(records["masks"]), self._tensor(records["actions"]))

    def _mask(self, masks: Flags) -> Any:
        return self._tensor(masks) if self._is_masked else None

    @property
    def _is_masked(self) -> bool:
        return self._streams[0].is_masked

    def _knowledge(self) -> dict[str, Any]:
        return super()._knowledge() | {"memory": (self._memory.records, self._memory.n_added)}

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        super()._restore_knowledge(knowledge)
        self._memory.fill(*knowledge["memory"])
