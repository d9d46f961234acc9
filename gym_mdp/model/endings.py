"""Recognises the terminal states of tables, which mark only the outcomes that end an episode."""

import numpy as np
from numpy.typing import NDArray

from gym_mdp.model.assembly import Draft
from gym_mdp.model.table import Flags, run_owners


def idle_states(draft: Draft, n_states: int) -> Flags:
    """States that are entered only by terminating, and that do nothing but end again, like FrozenLake's holes."""
    if draft.terminated is None or not draft.terminated.any():
        return np.zeros(n_states, bool)
    origins, states = draft.states[run_owners(draft.starts)], np.arange(n_states)
    idle = draft.terminated & (draft.next_states == origins) & (draft.outcome_rewards == 0)
    left, entered = origins[~idle], draft.next_states[~draft.terminated]
    known = np.isin(states, origins[idle]) | np.isin(states, draft.next_states[draft.terminated])
    return known & ~np.isin(states, left) & ~np.isin(states, entered)


def states_without_rows(
    states: NDArray, next_states: NDArray, terminated: Flags, terminal: Flags
) -> tuple[Flags, int | None]:
    """The states that no row leaves, and the first row, if any, that enters one as though it were no end."""
    without = np.ones(len(terminal), bool)
    without[states] = False
    unexplained = without & ~terminal
    if unexplained.any() and (entering := unexplained[next_states] & ~terminated).any():
        return without, int(entering.argmax())
    return without, None
