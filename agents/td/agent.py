"""The Python side of every compiled learner: it owns the arrays, and picks one of the two loops."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from agents.base import Agent
from agents.callbacks import UNLIMITED
from agents.environments import EnvLike
from agents.exploration import UCB, Boltzmann, EpsilonGreedy, Exploration, amount_of, check_exploration
from agents.masks import best_allowed
from agents.saving import restore_array
from agents.schedules import Schedule, curve_of
from agents.settings import setting
from agents.spaces import MAX_TABLE_SIZE
from agents.td.acting import BOLTZMANN, EPSILON_GREEDY, UPPER_BOUND, weigh_all
from agents.td.defaults import TILES, Defaults
from agents.td.features import TableCoder, TileCoder, coder_for
from agents.td.learner import NOW, Learner
from agents.td.loops import PROGRESS, Handle, Rule, bound_choose, bound_react, handle_of
from gym_mdp.envs.inspection import is_plain_table, model_of, time_limit
from gym_mdp.model.sampling import Sampler, array_sampler
from gym_mdp.model.table import Flags, Floats
from gym_mdp.model.validation import as_numbers

STRATEGIES = {EpsilonGreedy: EPSILON_GREEDY, Boltzmann: BOLTZMANN, UCB: UPPER_BOUND}
_COMPILED = "_learner", "_handle", "_react", "_choose", "_predict_one"  # made on demand from the arrays and settings


class CompiledAgent(Agent):
    """Learns action values that are a table or, with `features`, linear in a `TileCoding` or an (S, d) matrix.

    `initial_values` is a number, (S,) or (S, A). `learning_rate` and `exploration` default to schedules that count
    visits. `weights` holds what is learned, with a row for each state or feature.
    """

    exploration: Exploration = setting(check_exploration)
    _rule: ClassVar[Rule]
    _memory: Any = None  # a named tuple of the rule's own arrays
    _defaults = Defaults()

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
        if type(self).act is not Agent.act or not type(self).update.__module__.startswith("agents."):
            raise TypeError(f"the compiled loop would not call {name}'s `act` or `update`: subclass agents.Agent")
        self._coder = coder_for(name, self.observation_space, features, self._states_in_use())
        self._is_table = type(self._coder) is TableCoder
        self._takes_indices = isinstance(self.observation_space, Discrete) and self.observation_space.start == 0
        self._first_action, self._n_actions = int(self.action_space.start), int(self.action_space.n)
        if (size := self._coder.n_features * self._n_actions) > MAX_TABLE_SIZE:
            raise ValueError(f"{name} would need {size:,} values, and the limit is {MAX_TABLE_SIZE:,}")
        defaults = TILES if self._borrows else self._defaults
        safe_rate = defaults.rate_within(self._largest_safe_rate(), self._coder.largest_norm)
        self.learning_rate = safe_rate if learning_rate is None else learning_rate
        self.exploration = EpsilonGreedy(defaults.epsilon) if exploration is None else exploration
        shape = self._coder.n_features + 1, self._n_actions
        self._weights, self._choices, self._updates = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        self._now = np.zeros(1, NOW)
        self._borrowed_masks = np.ones((self._coder.n_states if self._borrows else 0, self._n_actions), bool)
        if initial_values is not None:
            self._start_from(as_numbers("initial_values", initial_values))
        self._mark_unavailable()

    @property
    def weights(self) -> Floats:
        """(d, A), or (S, A) for a table. It is a view, so assigning to its entries changes the agent."""
        return self._weights[:-1]

    @weights.setter
    def weights(self, weights: Any) -> None:
        self._weights[:-1] = weights
        self._on_new_env()

    @property
    def q_values(self) -> Floats:
        """(S, A), with -inf where the environment's model forbids an action. For a table this is `weights`."""
        values, masks = self._all_values(), self._masks.table
        return (
            values
            if self._is_table or masks is None or not self._masks.are_the_models
            else np.where(masks, values, -np.inf)
        )

    @q_values.setter
    def q_values(self, values: Any) -> None:
        self._start_from(as_numbers("q_values", values))
        self._on_new_env()

    def action_values(self, observation: Any) -> Floats:
        """Q for one observation, (A,), or for a batch, (n, A)."""
        return self._ask(self._masked_values, observation, None)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        is_state = isinstance(observation, int | np.integer) and self._takes_indices
        if is_state and action_masks is None and 0 <= observation < self._coder.n_states:
            if not deterministic:
                return self._predict_one(observation) + self._first_action, None
            if self._is_table and (self._masks.table is None or self._masks.are_the_models):
                return int(self._greedy_weights()[observation].argmax()) + self._first_action, None
        return super().predict(observation, state, episode_start, deterministic, action_masks)

    # What a rule's class may replace

    _marks_unavailable = True

    def _states_in_use(self) -> int:
        return 2

    def _greedy_weights(self) -> Floats:
        """What deterministic `predict` maximises. In a table, an unavailable action is never a row's best."""
        return self.weights

    def _largest_safe_rate(self) -> float:
        """The step size at which a table's update could reach its target, and no further."""
        return 1.0

    def _make_room(self, steps: int) -> int:
        """Prepare for some steps, and return how many of them may be taken before this is called again."""
        return steps

    def _state_of(self, observation: Any, previous: int, mask: Flags | None = None) -> int:
        """The state of an observation, made ready for the rule to read."""
        state = self._coder.state_of(observation, previous)
        if mask is not None and self._borrows:
            self._borrowed_masks[state] = mask
        elif mask is not None and self._is_table and self._masks.are_the_models:  # a wrapper may depart from them
            self._weights[state, mask & np.isinf(self._weights[state])] = 0.0
        return state

    def _new_learner(self) -> Learner:
        masks = self._borrowed_masks if self._borrows and self._streams[0].is_masked else self._masks.table
        return Learner(
            n_states=self._coder.n_states,
            n_actions=self._n_actions,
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
            rng=self.rng,
        )

    # The two loops

    def _advance(self, steps: int, episodes: int, stepwise: bool) -> None:
        self._now["step"] = self.lifetime_steps
        steps = self._make_room(steps)
        if stepwise or self._sampler is None:
            return super()._advance(steps, episodes, stepwise)
        stream = self._streams[0]
        if not stream.running:
            self._now[0] = self.lifetime_steps, stream.reset(), -1
        progress = np.array([(0, 0, self._limit, stream.length, -1, stream.episode_return)], PROGRESS)
        history = self.history.room()[:episodes]
        try:
            self._rule.run(self._handle, self._sampler, stream.core.np_random, steps, progress, history)
        finally:
            taken, finished, _, stream.length, last_action, stream.episode_return = progress.item()
            _, state, action = self._now.item()
            self.num_timesteps += taken
            self.history.claim(finished)
            stream.running = action >= 0
            if stream.running:
                stream.observation, stream.action, stream.core.lastaction = state, action, last_action
                stream.place(state)

    def _hooks(self) -> tuple[Callable[[Any], Any], Callable[[Any, Any, bool, bool], Any]]:
        is_direct = self._takes_indices and not self._first_action and not self._streams[0].is_masked
        state_of, react, first, state = self._state_of, self._react, self._first_action, self._now.item()[1]

        def begin(observation: Any) -> int:
            nonlocal state
            state = int(observation) if is_direct else state_of(observation, state, self.action_mask)
            self._now[0] = self._now.item()[0], state, (action := self._choose(state))
            return action + first

        def translate(observation: Any, reward: float, terminated: bool, truncated: bool) -> int:
            nonlocal state
            state = state_of(observation, state, None if terminated else self.action_mask)
            return react(state, reward, terminated, truncated) + first

        return begin, react if is_direct else translate

    @cached_property
    def _sampler(self) -> Sampler | None:
        """The environment's table, if a compiled loop may stand in for `step`."""
        if is_plain_table(self.env):
            with suppress(ValueError):  # a table that we cannot read may still be stepped
                self._limit = time_limit(self.env) or UNLIMITED
                return model_of(self.env).cached(array_sampler)
        return None

    def _resume(self) -> None:
        vars(self).pop("_sampler", None)  # a callback may have changed the environment
        super()._resume()

    @cached_property
    def _learner(self) -> Learner:
        return self._new_learner()

    @cached_property
    def _handle(self) -> Handle:
        return handle_of((self._learner, self._memory))

    @cached_property
    def _react(self) -> Callable[[int, float, bool, bool], int]:
        return bound_react(self._rule, self._handle)

    @cached_property
    def _choose(self) -> Callable[[int], int]:
        return bound_choose(self._learner)

    @cached_property
    def _predict_one(self) -> Callable[[int], int]:
        return bound_choose(self._learner._replace(rng=self._predict_rng))

    # The rest of the contract

    def _predict(self, batch: Any, masks: Flags | None, deterministic: bool) -> NDArray:
        if not deterministic:
            return self._draw(self._probabilities(batch, masks))
        return best_allowed(self._coder.read(batch, self._greedy_weights()), masks) + self._first_action

    def _probabilities(self, batch: Any, masks: Flags | None) -> Floats:
        values = np.maximum(self._coder.read(batch, self.weights), np.finfo(float).min)
        as_table = self._learner._replace(
            n_states=len(values),
            features=None,
            weights=values.ravel(),
            choices=np.maximum(self._coder.read(batch, self._choices[:-1]), 0).ravel(),
            masks=np.ones(values.size, bool) if masks is None else masks.ravel(),
        )
        weigh_all(as_table, probabilities := np.empty(values.shape))
        return probabilities

    def _all_values(self) -> Floats:
        if isinstance(self._coder, TileCoder):
            raise AttributeError("with TileCoding there is no list of states: ask for the values of an observation")
        return self.weights if self._is_table else self._coder.read(self._coder.index.all_observations(), self.weights)

    def _masked_values(self, batch: Any, masks: Flags | None) -> Floats:
        values = self._coder.read(batch, self.weights)
        return values if masks is None else np.where(masks, values, -np.inf)

    def _arrays(self) -> dict[str, NDArray]:
        arrays = {"weights": self._weights, "choices": self._choices, "updates": self._updates, "now": self._now}
        if self._borrows:
            arrays |= {"tiles": self._coder.features.columns, "masks": self._borrowed_masks}  # type: ignore[union-attr]
        own = {} if self._memory is None else self._memory._asdict()
        return arrays | {name: value for name, value in own.items() if isinstance(value, np.ndarray)}

    def _knowledge(self) -> dict[str, Any]:
        return self._arrays()

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        for name, array in self._arrays().items():
            restore_array(name, array, knowledge[name])

    def _on_new_settings(self) -> None:
        for name in _COMPILED:
            vars(self).pop(name, None)

    def _on_new_env(self) -> None:
        self._on_new_settings()
        self.weights[np.isneginf(self.weights)] = 0.0
        self._mark_unavailable()

    def _mark_unavailable(self) -> None:
        if self._is_table and self._marks_unavailable and self._masks.table is not None and self._masks.are_the_models:
            self.weights[~self._masks.table] = -np.inf

    @property
    def _borrows(self) -> bool:
        return isinstance(self._coder, TileCoder)

    def _start_from(self, values: Floats) -> None:
        shape = self._coder.n_states, self._n_actions
        if values.shape not in ((), shape[:1], shape):
            raise ValueError(f"initial_values must be a number or have shape {shape[:1]} or {shape}: {values.shape}")
        values = np.broadcast_to(values.T, shape[::-1]).T
        values = values if self._masks.table is None else np.where(self._masks.table, values, 0.0)
        if not np.isfinite(values).all():
            raise ValueError("initial_values must be finite wherever an action is available")
        self._weights[:-1] = self._coder.fit(values)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in (*_COMPILED, "_sampler")}
