"""The record of an agent's training episodes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gym_mdp.model.table import Floats, Integers

if TYPE_CHECKING:
    import pandas as pd

EPISODE = np.dtype([("timesteps", np.int64), ("returns", np.float64), ("lengths", np.int64)])
_MIN_ROOM = 1024


class History:
    """One entry for each episode that the agent has finished in its life."""

    def __init__(self, episodes: NDArray | None = None) -> None:
        self._buffer = np.empty(0, EPISODE) if episodes is None else np.array(episodes, EPISODE)
        self._count = len(self._buffer)

    @property
    def episodes(self) -> NDArray:
        """All three arrays as one of records."""
        return self._buffer[: self._count]

    @property
    def timesteps(self) -> Integers:
        """The steps that the agent had taken, over all calls of `learn`, when each episode ended."""
        return self["timesteps"]

    @property
    def returns(self) -> Floats:
        """The undiscounted sum of each episode's rewards."""
        return self["returns"]

    @property
    def lengths(self) -> Integers:
        return self["lengths"]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.episodes)

    def append(self, timestep: int, episode_return: float, length: int) -> None:
        self.room()[0] = timestep, episode_return, length
        self._count += 1

    def room(self) -> NDArray:
        """Free entries, which a compiled loop may fill and then `claim`."""
        if self._count == len(self._buffer):
            self._buffer = np.resize(self._buffer, max(2 * self._count, _MIN_ROOM))
        return self._buffer[self._count :]

    def claim(self, count: int) -> None:
        self._count += count

    def __getitem__(self, name: str) -> NDArray:
        column = self.episodes[name]
        column.flags.writeable = False
        return column

    def __len__(self) -> int:
        return self._count

    def __reduce__(self) -> tuple[Any, ...]:
        return History, (self.episodes,)

    def __repr__(self) -> str:
        return f"History({self._count:,} episodes)"
