"""The loops of `learn`. It runs an agent in short stretches, between the moments when a watcher is due."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from agents.callbacks import UNLIMITED, Watcher
from agents.stream import Step

if TYPE_CHECKING:
    from agents.base import Agent

_STRETCH_SECONDS = 0.05  # compiled code sees Ctrl-C only when it returns
_FIRST_STRETCH = 2_000


def train(agent: "Agent", budget: dict[str, int], watchers: list[Watcher], arguments: dict[str, Any]) -> None:
    """Take the steps or the episodes in `budget`, whichever run out first."""
    ends = {unit: agent._count(unit) + amount for unit, amount in budget.items()}
    due = [_next_due(agent, watcher) for watcher in watchers]
    stepwise = any((watcher.every, watcher.unit) == (1, "steps") for watcher in watchers)
    stretch = _FIRST_STRETCH
    with ExitStack() as cleanup:
        for watcher in watchers:
            watcher.start(agent, arguments)
            cleanup.callback(watcher.end, agent)
        going = True
        while going and all(agent._count(unit) < end for unit, end in ends.items()):
            stops = {"steps": UNLIMITED, "episodes": UNLIMITED} | ends
            for watcher, count in zip(watchers, due, strict=True):
                stops[watcher.unit] = min(stops[watcher.unit], count)
            agent._resume()
            try:
                stretch = _run_until(agent, stops, watchers, stretch, stepwise)
            except BaseException:
                agent._give_up_episodes()  # the environment may be a step ahead of the agent
                raise
            finally:
                for stream in agent._streams:
                    stream.pause()
            for index, watcher in enumerate(watchers):
                if agent._count(watcher.unit) >= due[index]:
                    due[index] = _next_due(agent, watcher)
                    going &= bool(watcher.notify(agent))


def _run_until(agent: "Agent", stops: dict[str, int], watchers: list[Watcher], stretch: int, stepwise: bool) -> int:
    """Return how many steps the next stretch should have."""
    while (steps := stops["steps"] - agent.num_timesteps) > 0:
        if (episodes := stops["episodes"] - agent._count("episodes")) <= 0:
            break
        before, start = agent.num_timesteps, time.perf_counter()
        agent._advance(min(steps, stretch), episodes, stepwise)
        rate = (agent.num_timesteps - before) / (time.perf_counter() - start + 1e-9)
        stretch = max(1, min(16 * stretch, int(rate * _STRETCH_SECONDS)))
        for watcher in watchers:
            watcher.glance(agent)
    return stretch


def step_through(agent: "Agent", steps: int, episodes: int) -> None:
    """One stretch in Python, around `env.step`."""
    stream, (begin, react) = agent._streams[0], agent._hooks()
    env_step, masked = stream.env.step, stream.is_masked
    action, total, length = stream.action, stream.episode_return, stream.length
    first, taken = agent.lifetime_steps, 0
    try:
        while taken < steps and episodes:
            if not stream.running:
                observation, total, length = stream.reset(), 0.0, 0
                if masked:
                    agent.action_mask = agent._masks.observe(stream, observation)
                action = begin(observation)
            observation, reward, terminated, truncated, info = env_step(last_action := action)
            if masked and not terminated:
                agent.action_mask = agent._masks.observe(stream, observation)
            action = react(observation, reward, terminated, truncated)
            total += float(reward)
            length += 1
            taken += 1
            if terminated or truncated:
                agent.history.append(first + taken, total, length)
                stream.running = False
                episodes -= 1
    finally:
        agent.num_timesteps += taken
    stream.observation, stream.action, stream.episode_return, stream.length = observation, action, total, length
    stream.last_step = Step(last_action, observation, reward, terminated, truncated, info)


def _next_due(agent: "Agent", watcher: Watcher) -> int:
    return (agent._count(watcher.unit) // watcher.every + 1) * watcher.every
