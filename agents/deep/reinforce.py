"""REINFORCE: the mean over episodes of Σₜ γᵗ ∇log π(aₜ|sₜ) (Gₜ - b), or without reward-to-go Σₜ ∇log π (G₀ - b).

Either is unbiased for the discounted return within the time limit, since an episode's baseline never depends on that
episode. Williams (1992); Greensmith, Bartlett and Baxter (2004).
"""

import copy
import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from agents.deep.agent import one_of
from agents.deep.critic import Critic, sums_ahead
from agents.deep.distributions import policy_loss
from agents.deep.episodic import EpisodicAgent
from agents.deep.memory import Memory
from agents.deep.optimizer import gradients_of
from agents.deep.rollouts import copy_of, rounds
from agents.environments import EnvLike, NoEnv
from agents.spaces import MAX_TABLE_SIZE
from agents.stream import Stream
from gym_mdp.model.table import Floats, Integers
from gym_mdp.model.validation import check_count

_SIDE_BY_SIDE = 32  # environments that `gradient_samples` steps
_CHUNK_EPISODES, _CHUNK_ENTRIES = 2048, 2**23  # how much of its work it holds at once
_WARM_UP_EPISODES, _WARM_UP_ROWS, _WARM_UP_STEPS = 256, 2048, 200  # to fit its value baseline


