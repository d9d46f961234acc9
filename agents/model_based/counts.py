"""A model that is counted one transition at a time, in compiled code. Its memory follows what has been seen."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.environments import EnvLike
from agents.td.agent import CompiledAgent
from agents.td.learner import Learner, Transition, checked
from gym_mdp.envs.inspection import own_model
from gym_mdp.jit import inline
from gym_mdp.model.assembly import assemble
from gym_mdp.model.counts import estimate
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Integers

# What has followed a pair, with its mean reward. Each links to another outcome of that pair; entry 0 is "none".
OUTCOME = np.dtype(
    [(name, np.int64) for name in ("pair", "next_state", "terminated", "count", "link")] + [("reward", np.float64)]
)
_MIN_ROOM = 1024


class Counts(NamedTuple):
    tries: Integers  # of each pair, which is `state * n_actions + action`
    newest: Integers  # each pair's first link
    outcomes: NDArray
    tried: Integers  # the pairs that have been tried, with as much room as `outcomes`
    used: Integers  # how many entries of `outcomes` and of `tried` are filled
    setting: Any  # the rule's own


@inline
def record(learner: Learner, counts: Counts, step: Transition) -> int:
    """Count a transition, and return its pair."""
    checked(step.reward)
    pair = step.state * learner.n_actions + step.action
    link = counts.newest[pair]
    while link:
        outcome = counts.outcomes[link]
        if outcome["next_state"] == step.next_state and outcome["terminated"] == step.terminated:
            break
        link = outcome["link"]
    if not link:
        link = counts.used[0]
        counts.used[0] += 1
        outcome = counts.outcomes[link]
        outcome["pair"], outcome["next_state"], outcome["terminated"] = pair, step.next_state, step.terminated
        outcome["link"], counts.newest[pair] = counts.newest[pair], link
    if not counts.tries[pair]:
        counts.tried[counts.used[1]] = pair
        counts.used[1] += 1
    counts.tries[pair] += 1
    outcome = counts.outcomes[link]
    outcome["count"] += 1
    outcome["reward"] += (step.reward - outcome["reward"]) / outcome["count"]
    return pair


class CountingAgent(CompiledAgent):
    """A table agent that keeps the count estimate of its environment, as `mdp`."""

    def __init__(self, env: EnvLike, **common: Any) -> None:
        if common.get("features") is not None:
            raise ValueError(f"{type(self).__name__} counts the transitions of each state, so it takes no features")
        super().__init__(env, **common)
        tries, newest = np.zeros(self.weights.size, np.int64), np.zeros(self.weights.size, np.int64)
        outcomes, tried = np.zeros(2 * _MIN_ROOM, OUTCOME), np.zeros(2 * _MIN_ROOM, np.int64)
        self._memory = Counts(tries, newest, outcomes, tried, np.array([1, 0]), self._rule_setting())

    @property
    def mdp(self) -> TabularMDP:
        """The estimate so far, as `TabularMDP.from_transitions` makes it, but with each outcome's mean reward.

        Pairs that were never tried are unavailable, and states that were never left are terminal.
        """
        seen = self._seen()
        states, actions = np.divmod(seen["pair"], self._n_actions)
        draft = estimate(states, actions, seen["next_state"], seen["reward"], seen["terminated"] > 0, seen["count"])
        options: dict[str, Any] = {"terminal_states": np.bincount(states, minlength=len(self.weights)) == 0}
        if (truth := own_model(self.env)) and (truth.n_states, truth.n_actions) == self.weights.shape:
            options |= {"state_labels": truth.state_labels, "action_labels": truth.action_labels}
        return assemble(draft, *self.weights.shape, gamma=self.gamma, **options)

    def _rule_setting(self) -> Any:
        raise NotImplementedError

    def _seen(self) -> NDArray:
        return self._memory.outcomes[1 : self._memory.used[0]]

    def _make_room(self, steps: int) -> int:
        """A step adds at most one outcome."""
        if len(self._memory.outcomes) - self._memory.used[0] < _MIN_ROOM:
            self._resize(2 * len(self._memory.outcomes))
        return min(steps, len(self._memory.outcomes) - int(self._memory.used[0]))

    def _resize(self, size: int) -> None:
        arrays = {name: getattr(self._memory, name) for name in ("outcomes", "tried")}
        grown = {name: np.append(array, np.zeros(size - len(array), array.dtype)) for name, array in arrays.items()}
        self._memory = self._memory._replace(**grown)
        self._on_new_settings()

    def _on_new_settings(self) -> None:
        super()._on_new_settings()
        if self._memory is not None:
            self._memory = self._memory._replace(setting=self._rule_setting())

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        self._resize(len(knowledge["outcomes"]))
        super()._restore_knowledge(knowledge)
