"""Turns a list of pairs and their outcomes into a validated model. Every builder ends here."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from gym_mdp.model.labels import Labels
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Flags, Floats, Integers, Table, frozen, run_starts
from gym_mdp.model.validation import (
    SUM_TOLERANCE,
    check_action_mask,
    check_size,
    terminal_flags,
)

_ROUNDING = 2 * np.finfo(float).eps  # a sum this close to 1 is as good as it gets


@dataclass(frozen=True)
class Draft:
    """Unchecked (state, action) pairs in any order, each with a run of outcomes."""

    states: NDArray  # one for each pair
    actions: NDArray
    starts: NDArray  # where each pair's outcomes start, and where the last ones end
    next_states: NDArray  # one for each outcome
    probabilities: Floats
    pair_rewards: Floats | None = None  # give this or `outcome_rewards`
    outcome_rewards: Floats | None = None
    terminated: Flags | None = None
    lines: NDArray | None = None  # each outcome's line in a file, for messages

    @classmethod
    def from_outcomes(
        cls,
        states: NDArray,
        actions: NDArray,
        next_states: NDArray,
        probabilities: Floats,
        rewards: Floats,
        terminated: Flags | None = None,
        lines: NDArray | None = None,
    ) -> "Draft":
        """Group outcomes, given in any order, by their pair."""
        keys = (states.astype(np.int64) << 32) + actions.astype(np.int64)
        order = np.argsort(keys, kind="stable") if (keys[1:] < keys[:-1]).any() else slice(None)
        keys = keys[order]
        starts = np.append(np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1)), len(keys))
        draft = cls(states, actions, starts, next_states, probabilities, None, rewards, terminated, lines)
        firsts = starts[:-1] if isinstance(order, slice) else order[starts[:-1]]
        return draft._with_outcomes(order, states=states[firsts], actions=actions[firsts])

    def pair_numbers(self, n_actions: int) -> Integers:
        """Each pair's place in a flattened (S, A) array."""
        numbers = np.multiply(self.states, n_actions, dtype=np.int64, casting="unsafe")
        return np.add(numbers, self.actions, out=numbers, dtype=np.int64, casting="unsafe")

    def look_up(self, table: NDArray) -> NDArray:
        """Each pair's entry in an (S, A) array."""
        return table.take(self.pair_numbers(table.shape[1]))

    def select_pairs(self, pairs: NDArray) -> "Draft":
        """`pairs` holds indices, or a flag for each pair."""
        lengths = np.diff(self.starts)
        starts = run_starts(lengths[pairs])
        if pairs.dtype == bool:
            outcomes = np.repeat(pairs, lengths)
        else:
            outcomes = np.repeat(self.starts[pairs] - starts[:-1], lengths[pairs])
            outcomes += np.arange(len(outcomes))
        rewards = None if self.pair_rewards is None else self.pair_rewards[pairs]
        return self._with_outcomes(
            outcomes,
            states=self.states[pairs],
            actions=self.actions[pairs],
            starts=starts,
            pair_rewards=rewards,
        )

    def keep_outcomes(self, keep: Flags) -> "Draft":
        return self._with_outcomes(keep, starts=run_starts(keep)[self.starts])

    def with_endings(self, states: NDArray, n_actions: int) -> "Draft":
        """Add pairs by which every action in `states` ends the episode and pays nothing."""
        owners = np.repeat(states, n_actions)
        zeros = np.zeros(len(owners), bool)
        added = {
            "states": owners,
            "actions": np.tile(np.arange(n_actions), len(states)),
            "starts": self.starts[-1] + 1 + np.arange(len(owners)),
            "next_states": owners.astype(self.next_states.dtype),
            "probabilities": ~zeros,
        }
        columns = {name: column for name, column in vars(self).items() if column is not None}
        return Draft(**{name: np.append(column, added.get(name, zeros)) for name, column in columns.items()})

    def _with_outcomes(self, outcomes: NDArray | slice, **changes: Any) -> "Draft":
        for name in ("next_states", "probabilities", "outcome_rewards", "terminated", "lines"):
            column = getattr(self, name)
            changes[name] = None if column is None else column[outcomes]
        return replace(self, **changes)


def assemble(
    draft: Draft,
    n_states: int,
    n_actions: int,
    *,
    gamma: float,
    initial: Any = None,
    terminal_states: Any = None,
    action_mask: Any = None,
    state_labels: Iterable[Hashable] | None = None,
    action_labels: Iterable[Hashable] | None = None,
    max_episode_steps: int | None = None,
) -> TabularMDP:
    """Validate a draft and copy it into a model. Pairs that are masked, or leave a terminal state, are not read."""
    check_size(n_states, n_actions, max(1, len(draft.next_states)))
    states, actions = Labels("state", n_states, state_labels), Labels("action", n_actions, action_labels)
    terminal = terminal_flags(terminal_states, states)
    checker = _Checker(states, actions)

    checker.check_pair_indices(draft)
    draft = _available_part(draft, terminal, action_mask, n_actions)
    draft = checker.check_outcomes(draft)
    if terminal.any():
        check_size(n_states, n_actions, len(draft.next_states) + int(terminal.sum()) * n_actions)
        draft = draft.with_endings(np.flatnonzero(terminal), n_actions)
    draft = checker.sort_pairs(draft)
    probabilities = checker.normalised_probabilities(draft)

    terminated = np.zeros(len(probabilities), bool) if draft.terminated is None else draft.terminated.astype(bool)
    if terminal.any():
        terminated |= terminal[draft.next_states]
    table = Table(
        pair_starts=frozen(run_starts(checker.count_actions(draft)), np.uint32),
        actions=frozen(draft.actions.astype(np.uint32)),
        outcome_starts=frozen(draft.starts.astype(np.uint32)),
        next_states=frozen(draft.next_states.astype(np.uint32)),
        probabilities=frozen(probabilities),
        terminated=frozen(terminated),
        continuing=frozen(np.where(terminated, 0.0, probabilities) if terminated.any() else probabilities),
        terminal=frozen(terminal),
    )
    rewards = draft.outcome_rewards if draft.pair_rewards is None else draft.pair_rewards
    return TabularMDP(table, np.array(rewards, np.float64), states, actions, gamma, initial, max_episode_steps)


