"""The count estimate: p(s', r | s, a) = N(s, a, s', r) / N(s, a), where N counts transitions."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gym_mdp.model.assembly import Draft
from gym_mdp.model.table import Flags, Floats, run_owners


def estimate(
    states: NDArray,
    actions: NDArray,
    next_states: NDArray,
    rewards: Floats,
    terminated: Flags,
    counts: NDArray | None = None,
) -> Draft:
    """The pairs that were seen, from transitions in any order, each seen once or `counts` times.

    Equal transitions become one outcome, so a pair keeps the distribution of its rewards.
    """
    columns = states, actions, next_states, terminated, rewards
    order = np.lexsort(columns[::-1])
    is_new = np.zeros(len(order), bool)
    is_new[:1] = True
    for column in columns:
        ordered = column[order]
        is_new[1:] |= ordered[1:] != ordered[:-1]
    weights = np.bincount(is_new.cumsum() - 1, None if counts is None else counts[order]).astype(float)
    kept = order[is_new]
    draft = Draft.from_outcomes(
        states[kept], actions[kept], next_states[kept], weights, rewards[kept], terminated[kept]
    )
    pairs = run_owners(draft.starts)
    return replace(draft, probabilities=weights / np.bincount(pairs, weights)[pairs])
