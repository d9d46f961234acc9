"""Everything that watches `learn`: users' callbacks, the progress bar and the log."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from agents.environments import is_sb3
from gym_mdp.model.validation import check_count

if TYPE_CHECKING:
    from agents.base import Agent

UNLIMITED = 2**62


class Watcher:
    """Is notified whenever the count of steps or episodes reaches a multiple of `every`."""

    every: int = UNLIMITED
    unit: str = "steps"

    def start(self, agent: "Agent", arguments: dict[str, Any]) -> None:
        """`learn` has been called with these arguments."""

    def glance(self, agent: "Agent") -> None:
        """Called many times a second, and must leave the environment alone."""

    def notify(self, agent: "Agent") -> bool:
        """Return whether to go on."""
        return True

    def end(self, agent: "Agent") -> None:
        """`learn` is about to return or raise."""


@dataclass(frozen=True)
class Callback(Watcher):
    """Calls `fn(agent)` every so many steps or episodes, and keeps the compiled speed in between.

    Training stops if it returns `False`.
    """

    fn: Callable[[Any], Any]
    every: int = 1
    unit: str = "steps"

    def __post_init__(self) -> None:
        object.__setattr__(self, "every", check_count("every", self.every))
        if self.unit not in ("steps", "episodes"):
            raise ValueError(f"unit must be 'steps' or 'episodes', not {self.unit!r}")
        try:
            inspect.signature(self.fn).bind("agent")
        except TypeError:
            raise ValueError(
                f"a callback is a function of the agent alone, such as callback=lambda agent: "
                f"print(agent.num_timesteps), or an instance of an SB3 callback; {self.fn!r} is neither"
            ) from None
        except ValueError:
            pass  # a built-in function that does not tell its signature

    def notify(self, agent: "Agent") -> bool:
        answer = self.fn(agent)
        return answer is not False and answer is not np.False_


def watchers_of(callback: Any) -> list[Watcher]:
    if callback is None:
        return []
    if isinstance(callback, list | tuple):
        return [watcher for item in callback for watcher in watchers_of(item)]
    if is_sb3(callback, "callbacks", "BaseCallback"):
        from agents.sb3 import SB3Watcher

        return [SB3Watcher(callback)]
    return [callback if isinstance(callback, Watcher) else Callback(callback)]


class ProgressBar(Watcher):
    def __init__(self, total: int, unit: str) -> None:
        self.total, self.unit = total, unit

    def start(self, agent: "Agent", arguments: dict[str, Any]) -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        self.first = agent._count(self.unit)
        self.bar = Progress(
            *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True), redirect_stdout=False
        )
        self.task = self.bar.add_task(f"{type(agent).__name__}, {self.unit}", total=self.total)
        self.bar.start()

    def glance(self, agent: "Agent") -> None:
        self.bar.update(self.task, completed=agent._count(self.unit) - self.first)

    def end(self, agent: "Agent") -> None:
        self.bar.stop()


class Log(Watcher):
    """Writes the agent's log at even intervals, and at the end."""

    def __init__(self, total: int, unit: str, entries: int) -> None:
        self.every, self.unit = max(1, math.ceil(total / entries)), unit
        self.logged_at: int | None = None

    def notify(self, agent: "Agent") -> bool:
        if self.logged_at != agent.num_timesteps:
            agent.dump_logs()
        self.logged_at = agent.num_timesteps
        return True

    def end(self, agent: "Agent") -> None:
        self.notify(agent)