class Reinforce(EpisodicAgent):
    """`baseline` is None, or one of these:

    - `"mean"`: the mean return of the batch's other episodes, or their γᵗ-weighted mean Gₜ with reward-to-go;
    - `"optimal"`: their returns weighted by the squared norm of the score, the constant with the least variance;
    - `"value"`: V(sₜ), as fitted to earlier batches.
    """

    baseline: str | None = one_of(None, "mean", "optimal", "value")
    reward_to_go: bool = one_of(False, True)

    def __init__(
        self, env: EnvLike, *, baseline: str | None = "value", reward_to_go: bool = True, **common: Any
    ) -> None:
        if baseline in ("mean", "optimal"):
            common.setdefault("episodes_per_update", 4)  # a lone episode has no others
        super().__init__(env, **common)
        self.baseline, self.reward_to_go = baseline, reward_to_go

    def gradient_samples(self, n: int) -> Floats:
        """`n` independent estimates of the gradient, each from `episodes_per_update` fresh episodes.

        The shape is (n, S, A) for a table, and otherwise (n, weights). Nothing about training changes. A value
        baseline is first fitted to the present policy, as a copy and on episodes of its own.
        """
        n, size = check_count("n", n), sum(weight.numel() for weight in self._optimizer.weights)
        if isinstance(self.env, NoEnv):
            self.env.refuse()
        self._check_that_episodes_end()
        if n * size > MAX_TABLE_SIZE:
            raise ValueError(f"{n:,} gradients have {n * size:,} entries, and the limit is {MAX_TABLE_SIZE:,}")
        per_batch, samples = self.episodes_per_update, []
        chunk = max(1, min(_CHUNK_EPISODES, _CHUNK_ENTRIES // size) // per_batch)
        envs = [copy_of(self.env) for _ in range(min(_SIDE_BY_SIDE, n * per_batch))]
        with self._working():
            critic, optimizer = copy.deepcopy((self._critic, self._value_optimizer))
            if self.baseline == "value":
                records = self._play(envs, _WARM_UP_EPISODES)
                some = self._predict_rng.permutation(len(records))[:_WARM_UP_ROWS]
                self._fit_values(critic, optimizer, records[some], self._returns(records)[some], _WARM_UP_STEPS)
            for first in range(0, n, chunk):
                records = self._play(envs, min(chunk, n - first) * per_batch)
                weights = self._step_weights(records, per_batch, critic)
                samples.append(self._scores(records, weights, _episodes(records) // per_batch))
        return np.concatenate(samples).reshape(n, *self._table().shape if self._has_logits else (size,))

    def _learn_from(self, records: NDArray) -> None:
        weights = self._step_weights(records, int(records["ends"].sum()), self._critic)
        if self.baseline == "value":
            self._refit(records, self._returns(records))
        self._improve(records, weights)

    def _returns(self, records: NDArray) -> Floats:
        return sums_ahead(records, records["rewards"], self.gamma)

    def _step_weights(self, records: NDArray, per_batch: int, critic: Critic) -> Floats:
        """What multiplies each step's ∇log π, for whole episodes that make batches of `per_batch`."""
        episodes = _episodes(records)
        starts = np.flatnonzero(np.diff(episodes, prepend=-1))
        discounts = self.gamma ** (np.arange(len(records)) - starts[episodes])
        returns = self._returns(records)
        factors, returns = (
            (discounts, returns) if self.reward_to_go else (np.ones(len(records)), returns[starts][episodes])
        )
        weights = factors * returns
        if self.baseline == "value":
            weights -= discounts * critic.values(records["inputs"])
        elif self.baseline == "mean":
            shares = discounts if self.reward_to_go else 1.0 * records["ends"]
            totals: tuple[NDArray, NDArray] = np.bincount(episodes, shares * returns), np.bincount(episodes, shares)
            weights -= factors * _ratio_of_others(*totals, per_batch)[episodes]
        elif self.baseline == "optimal":
            scores, estimates = self._scores(records, factors, episodes), self._scores(records, weights, episodes)
            totals = np.vecdot(scores, estimates), np.vecdot(scores, scores)
            weights -= factors * _ratio_of_others(*totals, per_batch)[episodes]
        return weights / per_batch

    @torch.enable_grad()
    def _scores(self, records: NDArray, weights: Floats, groups: Integers) -> Floats:
        """Σ weight · ∇log π over each group of consecutive steps, as flat rows."""
        if self._has_logits:  # a step's gradient is that of its own row of logits
            batch = self._batch(records)
            outputs = self._body(batch.inputs)
            gain = self._policy.surprisals(outputs, batch)[0] @ self._tensor(-weights)
            sums = np.zeros((groups[-1] + 1, *self._table().shape))
            np.add.at(sums, (groups, records["inputs"]), gradients_of(gain, [outputs])[0].numpy(force=True))
            return sums.reshape(len(sums), -1)
        cuts, rows = np.flatnonzero(np.diff(groups)) + 1, []
        for steps, own_weights in zip(np.split(records, cuts), np.split(weights, cuts), strict=True):
            loss = policy_loss(self._policy, self._batch(steps), self._tensor(own_weights, self._float), 0.0)
            rows.append(torch.cat([part.to_dense().ravel() for part in gradients_of(-loss, self._optimizer.weights)]))
        return torch.stack(rows).numpy(force=True).astype(float)

    def _play(self, envs: list[Any], n_episodes: int) -> NDArray:
        """Whole episodes, one after another. Each environment owes a fixed number, or short ones would be favoured."""
        rng, memory = self._predict_rng, Memory(self._memory.records.dtype)
        streams = [Stream(env, int(rng.integers(2**63))) for env in envs]
        owed = dict.fromkeys(streams, quota := math.ceil(n_episodes / len(streams)))
        behave = partial(self._behave, rng=rng)
        for ended in rounds(streams, behave, self._encoder, copy.deepcopy(self._masks), memory):
            for stream in ended:
                owed[stream] -= 1
            if ended and max(owed.values()) <= 0:
                break
        by_stream = memory.records.reshape(-1, len(streams)).T
        records = by_stream[by_stream["ends"].cumsum(axis=1) - by_stream["ends"] < quota]
        return records[_episodes(records) < n_episodes]


def _episodes(records: NDArray) -> Integers:
    """The number of each step's episode."""
    return records["ends"].cumsum() - records["ends"]


def _ratio_of_others(above: Floats, below: Floats, per_batch: int) -> Floats:
    """For each episode, Σ above / Σ below over the other episodes of its batch, or 0 where there is nothing below."""
    above, below = (_sums_of_others(terms.reshape(-1, per_batch)).ravel() for terms in (above, below))
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def _sums_of_others(rows: Floats) -> Floats:
    """Without subtracting an entry from the total, whose rounding would let it leak back in."""
    padded = np.pad(rows, [(0, 0), (1, 1)])
    return padded.cumsum(axis=1)[:, :-2] + padded[:, ::-1].cumsum(axis=1)[:, -3::-1]
