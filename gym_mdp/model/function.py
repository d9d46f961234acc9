"""Models from a function that lists outcomes, found by a breadth-first search from the start."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice
from sys import getsizeof
from typing import Any

import numpy as np

from gym_mdp.model.assembly import Draft, assemble
from gym_mdp.model.labels import Labels, ordered
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.validation import check_count, check_fraction, check_size

_MAX_OUTCOMES_OF_PAIR = 1_000_000  # or `max_states`, if that is more
_LABEL_BYTES = 256  # for each of `max_states`; labels that keep growing would fill the memory long before it
_MAX_NESTING = 100  # hashing a tuple that is nested many thousand deep crashes Python
_FLAGS = {False: 0, True: 1}  # also finds NumPy's, and nothing else


def from_function(
    outcomes: Callable[[Any, Any], Iterable[tuple]],
    initial: Any,
    actions: Any,
    gamma: float,
    terminal_states: Any,
    state_labels: Iterable[Hashable] | None,
    action_labels: Iterable[Hashable] | None,
    max_episode_steps: int | None,
    max_states: int,
    max_outcomes: int,
) -> TabularMDP:
    check_fraction("gamma", gamma)
    max_states, max_outcomes = check_count("max_states", max_states), check_count("max_outcomes", max_outcomes)
    if not callable(actions):
        if isinstance(actions, str) or not isinstance(actions, Iterable):
            raise ValueError(f"actions must be a list, or a function of the state, not {actions!r}")
        if action_labels is None and not isinstance(actions, set | frozenset):
            actions = action_labels = list(actions)
        actions = _in_order(actions)
    initial = _start_weights(initial)
    known_states, known_actions = _labels("state", state_labels), _labels("action", action_labels)
    listed = known_states.names if known_states else ()
    check_size(max(1, len(listed)), 1)

    search = _Search(outcomes, max_states, max_outcomes)
    search.run([*initial, *listed], actions, _as_test(terminal_states))
    state_numbers, state_names = ordered(list(search.states), known_states)
    action_numbers, action_names = ordered(list(search.actions), known_actions)
    draft = Draft(
        state_numbers[search.pair_states],
        action_numbers[search.pair_actions],
        np.asarray(search.starts),
        state_numbers[search.next_states],
        np.asarray(search.probabilities),
        outcome_rewards=np.asarray(search.rewards),
        terminated=np.frombuffer(search.terminated, bool),
    )
    terminal, weights = np.ones(len(state_names), bool), np.zeros(len(state_names), object)
    terminal[state_numbers[search.visited]] = False
    weights[state_numbers[: len(initial)]] = list(initial.values())
    return assemble(
        draft,
        len(state_names),
        len(action_names),
        gamma=gamma,
        initial=weights,
        terminal_states=terminal,
        state_labels=state_names,
        action_labels=action_names,
        max_episode_steps=max_episode_steps,
    )


class _Search:
    """Numbers states and actions as it meets them. A state that is entered only by terminating is not visited."""

    def __init__(self, outcomes: Callable, max_states: int, max_outcomes: int) -> None:
        self.outcomes, self.max_states, self.max_outcomes = outcomes, max_states, max_outcomes
        self.max_of_pair = max(max_states, _MAX_OUTCOMES_OF_PAIR)
        self.label_bytes, self.max_label_bytes = 0, _LABEL_BYTES * max(max_states, 1_000_000)
        self.states: dict[Any, int] = {}
        self.actions: dict[Any, int] = {}
        self.queue: list[Any] = []
        self.queued = bytearray()  # a flag for each state
        self.visited, self.pair_states, self.pair_actions = array("i"), array("i"), array("i")
        self.starts, self.next_states = array("q", [0]), array("i")
        self.probabilities, self.rewards, self.terminated = array("d"), array("d"), bytearray()

    def run(self, roots: list, actions: Any, is_terminal: Callable[[Any], Any]) -> None:
        self.queue += dict.fromkeys(roots)
        self.queued += b"\1" * len(self.queue)
        self.states.update(zip(self.queue, range(len(self.queue)), strict=True))
        if not callable(actions):
            self.actions.update(Labels.of("action", actions).indices)
        for state in self.queue:
            if is_terminal(state):
                continue
            self.visited.append(number := self.states[state])
            for action in _in_order(actions(state)) if callable(actions) else actions:
                self.pair_states.append(number)
                self._add_pair(state, action)

    def _add_pair(self, state: Any, action: Any) -> None:
        states, queued = self.states, self.queued
        listed = self.outcomes(state, action)
        try:
            self.pair_actions.append(self.actions.setdefault(action, len(self.actions)))
            listed = iter(listed)
        except TypeError as error:
            raise _fault(state, action, f"actions must be hashable, and outcomes must be listed: {error}") from None
        for outcome in islice(listed, self.max_of_pair):
            try:
                chance, next_state, reward, ends = outcome if len(outcome) == 4 else (*outcome, False)
                if chance == 0:
                    continue
                number = states.setdefault(next_state, len(states))
                self.probabilities.append(chance)
                self.rewards.append(reward)
                self.terminated.append(_FLAGS[ends])
            except (TypeError, ValueError, KeyError):
                wanted = "(probability, hashable next state, reward[, terminated])"
                raise _fault(state, action, f"an outcome is {wanted}, not {outcome!r:.80}") from None
            self.next_states.append(number)
            if number == len(queued):
                queued.append(False)
                self.label_bytes += getsizeof(next_state)
                if number >= self.max_states or self.label_bytes > self.max_label_bytes:
                    raise self._past_max_states(state, action)
                if not number % 1024 and _is_nested(next_state, _MAX_NESTING):
                    raise ValueError(f"a state is nested over {_MAX_NESTING} deep; see that none holds the one before")
            if not (queued[number] or ends or reward == -np.inf):
                queued[number] = True
                self.queue.append(next_state)
        count = len(self.next_states)
        if count > self.max_outcomes:
            raise _fault(state, action, f"an outcome {_too_many('outcomes', self.max_outcomes)}")
        if next(listed, None) is not None:
            raise _fault(state, action, f"there are more than {self.max_of_pair:,} outcomes")
        self.starts.append(count)

    def _past_max_states(self, state: Any, action: Any) -> ValueError:
        if len(self.states) > self.max_states:
            return _fault(state, action, f"a next state {_too_many('states', self.max_states)}")
        sizes = f"the labels of {len(self.states):,} states take more than {self.max_label_bytes:,} bytes"
        return ValueError(f"{sizes}; see that they do not keep growing, or raise max_states")


def _fault(state: Any, action: Any, problem: str) -> ValueError:
    return ValueError(f"state {state!r:.80}, action {action!r:.80}: {problem}")


def _too_many(things: str, limit: int) -> str:
    return f"goes past max_{things}={limit:,}; see that the states are bounded, or raise the limit"


def _is_nested(label: Any, depth: int) -> bool:
    return isinstance(label, tuple | frozenset) and (not depth or any(_is_nested(part, depth - 1) for part in label))


def _in_order(labels: Iterable) -> list:
    """A set's own order changes from one process to the next, and the model's numbering must not."""
    return sorted(labels, key=repr) if isinstance(labels, (set, frozenset)) else list(labels)


def _start_weights(initial: Any) -> Mapping[Any, float]:
    if isinstance(initial, list | set | range):
        initial = dict.fromkeys(_in_order(initial), 1 / max(1, len(set(initial))))
    elif isinstance(initial, Hashable):
        initial = {initial: 1.0}
    if not isinstance(initial, Mapping) or not initial:
        raise ValueError(f"initial must be a state, a list of states or their probabilities, not {initial!r:.80}")
    return initial


def _labels(kind: str, labels: Iterable[Hashable] | None) -> Labels | None:
    return None if labels is None else Labels.of(kind, labels)


def _as_test(terminal_states: Any) -> Callable[[Any], Any]:
    if callable(terminal_states):
        return terminal_states
    if terminal_states is None:
        return lambda state: False
    if isinstance(terminal_states, str) or not isinstance(terminal_states, Iterable):
        terminal_states = [terminal_states]
    if isinstance(terminal_states, tuple):  # one state such as (3, 3), or several such as (0, 100)
        terminal_states = [terminal_states, *terminal_states]
    return set(terminal_states).__contains__
