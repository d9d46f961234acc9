"""An agent's table or linear weights: making them, reading them, acting on them and saving them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from agents.base import Agent
from agents.environments import EnvLike
from agents.exploration import EpsilonGreedy, Exploration, amount_of, check_exploration
from agents.masks import best_allowed
from agents.saving import restore_array
from agents.schedules import Schedule, curve_of
from agents.settings import setting
from agents.spaces import MAX_TABLE_SIZE
from agents.td.acting import STRATEGIES, weigh_all
from agents.td.defaults import TILES, Defaults
from agents.td.dice import dice_of
from agents.td.features import TableCoder, TileCoder, coder_for
from agents.td.learner import NOW, Learner
from agents.td.loops import bound_choose
from gym_mdp.model.table import Flags, Floats
from gym_mdp.model.validation import as_numbers


class LinearAgent(Agent):
    """Action values that are a table or, with `features`, linear in a `TileCoding` or an (S, d) matrix.

    `initial_values` is a number, (S,) or (S, A). `learning_rate` and `exploration` default to schedules that count
    visits. `weights` holds what is learned, with a row for each state or feature.
    """

    exploration: Exploration = setting(check_exploration)
    _memory: Any = None  # a named tuple of the rule's own arrays
    _defaults = Defaults()
    _learns_state_values = False
    _derived: tuple[str, ...] = "_learner", "_predict_one"  # made on demand from the arrays and the settings

    def __init__(
        self,
        env: EnvLike,
        *,
        learning_rate: Schedule | None = None,
        exploration: Exploration | None = None,
        features: Any = None,
        initial_values: Any = None,
        **common: Any,
    ) -> None:
        super().__init__(env, **common)
        name = type(self).__name__
        if not isinstance(self.action_space, Discrete):
            raise ValueError(f"{name} needs Discrete actions, not {self.action_space}; ActorCritic takes a Box")
        self._coder = coder_for(name, self.observation_space, features, self._states_in_use())
        self._is_table, self._is_tiled = type(self._coder) is TableCoder, type(self._coder) is TileCoder
        self._first_action, self._n_actions = int(self.action_space.start), int(self.action_space.n)
        if (size := self._coder.n_features * self._n_actions) > MAX_TABLE_SIZE:
            raise ValueError(f"{name} would need {size:,} values, and the limit is {MAX_TABLE_SIZE:,}")
        defaults = TILES if self._is_tiled else self._defaults
        safe_rate = defaults.rate_for(self.gamma, self._n_actions, self._largest_safe_rate(), self._coder.largest_norm)
        self.learning_rate = safe_rate if learning_rate is None else learning_rate
        self.exploration = EpsilonGreedy(defaults.epsilon) if exploration is None else exploration
        shape = self._coder.n_features + 1, 1 if self._learns_state_values else self._n_actions
        self._weights, self._choices, self._updates = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        self._now = np.zeros(1, NOW)
        self._tile_masks = np.ones((self._coder.n_states if self._is_tiled else 0, self._n_actions), bool)
        if initial_values is not None:
            self._assign(self._weights_for(as_numbers("initial_values", initial_values)))
        self._mark_unavailable()

    @property
    def weights(self) -> Floats:
        """(d, A), or (S, A) for a table; (d,) for state values. Assigning to its entries changes the agent."""
        return self._weights[:-1, 0] if self._learns_state_values else self._weights[:-1]

    @weights.setter
    def weights(self, weights: Any) -> None:
        self._assign(np.broadcast_to(weights, self.weights.shape).reshape(self._weights[:-1].shape))

    @property
    def q_values(self) -> Floats:
        """(S, A), with -inf where the environment's model forbids an action. For a table this is `weights`."""
        return self._all_values()

    @q_values.setter
    def q_values(self, values: Any) -> None:
        self._assign(self._weights_for(as_numbers("q_values", values)))

    def action_values(self, observation: Any) -> Floats:
        """Q for one observation, (A,), or for a batch, (n, A)."""
        return self._ask(self._values, observation, None)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        coder = self._coder
        if action_masks is None and isinstance(coder, TableCoder) and coder.index.is_plain(observation):
            row = coder.index.of_one(observation)
            if not deterministic:
                return self._predict_one(row) + self._first_action, None
            if self._is_table:
                best = int(self._greedy_weights()[row].argmax())
                if self._masks.table is None or self._masks.table[row, best]:
                    return best + self._first_action, None
        return super().predict(observation, state, episode_start, deterministic, action_masks)

    # What a rule's class may replace

    def _states_in_use(self) -> int:
        """How many of its latest states the rule looks at."""
        return 2

    def _greedy_weights(self) -> Floats:
        """What deterministic `predict` maximises."""
        return self.weights

    def _largest_safe_rate(self) -> float:
        """The step size at which a table's update could reach its target, and no further."""
        return 1.0

    def _assign(self, weights: Floats) -> None:
        self._weights[:-1] = weights
        self._refresh_unavailable()

    def _new_learner(self) -> Learner:
        masks = self._tile_masks if self._is_tiled and self._streams[0].is_masked else self._masks.table
        self._rolled = self.rng  # a generator must outlive its dice, even if `rng` is assigned
        return Learner(
            n_states=self._coder.n_states,
            n_actions=self._weights.shape[1],
            gamma=self.gamma,
            learning_rate=curve_of(self.learning_rate),
            strategy=STRATEGIES[type(self.exploration)],
            exploration=curve_of(amount_of(self.exploration)),
            features=self._coder.features,
            weights=self._weights.ravel(),
            choices=self._choices.ravel(),
            updates=self._updates.ravel(),
            masks=None if masks is None else masks.ravel(),
            policy=np.empty(0),
            odds=np.empty(self._n_actions),
            now=self._now,
            dice=dice_of(self.rng),
        )

    def _batch_learner(self, batch: Any, masks: Flags | None) -> Learner:
        """A table whose states are the observations of a batch."""
        values = np.maximum(self._coder.read(batch, self._weights[:-1]), np.finfo(float).min)
        return self._learner._replace(
            n_states=len(values),
            features=None,
            weights=values.ravel(),
            choices=np.maximum(self._coder.read(batch, self._choices[:-1]), 0).ravel(),
            masks=np.ones(len(values) * self._n_actions, bool) if masks is None else masks.ravel(),
        )

    def _arrays(self) -> dict[str, NDArray]:
        """What is saved, and restored in place."""
        arrays = {"weights": self._weights, "choices": self._choices, "updates": self._updates, "now": self._now}
        if self._coder.features and self._is_tiled:
            arrays |= {"tiles": self._coder.features.columns, "masks": self._tile_masks}
        own = {} if self._memory is None else self._memory._asdict()
        return arrays | {name: value for name, value in own.items() if isinstance(value, np.ndarray)}

    # The rest of the contract

    def _predict(self, batch: Any, masks: Flags | None, deterministic: bool) -> NDArray:
        if not deterministic:
            return self._draw(self._probabilities(batch, masks))
        return best_allowed(self._coder.read(batch, self._greedy_weights()), masks) + self._first_action

    def _probabilities(self, batch: Any, masks: Flags | None) -> Floats:
        learner = self._batch_learner(batch, masks)
        weigh_all(learner, probabilities := np.empty((learner.n_states, self._n_actions)))
        return probabilities

    def _knowledge(self) -> dict[str, Any]:
        return self._arrays()

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        for name, array in self._arrays().items():
            restore_array(name, array, knowledge[name])

    def _on_new_settings(self) -> None:
        for name in self._derived:
            vars(self).pop(name, None)

    def _on_new_env(self) -> None:
        self._on_new_settings()
        self._refresh_unavailable()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in self._derived}

    @cached_property
    def _learner(self) -> Learner:
        return self._new_learner()

    @cached_property
    def _predict_one(self) -> Callable[[int], int]:
        return bound_choose(self._learner._replace(dice=dice_of(self._predict_rng)))

    def _values(self, batch: Any, masks: Flags | None) -> Floats:
        values = self._coder.read(batch, self.weights)
        return values if masks is None or self._learns_state_values else np.where(masks, values, -np.inf)

    def _all_values(self) -> Floats:
        if isinstance(self._coder, TileCoder):
            raise AttributeError("with TileCoding there is no list of states: ask for the values of an observation")
        return self.weights if self._is_table else self._values(self._coder.index.all_observations(), self._forbidding)

    @property
    def _forbidding(self) -> Flags | None:
        """The masks that hold for good, and so show as -inf among the action values."""
        return self._masks.table if self._masks.are_the_models and not self._learns_state_values else None

    def _mark_unavailable(self) -> None:
        if self._is_table and (masks := self._forbidding) is not None:
            self.weights[~masks] = -np.inf

    def _refresh_unavailable(self) -> None:
        self._weights[np.isneginf(self._weights)] = 0.0
        self._mark_unavailable()

    def _weights_for(self, values: Floats) -> Floats:
        shape = self._coder.n_states, self._weights.shape[1]
        if values.shape not in ((), shape[:1], shape):
            raise ValueError(f"initial_values must be a number or have shape {shape[:1]} or {shape}: {values.shape}")
        values = np.broadcast_to(values.T, shape[::-1]).T
        values = values if self._forbidding is None else np.where(self._forbidding, values, 0.0)
        if not np.isfinite(values).all():
            raise ValueError("initial_values must be finite wherever an action is available")
        return self._coder.fit(values)