def _available_part(draft: Draft, terminal: Flags, action_mask: Any, n_actions: int) -> Draft:
    """Drop pairs that are masked, that pay -inf, or that leave a terminal state."""
    keep = ~terminal[draft.states] if terminal.any() else np.ones(len(draft.states), bool)
    if action_mask is not None:
        keep &= draft.look_up(check_action_mask(action_mask, (len(terminal), n_actions)))
    if draft.pair_rewards is not None:
        keep &= draft.pair_rewards != -np.inf
    elif (forbidding := np.asarray(draft.outcome_rewards) == -np.inf).any():
        outcomes = np.flatnonzero(forbidding & (draft.probabilities != 0))
        keep[np.searchsorted(draft.starts, outcomes, side="right") - 1] = False
    return draft if keep.all() else draft.select_pairs(keep)


@dataclass
class _Checker:
    """Finds faults in a draft, and names them by the user's labels."""

    states: Labels
    actions: Labels

    def check_pair_indices(self, draft: Draft) -> None:
        for indices, labels in (draft.states, self.states), (draft.actions, self.actions):
            if not _within(indices, len(labels.names)):
                labels.from_index_or_label(indices[(indices < 0) | (indices >= len(labels.names))][0])

    def check_outcomes(self, draft: Draft) -> Draft:
        """Return the draft without its outcomes of probability 0."""
        chances, n_states = draft.probabilities, len(self.states.names)
        least = chances.min(initial=1)
        if not least >= 0:
            self._fail_outcome(draft, ~(chances >= 0), lambda k: f"a probability is {chances[k]}")
        if not _within(draft.next_states, n_states):
            self._fail_outcome(
                draft,
                (draft.next_states < 0) | (draft.next_states >= n_states),
                lambda k: f"next state {draft.next_states[k]} is not among the states 0 to {n_states - 1}",
            )
        if least == 0:
            draft = draft.keep_outcomes(chances > 0)
        if (empty := np.diff(draft.starts) == 0).any():
            problem = "probabilities sum to 0, not 1; to forbid the action, use action_mask or a reward of -inf"
            self._fail(draft, int(empty.argmax()), problem)
        if (paid := draft.pair_rewards) is not None and not (finite := np.isfinite(paid)).all():
            self._fail(draft, int(finite.argmin()), f"the reward is {paid[finite.argmin()]}")
        if (rewards := draft.outcome_rewards) is not None and not (finite := np.isfinite(rewards)).all():
            self._fail_outcome(draft, ~finite, lambda k: f"a reward is {rewards[k]}")
        return draft

    def sort_pairs(self, draft: Draft) -> Draft:
        keys = draft.pair_numbers(len(self.actions.names))
        if (keys[1:] > keys[:-1]).all():
            return draft
        order = np.argsort(keys, kind="stable")
        if (repeated := np.diff(keys[order]) == 0).any():
            self._fail(draft, order[repeated.argmax() + 1], "the pair is listed twice")
        return draft.select_pairs(order)

    def normalised_probabilities(self, draft: Draft) -> Floats:
        """A copy in which each pair's probabilities sum to 1."""
        if not len(draft.states):
            return draft.probabilities
        totals = np.add.reduceat(draft.probabilities, draft.starts[:-1])
        gaps = np.abs(totals - 1)
        if gaps.max() <= _ROUNDING:
            return draft.probabilities.copy()
        if (wrong := gaps > SUM_TOLERANCE * (1 + 1e-9)).any():
            pair = int(wrong.argmax())
            self._fail(draft, pair, f"probabilities sum to {totals[pair]:.8g}, not 1")
        totals[gaps <= _ROUNDING] = 1
        divisors = np.repeat(totals, np.diff(draft.starts))
        return np.divide(draft.probabilities, divisors, out=divisors)

    def count_actions(self, draft: Draft) -> NDArray:
        counts = np.bincount(draft.states.astype(np.intp, copy=False), minlength=len(self.states.names))
        if not counts.all():
            state = self.states.names[int(counts.argmin())]
            raise ValueError(f"state {state!r} has no available action; if it is an end, put it in terminal_states")
        return counts

    def _fail_outcome(self, draft: Draft, faulty: Flags, problem: Callable[[int], str]) -> NoReturn:
        outcome = int(faulty.argmax())
        self._fail(draft, int(np.searchsorted(draft.starts, outcome, side="right")) - 1, problem(outcome), outcome)

    def _fail(self, draft: Draft, pair: int, problem: str, outcome: int | None = None) -> NoReturn:
        state, action = self.states.names[draft.states[pair]], self.actions.names[draft.actions[pair]]
        outcome = draft.starts[pair] if outcome is None else outcome
        has_line = draft.lines is not None and outcome < draft.starts[pair + 1]
        line = f"line {draft.lines[outcome]}: " if draft.lines is not None and has_line else ""
        raise ValueError(f"{line}state {state!r}, action {action!r}: {problem}")


def _within(indices: NDArray, count: int) -> bool:
    return bool(indices.min(initial=0) >= 0 and indices.max(initial=0) < count)
