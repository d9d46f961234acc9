"""Runs the `act` and `update` of a subclass of `Agent` that is written in plain Python."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.spaces import unbatch
from gym_mdp.model.table import Flags, Floats

if TYPE_CHECKING:
    from agents.base import Agent

# `begin(observation)` and `react(observation, reward, terminated, truncated)`, which return the next action
Hooks = tuple[Callable[[Any], Any], Callable[[Any, Any, bool, bool], Any]]

_DRAWS = 1_000
_PLACES = {"action": 1, "reward": 2, "terminated": 4, "done": 4}  # among the parameters of `update`


class _TorchState(NamedTuple):
    """Of a module, an optimizer or a scheduler."""

    torch_state: dict[str, Any]


def hooks(agent: "Agent") -> Hooks:
    stream, wanted = agent._streams[0], _extras_of_update(type(agent).update)

    def begin(observation: Any) -> Any:
        stream.observation, stream.action = observation, _act(agent, observation, False)
        return stream.action

    def react(observation: Any, reward: float, terminated: bool, truncated: bool) -> Any:
        step = stream.observation, stream.action, reward, observation, terminated
        extras: dict[str, Any] = {"truncated": truncated} if "truncated" in wanted else {}
        if "next_action" in wanted:
            extras["next_action"] = None if terminated else begin(observation)
            agent.update(*step, **extras)
            return extras["next_action"]
        agent.update(*step, **extras)
        return None if terminated or truncated else begin(observation)

    return begin, react


def predict(agent: "Agent", batch: Any, masks: Flags | None, deterministic: bool) -> NDArray:
    kept, agent.rng = (agent.rng, agent.action_mask), agent._predict_rng
    try:
        actions = []
        for row, observation in enumerate(unbatch(agent.observation_space, batch)):
            agent.action_mask = None if masks is None else masks[row]
            actions.append(_act(agent, observation, deterministic))
        return np.array(actions)
    finally:
        agent.rng, agent.action_mask = kept


def probabilities(agent: "Agent", batch: Any, masks: Flags | None) -> Floats:
    """Estimated from draws, since `act` tells no more."""
    actions = agent.action_space.start + np.arange(agent.action_space.n)
    return np.asarray(sum(predict(agent, batch, masks, False)[:, None] == actions for _ in range(_DRAWS))) / _DRAWS


def knowledge(agent: "Agent") -> dict[str, Any]:
    """The subclass's own attributes, but for the arguments that `load` passes again, if they learn nothing."""
    own = {name: value for name, value in vars(agent).items() if name not in agent._base_attributes}
    own |= {name: _TorchState(value.state_dict()) for name, value in own.items() if hasattr(value, "load_state_dict")}
    return {name: value for name, value in own.items() if value is not agent._arguments.get(name, agent)}


def restore_knowledge(agent: "Agent", saved: dict[str, Any]) -> None:
    for name, value in saved.items():
        setattr(agent, name, _refilled(name, vars(agent).get(name), value))


def _refilled(name: str, fresh: Any, saved: Any) -> Any:
    """The saved value, inside what the constructor has made wherever that matters."""
    if getattr(saved, "_fields", None) == _TorchState._fields:
        if not hasattr(fresh, "load_state_dict"):
            raise ValueError(f"a file holds only the state of {name!r}, so the constructor must make it")
        fresh.load_state_dict(saved.torch_state)
    elif getattr(fresh, "requires_grad", False):  # an optimizer may hold this very tensor
        fresh.data = saved
    elif isinstance(fresh, dict) and isinstance(saved, dict):  # a defaultdict stays one
        items = {key: _refilled(name, fresh.get(key), item) for key, item in saved.items()}
        fresh.clear()
        fresh.update(items)
    elif type(fresh) is type(saved) in (list, tuple) and len(fresh) == len(saved):
        return type(saved)(_refilled(name, *pair) for pair in zip(fresh, saved, strict=True))
    else:
        return saved
    return fresh


@cache
def parameters(method: Callable) -> list[str]:
    """The names that follow `self`, without *args and **kwargs."""
    listed = list(inspect.signature(method).parameters.values())[1:]
    return [one.name for one in listed if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]


def _act(agent: "Agent", observation: Any, deterministic: bool) -> Any:
    agent.action_space._np_random = agent.rng  # so that `self.action_space.sample()` is seeded too
    offered: dict[str, Any] = {"deterministic": deterministic, "action_mask": agent.action_mask}
    return agent.act(observation, **{name: offered[name] for name in _extras_of_act(type(agent).act)})


@cache
def _extras_of_act(act: Callable) -> list[str]:
    extras = parameters(act)[1:]
    if unknown := set(extras) - {"deterministic", "action_mask"}:
        raise TypeError(f"`act` would never be given {unknown.pop()!r}: define act(self, state, deterministic=False)")
    return extras


@cache
def _extras_of_update(update: Callable) -> list[str]:
    names = parameters(update)
    if any(_PLACES.get(name, place) != place for place, name in enumerate(names)):
        raise TypeError("`update` is called in this order: update(self, state, action, reward, next_state, terminated)")
    return names[5:]
