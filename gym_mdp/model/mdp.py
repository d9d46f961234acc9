"""`TabularMDP`. Its builders live in their own modules, which load when they are first called."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import gymnasium as gym
import numpy as np

from gym_mdp.archive import PathLike
from gym_mdp.model.grid import Grid
from gym_mdp.model.labels import Labels
from gym_mdp.model.table import Flags, Floats, Integers, Table, frozen, run_owners
from gym_mdp.model.validation import check_fraction, check_time_limit, start_distribution

Derived = TypeVar("Derived")
_KEEP: Any = object()


class Outcome(NamedTuple):
    probability: float
    next_state: int
    reward: float
    terminated: bool


class TabularMDP:
    """A finite Markov decision problem: p(s', r | s, a), a discount and a start distribution.

    It is immutable, float64 and sparse. Build one with a `from_` method or `gym_mdp.load`. The builders share
    these options:

    - `initial`: a state, a mapping from states to probabilities, or a probability for each state. By default
      it is uniform over the states that are not terminal.
    - `terminal_states`: states that are worth 0. Entering one ends the episode, and their rows are not read.
    - `action_mask`: (S, A), true where an action is available.
    - `state_labels`, `action_labels`: distinct, hashable names.
    - `max_episode_steps`: the time limit of an environment made from the model.
    """

    def __init__(
        self,
        table: Table,
        rewards: Floats,
        states: Labels,
        actions: Labels,
        gamma: float,
        initial: Any,
        max_episode_steps: int | None,
    ) -> None:
        if not isinstance(table, Table):
            raise TypeError("build a model with TabularMDP.from_arrays, another from_ method or gym_mdp.load")
        self.table, self.states, self.actions = table, states, actions
        self.listed_pairs: Integers | None = None  # s * n_actions + a for each row given to `from_pairs`
        self.grid: Grid | None = None  # where the states lie, if they are cells
        self._rewards = frozen(rewards)  # one for each pair, or one for each outcome
        self._gamma = check_fraction("gamma", gamma)
        self._initial = start_distribution(initial, states, table.terminal)
        self._max_episode_steps = check_time_limit(max_episode_steps)
        self._own: dict[Callable, Any] = {}
        self._shared: dict[Callable, Any] = {}

    @staticmethod
    def from_arrays(
        transitions: Any,
        rewards: Any,
        *,
        gamma: float,
        order: str | None = None,
        initial: Any = None,
        terminal_states: Any = None,
        action_mask: Any = None,
        state_labels: Iterable[Hashable] | None = None,
        action_labels: Iterable[Hashable] | None = None,
        max_episode_steps: int | None = None,
    ) -> "TabularMDP":
        """Build a model from transition probabilities and rewards.

        `transitions` is dense (S, A, S), which is `order="sas"`; dense (A, S, S) or a list of A sparse matrices,
        which is `"ass"`; or one (S·A, S) matrix. A dense array with S = A needs `order`. `rewards` is (S,), paid
        on leaving a state; (S, A); or shaped like `transitions`. A reward of -inf makes an action unavailable.
        """
        arguments = dict(locals())
        from gym_mdp.model.arrays import from_arrays

        return from_arrays(**arguments)

    @staticmethod
    def from_pairs(
        states: Any,
        actions: Any,
        transitions: Any,
        rewards: Any,
        *,
        gamma: float,
        initial: Any = None,
        terminal_states: Any = None,
        action_mask: Any = None,
        state_labels: Iterable[Hashable] | None = None,
        action_labels: Sequence[Hashable] | None = None,
        max_episode_steps: int | None = None,
    ) -> "TabularMDP":
        """Build a model from one dense or sparse row of `transitions` for each available pair, in any order.

        `states` and `actions` give each row's indices. `rewards` has one entry a row, or is shaped like
        `transitions`.
        """
        arguments = dict(locals())
        from gym_mdp.model.arrays import from_pairs

        return from_pairs(**arguments)

    @staticmethod
    def from_function(
        outcomes: Callable[[Any, Any], Iterable[tuple]],
        *,
        initial: Any,
        actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
        gamma: float,
        terminal_states: Any = None,
        state_labels: Iterable[Hashable] | None = None,
        action_labels: Iterable[Hashable] | None = None,
        max_episode_steps: int | None = None,
        max_states: int = 1_000_000,
        max_outcomes: int = 20_000_000,
    ) -> "TabularMDP":
        """Explore what `initial` can reach: a state, a list of equally likely ones, or a mapping to probabilities.

        `outcomes(state, action)` yields `(probability, next_state, reward[, terminated])` over hashable labels.
        `actions` and `terminal_states` are lists, or functions of the state. A list of actions, `state_labels` and
        `action_labels` fix the numbering. Otherwise integer labels are sorted, and others numbered as they are found.
        """
        arguments = dict(locals())
        from gym_mdp.model.function import from_function

        return from_function(**arguments)

    @staticmethod
    def from_env(
        env: gym.Env | str, *, gamma: float | None = None, initial: Any = None, max_episode_steps: int | None = _KEEP
    ) -> "TabularMDP":
        """The model of one of our environments, or of any with a toy-text table `unwrapped.P`.

        It has the environment's start distribution, time limit and discount, or 0.99 if there is none. Where a
        wrapper or an option makes `step` differ from the table, this raises `ValueError`.
        """
        from gym_mdp.envs.inspection import model_of

        mdp = model_of(gym.make(env) if isinstance(env, str) else env, gamma, initial)
        return mdp if max_episode_steps is _KEEP else mdp.replace(max_episode_steps=max_episode_steps)

    @staticmethod
    def from_transitions(
        log: Any,
        *,
        gamma: float,
        dead_ends: str = "error",
        initial: Any = None,
        terminal_states: Any = None,
        state_labels: Iterable[Hashable] | None = None,
        action_labels: Iterable[Hashable] | None = None,
        max_episode_steps: int | None = None,
    ) -> "TabularMDP":
        """The count estimate from a DataFrame or CSV file of `state, action, reward, next_state[, terminated]`.

        Pairs that were never seen are unavailable. A state that is entered without terminating and never left is
        an error, or with `dead_ends="terminal"` an end. `state_labels` and `action_labels` list all labels in
        order, such as `range(16)` to keep an environment's numbering; states that never occur are terminal.
        """
        arguments = dict(locals())
        from gym_mdp.model.files.logs import from_transitions

        return from_transitions(**arguments)

    def save(self, path: PathLike) -> None:
        """Write `.npz`, which keeps everything, or `.csv`, which keeps the outcomes and the labels."""
        from gym_mdp.model.files import save

        save(self, path)

    @property
    def n_states(self) -> int:
        return len(self.states.names)

    @property
    def n_actions(self) -> int:
        return len(self.actions.names)

    @property
    def gamma(self) -> float:
        return self._gamma

    @property
    def initial(self) -> Floats:
        """The start distribution, (S,)."""
        return self._initial

    @property
    def max_episode_steps(self) -> int | None:
        return self._max_episode_steps

    @property
    def state_labels(self) -> Sequence[Any]:
        return self.states.names

    @property
    def action_labels(self) -> Sequence[Any]:
        return self.actions.names

    @property
    def action_mask(self) -> Flags:
        """(S, A), true where an action is available. It is built on first use."""
        return self.cached(_action_mask, shared=True)

    def masks_of(self, states: range) -> Flags:
        """Some consecutive rows of `action_mask`, without building it all."""
        starts = self.table.pair_starts[states.start : states.stop + 1]
        masks = np.zeros((len(states), self.n_actions), bool)
        masks[run_owners(starts), self.table.actions[starts[0] : starts[-1]]] = True
        return masks

    @property
    def is_masked(self) -> bool:
        """Whether some action is unavailable in some state."""
        return len(self.table.actions) < self.n_states * self.n_actions

    @property
    def pair_states(self) -> Integers:
        """The state of each of the table's pairs."""
        return self.cached(_pair_states, shared=True)

    @property
    def stored_rewards(self) -> Floats:
        """`pair_rewards` or `outcome_rewards`, whichever the model was given."""
        return self._rewards

    @cached_property
    def pair_rewards(self) -> Floats:
        """The expected reward of each of the table's pairs."""
        if len(self._rewards) == len(self.table.actions):
            return self._rewards
        return frozen(np.add.reduceat(self._rewards * self.table.probabilities, self.table.outcome_starts[:-1]))

    @cached_property
    def outcome_rewards(self) -> Floats:
        """The reward of each of the table's outcomes."""
        if len(self._rewards) == len(self.table.next_states):
            return self._rewards
        return frozen(np.repeat(self._rewards, np.diff(self.table.outcome_starts)))

    def state_index(self, label: Hashable) -> int:
        return self.states.index(label)

    def outcomes(self, state: Any, action: Any) -> list[Outcome]:
        """What may follow an available action. Integers are indices here; anything else is a label."""
        state, action = self.states.from_index_or_label(state), self.actions.from_index_or_label(action)
        table = self.table
        first, end = table.pair_starts[state : state + 2].tolist()
        pair = first + int(np.searchsorted(table.actions[first:end], action))
        if pair == end or table.actions[pair] != action:
            raise self.unavailable(state, action)
        run = slice(*table.outcome_starts[pair : pair + 2].tolist())
        by_pair = len(self._rewards) == len(table.actions)
        rewards = np.full(run.stop - run.start, self._rewards[pair]) if by_pair else self._rewards[run]
        columns = table.probabilities[run], table.next_states[run], rewards, table.terminated[run]
        return list(map(Outcome, *(column.tolist() for column in columns)))

    def unavailable(self, state: int, action: int) -> ValueError:
        """The error to raise for an action that is not available."""
        names = f"state {self.state_labels[state]!r}, action {self.action_labels[action]!r}"
        return ValueError(f"{names}: the action is not available")

    def replace(
        self,
        *,
        gamma: float | None = None,
        rewards: Any = None,
        initial: Any = None,
        max_episode_steps: int | None = _KEEP,
    ) -> "TabularMDP":
        """A model that shares these transitions. `max_episode_steps=None` removes the time limit.

        `rewards` takes the forms of `from_arrays`, or one entry for each row that was given to `from_pairs`.
        """
        if rewards is None:
            mdp = self.paying(self._rewards)
        else:
            from gym_mdp.model.rewards import with_new_rewards

            mdp = with_new_rewards(self, rewards)
            mdp.grid = self.grid
        if gamma is not None:
            mdp._gamma = check_fraction("gamma", gamma)
        if initial is not None:
            mdp._initial = start_distribution(initial, self.states, self.table.terminal)
        if max_episode_steps is not _KEEP:
            mdp._max_episode_steps = check_time_limit(max_episode_steps)
        return mdp

    def paying(self, rewards: Floats) -> Self:
        """This model with other rewards, unchecked: one for each of the table's pairs or outcomes."""
        mdp = object.__new__(type(self))
        vars(mdp).update(self.__getstate__(), _rewards=frozen(rewards), _shared=self._shared)
        return mdp

    def cached(self, derive: Callable[["TabularMDP"], Derived], *, shared: bool = False) -> Derived:
        """`derive(self)`, computed once. What depends on the table alone can be `shared` through `replace`."""
        store = self._shared if shared else self._own
        if derive not in store:
            store[derive] = derive(self)
        return store[derive]

    def __repr__(self) -> str:
        limit = "" if self.max_episode_steps is None else f", max_episode_steps={self.max_episode_steps}"
        sizes = f"{self.n_states:,} states, {self.n_actions:,} actions, {len(self.table.next_states):,} outcomes"
        return f"TabularMDP({sizes}, gamma={self.gamma}{limit})"

    def __deepcopy__(self, memo: dict) -> Self:
        """Gymnasium deep-copies an environment's arguments for each wrapper, and a model never changes."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Everything but what is derived."""
        derived = "pair_rewards", "outcome_rewards"
        state = {name: value for name, value in vars(self).items() if name not in derived}
        return state | {"_own": {}, "_shared": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.table = Table._make(frozen(np.asarray(column)) for column in self.table)
        self._rewards, self._initial = frozen(self._rewards), frozen(self._initial)


def _pair_states(mdp: TabularMDP) -> Integers:
    return frozen(run_owners(mdp.table.pair_starts))


def _action_mask(mdp: TabularMDP) -> Flags:
    return frozen(mdp.masks_of(range(mdp.n_states)) if mdp.is_masked else np.ones((mdp.n_states, mdp.n_actions), bool))
