"""Agents whose network gives Q(s,·), and which explore by the same rules as the table agents."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from agents.deep.agent import TorchAgent
from agents.environments import EnvLike
from agents.exploration import UCB, EpsilonGreedy, Exploration, amount_of, check_exploration
from agents.masks import best_allowed
from agents.schedules import Linear, VisitCount, curve_of
from agents.settings import setting
from agents.spaces import StateIndex, is_finite
from agents.td.acting import STRATEGIES, weigh_all
from agents.td.dice import dice_of
from agents.td.learner import NOW, Learner
from agents.td.loops import bound_choose
from gym_mdp.model.table import Flags, Floats


class Explorer:
    """A table learner with a row for each of some states, which the caller fills in before asking."""

    def __init__(self, size: int, n_actions: int, exploration: Exploration, rng: np.random.Generator) -> None:
        shape = size, n_actions
        self.values, self.choices, self.masks = np.zeros(shape), np.zeros(shape), np.ones(shape, bool)
        self.rng = rng  # which must outlive its dice
        self.now = np.zeros(1, NOW)
        self.step = self.now["step"]
        self.learner = Learner(
            n_states=size,
            n_actions=n_actions,
            gamma=0.0,
            learning_rate=curve_of(0.0),
            strategy=STRATEGIES[type(exploration)],
            exploration=curve_of(amount_of(exploration)),
            features=None,
            weights=self.values.ravel(),
            choices=self.choices.ravel(),
            updates=np.empty(0),
            masks=self.masks.ravel(),
            policy=np.empty(0),
            odds=np.empty(n_actions),
            now=self.now,
            dice=dice_of(rng),
        )


class ValueAgent(TorchAgent):
    """`exploration` is `EpsilonGreedy`, `Boltzmann` or `UCB`. What counts visits needs `Discrete` observations."""

    exploration: Exploration = setting(check_exploration)
    _parts = ("qf",)
    _default_exploration: ClassVar[Exploration] = EpsilonGreedy(Linear(1.0, 0.1, 10_000))

    def __init__(self, env: EnvLike, *, exploration: Exploration | None = None, **common: Any) -> None:
        super().__init__(env, **common)
        self._first_action, self._n_actions = int(self.action_space.start), int(self.action_space.n)
        self._choices: Floats | None = None  # (S, A), from when the exploration first needs it
        self.exploration = exploration or self._default_exploration

    def action_values(self, observation: Any) -> Floats:
        """Q for one observation, (A,), or for a batch, (n, A), with -inf where an action is unavailable."""

        def masked(batch: Any, masks: Flags | None) -> Floats:
            return np.where(True if masks is None else masks, self._read(batch), -np.inf)

        return self._ask(masked, observation, None)

    @property
    def q_values(self) -> Floats:
        """(S, A), computed afresh from the network."""
        if not is_finite(self.observation_space):
            raise AttributeError("these observations cannot be listed: call action_values(observation)")
        return self.action_values(StateIndex(self.observation_space).all_observations())

    def _count_outputs(self) -> int:
        if not isinstance(self.action_space, Discrete):
            name = type(self).__name__
            raise ValueError(f"{name} needs Discrete actions, not {self.action_space}; ActorCritic takes a Box")
        return int(self.action_space.n)

    def _explore(self, inputs: NDArray, masks: Flags | None, step: int) -> list[int]:
        """An action's index for each stream, with one draw of `rng` each."""
        explorer, choose = self._explorer
        self._show(explorer, inputs, self._outputs(inputs), masks, step)
        actions = list(map(choose, range(len(inputs))))
        if self._choices is not None:
            np.add.at(self._choices, (inputs, actions), 1)
        return actions

    def _show(self, explorer: Explorer, inputs: NDArray, values: NDArray, masks: Flags | None, step: int) -> None:
        explorer.values[:], explorer.step[0] = values, step
        if masks is not None:
            explorer.masks[:] = masks
        if self._choices is not None:
            explorer.choices[:] = self._choices[inputs]

    @cached_property
    def _explorer(self) -> tuple[Explorer, Any]:
        explorer = Explorer(len(self._streams), self._n_actions, self.exploration, self.rng)
        return explorer, bound_choose(explorer.learner)

    def _predict(self, batch: Any, masks: Flags | None, deterministic: bool) -> NDArray:
        if deterministic:
            return best_allowed(self._read(batch), masks) + self._first_action
        return self._draw(self._probabilities(batch, masks))

    def _probabilities(self, batch: Any, masks: Flags | None) -> Floats:
        values = self._read(batch)
        explorer = Explorer(len(values), self._n_actions, self.exploration, self._predict_rng)
        self._show(explorer, self._encoder.batch(batch), values, masks, self.lifetime_steps)
        weigh_all(explorer.learner, probabilities := np.empty(values.shape))
        return probabilities

    def _on_new_settings(self) -> None:
        vars(self).pop("_explorer", None)
        exploration = vars(self).get("exploration")
        if exploration and (isinstance(exploration, UCB) or isinstance(amount_of(exploration), VisitCount)):
            if not self._encoder.is_index:
                raise ValueError(f"{exploration} counts visits, and so needs Discrete observations")
            if self._choices is None:
                self._choices = np.zeros((self._encoder.n_rows, self._n_actions))

    def _on_new_env(self) -> None:
        self._on_new_settings()

    def _knowledge(self) -> dict[str, Any]:
        return super()._knowledge() | {"choices": self._choices}

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        super()._restore_knowledge(knowledge)
        self._choices = knowledge["choices"]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_explorer"}
