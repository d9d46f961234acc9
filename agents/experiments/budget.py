"""How long each run trains, and when it is scored."""

from bisect import bisect
from collections.abc import Callable
from typing import Any, NamedTuple

from agents.base import Agent
from agents.callbacks import UNLIMITED, Watcher
from gym_mdp.model.validation import check_count


class Budget(NamedTuple):
    total: int
    unit: str  # "steps" or "episodes"
    checkpoints: int

    @classmethod
    def of(cls, total_timesteps: int | None, total_episodes: int | None, checkpoints: int) -> "Budget":
        if (total_timesteps is None) == (total_episodes is None):
            raise ValueError("a comparison needs one budget: either total_timesteps or total_episodes")
        if total_timesteps is None:
            total, unit = check_count("total_episodes", total_episodes), "episodes"
        else:
            total, unit = check_count("total_timesteps", total_timesteps), "steps"
        return cls(total, unit, min(total, check_count("checkpoints", checkpoints)))

    @property
    def marks(self) -> list[int]:
        """The counts at the checkpoints: evenly spread, with the last at `total`."""
        return [self.total * index // self.checkpoints for index in range(1, self.checkpoints + 1)]

    @property
    def argument(self) -> dict[str, Any]:
        """As `learn` and `compare` take it."""
        return {"total_timesteps" if self.unit == "steps" else "total_episodes": self.total}


class AtMarks(Watcher):
    """Calls `reached` with the count of steps or episodes whenever one of our agents comes to a mark."""

    def __init__(self, agent: Agent, budget: Budget, reached: Callable[[int], None]) -> None:
        self.agent, self.unit, self.reached = agent, budget.unit, reached
        self.marks = [*budget.marks, UNLIMITED]

    @property
    def every(self) -> int:  # type: ignore[override]
        """The next mark, which is also its own next multiple."""
        return self.marks[bisect(self.marks, self.agent._count(self.unit))]

    def notify(self, agent: Agent) -> bool:
        self.reached(agent._count(self.unit))
        return True
