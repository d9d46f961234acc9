"""How long each run trains, and when it is scored."""

from typing import Any, NamedTuple

from gym_mdp.model.validation import check_count


class Budget(NamedTuple):
    """Checkpoints fall on the multiples of `every`, except that the last is at `total`."""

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
    def every(self) -> int:
        return self.total // self.checkpoints

    @property
    def marks(self) -> range:
        """The checkpoints before the last."""
        return range(self.every, self.every * self.checkpoints, self.every)

    @property
    def argument(self) -> dict[str, Any]:
        """As `learn` and `compare` take it."""
        return {"total_timesteps" if self.unit == "steps" else "total_episodes": self.total}
