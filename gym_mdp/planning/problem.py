"""What the solvers see of a model: V(s) = max over the pairs of s of [reward + γ Σ weight · V(next state)].

A policy's Markov chain is a problem with one pair for each state, so the same kernels serve both.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mdp.jit import kernel
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import MAX_OUTCOMES, Flags, Floats, Indices, Integers, frozen, run_owners
from gym_mdp.planning.threads import in_parts

if TYPE_CHECKING:
    from scipy.sparse import csr_array

EPSILON = float(np.finfo(float).eps)

# How to act in each state: the index of one of its pairs (`Indices`), or a probability for every pair (`Floats`).
Rule = NDArray


class Problem(NamedTuple):
    """The arrays are laid out as in `Table`. They must all be read-only, or kernels are compiled a second time."""

    pair_starts: Indices
    outcome_starts: Indices
    next_states: Indices
    weights: Floats  # the probability of moving there without ending
    rewards: Floats  # one for each pair
    gamma: float
    leaky: bool  # whether some pair's weights may not sum to 1
    widest: int  # no pair has more outcomes

    @property
    def n_states(self) -> int:
        return len(self.pair_starts) - 1

    @property
    def n_outcomes(self) -> int:
        return len(self.weights)

    def rounding(self, size: float) -> float:
        """The most that float64 can spoil one backup of values up to this size."""
        return (self.widest / 8 + 4) * EPSILON * size

    def padded_width(self) -> int:
        """`widest` if padding every pair to that many outcomes would add few, and else 0."""
        padded = self.widest * len(self.rewards)
        return self.widest if padded <= min(1.25 * self.n_outcomes, MAX_OUTCOMES) else 0

    def with_arrays(self, *arrays: NDArray) -> "Problem":
        return Problem._make((*map(frozen, arrays), *self[len(arrays) :]))

    def paying(self, rewards: Floats) -> "Problem":
        return self._replace(rewards=frozen(rewards, np.float64))

    def weighted(self, weights: Floats) -> "Problem":
        return self._replace(weights=frozen(weights), leaky=True)

    def ended(self, pairs: Flags, paying: Floats | float = 0.0) -> "Problem":
        """The problem in which these pairs pay once and end."""
        if not pairs.any():
            return self
        weights = np.where(np.repeat(pairs, np.diff(self.outcome_starts)), 0.0, self.weights)
        return self.weighted(weights).paying(np.where(pairs, paying, self.rewards))

    def pair_states(self) -> Integers:
        return run_owners(self.pair_starts)

    def outcome_pairs(self) -> Integers:
        return run_owners(self.outcome_starts)

    def ending_pairs(self) -> Flags:
        """Which pairs may end the episode."""
        if not self.leaky:
            return np.zeros(len(self.rewards), bool)
        return np.add.reduceat(self.weights, self.outcome_starts[:-1]) < 1 - self.rounding(1)

    def matrix(self) -> "csr_array":
        """The weights, with a row for each pair."""
        from scipy.sparse import csr_array

        arrays = self.weights, self.next_states.view(np.int32), self.outcome_starts.view(np.int32)
        return csr_array(arrays, shape=(len(self.rewards), self.n_states), copy=True)

    def select(self, pairs: Indices, pair_starts: NDArray | None = None) -> "Problem":
        """The problem with these pairs, by default one for each state. Next states keep their numbers."""
        starts = np.empty(len(pairs) + 1, np.uint32)
        size = _place_pairs(self.outcome_starts, pairs, starts)
        next_states, weights = np.empty(size, np.uint32), np.empty(size)
        in_parts(_copy_outcomes, len(pairs), size, self, pairs, starts, next_states, weights)
        if pair_starts is None:
            pair_starts = np.arange(len(starts), dtype=np.uint32)
        pair_starts = pair_starts.astype(np.uint32, copy=False)
        return self.with_arrays(pair_starts, starts, next_states, weights, self.rewards.take(pairs))

    def following(self, rule: Rule) -> "Problem":
        """The Markov chain of a policy."""
        if rule.dtype == np.uint32:
            return self.select(rule)
        starts, places = np.empty(self.n_states + 1, np.uint32), np.zeros(self.n_states, np.uint32)
        next_states, weights = np.empty(self.n_outcomes, np.uint32), np.empty(self.n_outcomes)
        widest = _mix_outcomes(self, rule, starts, places, next_states, weights)
        rewards = np.add.reduceat(rule * self.rewards, self.pair_starts[:-1])
        arrays = np.arange(len(starts), dtype=np.uint32), starts, next_states[: starts[-1]], weights[: starts[-1]]
        return self.with_arrays(*arrays, rewards)._replace(widest=widest)


def check_model(mdp: object) -> None:
    if not isinstance(mdp, TabularMDP):
        raise TypeError(f"expected a TabularMDP, not {mdp!r:.80}; for an environment, use TabularMDP.from_env(env)")


def check_finite(size: float) -> None:
    if not size < np.inf:
        raise ValueError("the values overflow float64; scale the rewards down")


def problem_of(mdp: TabularMDP) -> Problem:
    table = mdp.table
    return Problem(
        table.pair_starts,
        table.outcome_starts,
        table.next_states,
        table.continuing,
        mdp.pair_rewards,
        mdp.gamma,
        *mdp.cached(_row_facts, shared=True),
    )


def by_action(mdp: TabularMDP, pair_values: Floats, missing: float) -> Floats:
    """Spread the last axis, of pairs, into (S, A)."""
    shape = (*pair_values.shape[:-1], mdp.n_states, mdp.n_actions)
    if not mdp.is_masked:
        return pair_values.reshape(shape)
    table = np.full(shape, missing)
    table[..., mdp.pair_states, mdp.table.actions] = pair_values
    return table


def by_pair(mdp: TabularMDP, table: Floats) -> Floats:
    """The available entries of an (S, A) table: the inverse of `by_action`."""
    return table[mdp.pair_states, mdp.table.actions]


def actions_of(mdp: TabularMDP, rule: Rule) -> Integers:
    """The action that a rule takes in each state, or the likeliest."""
    if rule.dtype != np.uint32:
        rule = best_pairs(mdp.table.pair_starts, rule)
    return mdp.table.actions.take(rule).astype(np.int64)


def best_pairs(pair_starts: Indices, scores: Floats) -> Indices:
    """Each state's first pair with the highest score."""
    choices = np.empty(len(pair_starts) - 1, np.uint32)
    in_parts(_first_best, len(choices), len(scores) // 2, pair_starts, frozen(scores.view()), choices)
    return choices


def _row_facts(mdp: TabularMDP) -> tuple[bool, int]:
    table = mdp.table
    leaky = table.continuing is not table.probabilities and bool(table.terminated.any())
    return leaky, _longest_run(table.outcome_starts)


@kernel
def _longest_run(starts: Indices) -> int:
    longest = np.uint32(0)
    for run in range(len(starts) - 1):
        length = np.uint32(starts[run + 1] - starts[run])
        longest = length if length > longest else longest
    return longest  # type: ignore[return-value]


@kernel
def _first_best(pair_starts: Indices, scores: Floats, choices: Indices, first: int, end: int) -> None:
    for state in range(first, end):
        best, choice = -np.inf, pair_starts[state]
        for pair in range(pair_starts[state], pair_starts[state + 1]):
            if scores[pair] > best:
                best, choice = scores[pair], pair
        choices[state] = choice


@kernel
def _place_pairs(outcome_starts: Indices, pairs: Indices, starts: Indices) -> int:
    starts[0] = size = 0
    for row in range(len(pairs)):
        size += np.int64(outcome_starts[pairs[row] + 1] - outcome_starts[pairs[row]])  # type: ignore[assignment]
        starts[row + 1] = size
    return size


@kernel
def _copy_outcomes(
    problem: Problem, pairs: Indices, starts: Indices, next_states: Indices, weights: Floats, first: int, end: int
) -> None:
    for row in range(first, end):
        source, target = problem.outcome_starts[pairs[row]], starts[row]
        for step in range(starts[row + 1] - target):
            next_states[target + step] = problem.next_states[source + step]
            weights[target + step] = problem.weights[source + step]


@kernel
def _mix_outcomes(
    problem: Problem, chances: Floats, starts: Indices, places: Indices, next_states: Indices, weights: Floats
) -> int:
    """Merge each state's outcomes by next state. `places` holds 1 + where a next state was last written."""
    starts[0] = size = widest = 0
    for state in range(len(places)):
        merged = 0
        for pair in range(problem.pair_starts[state], problem.pair_starts[state + 1]):
            if chances[pair] == 0:
                continue
            merged += 1
            for outcome in range(problem.outcome_starts[pair], problem.outcome_starts[pair + 1]):
                successor, weight = problem.next_states[outcome], chances[pair] * problem.weights[outcome]
                if places[successor] > starts[state]:
                    weights[places[successor] - 1] += weight
                else:
                    next_states[size], weights[size] = successor, weight
                    size += 1
                    places[successor] = size
        starts[state + 1] = size
        widest = max(widest, size - starts[state] + 4 * merged)  # merging rounds too
    return widest
