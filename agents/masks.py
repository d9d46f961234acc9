"""Which actions an agent knows to be available, so that `predict` needs no masks from its caller."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.environments import NoEnv
from agents.spaces import MAX_TABLE_SIZE, StateIndex, is_finite, leaves
from agents.stream import Stream
from gym_mdp.model.table import Flags


class Masks:
    """`table` is (S, A): a model's masks, or else the last one seen in each state.

    It is None where nothing is masked, or where the observations are too many to list.
    """

    def __init__(self, stream: Stream) -> None:
        self.space = stream.env.observation_space
        self.n_actions = int(getattr(stream.env.action_space, "n", 0))
        self.index = StateIndex(self.space) if is_finite(self.space) else None
        self.table: Flags | None = None
        self.are_the_models = False
        self._has_env = not isinstance(stream.env, NoEnv)
        if stream.is_masked and self.index and self.index.n_states * self.n_actions <= MAX_TABLE_SIZE:
            known = stream.model_masks()
            self.table = np.ones((self.index.n_states, self.n_actions), bool) if known is None else known.copy()
            self.are_the_models = known is not None

    def observe(self, stream: Stream, observation: Any) -> Flags:
        """Read and remember the mask of a stream's newest observation."""
        mask = stream.mask()
        if self.table is None or self.index is None:
            return np.ones(self.n_actions, bool) if mask is None else mask
        state = self.index.of_one(observation)
        if mask is None:
            return self.table[state].copy()
        self.table[state] = mask
        return mask

    def of_batch(self, batch: Any, given: Any) -> Flags | None:
        """(n, A): the masks that the caller has given, or else those known."""
        if given is None:
            return None if self.table is None or self.index is None else self.table[self.index.of_batch(batch)]
        shape = len(leaves(self.space, batch)[0][1]), self.n_actions
        masks = np.asarray(given, bool)
        if masks.shape not in (shape, shape[1:]):
            raise ValueError(f"action_masks must have shape {shape[1:]} or {shape}, not {masks.shape}")
        if not masks.any(axis=-1).all():
            raise ValueError("action_masks leaves no action available")
        return np.broadcast_to(masks, shape).copy()

    def restore(self, table: Flags | None, are_the_models: bool) -> None:
        """Take saved masks, unless the environment knows better."""
        if not self._has_env:
            self.table, self.are_the_models = table, are_the_models
        elif table is not None and self.table is not None and not self.are_the_models:
            self.table = table


def best_allowed(scores: NDArray, masks: Flags | None) -> NDArray:
    """The index of each row's best available action, the first on a tie."""
    if masks is not None:
        scores = np.where(masks, np.maximum(scores, np.finfo(scores.dtype).min), -np.inf)
    return scores.argmax(axis=1)
