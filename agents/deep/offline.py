"""Learning from a log of transitions: fitted Q-iteration (Riedmiller, 2005) and behaviour cloning."""

from inspect import signature
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Dict, Discrete, Tuple
from numpy.typing import NDArray

from agents.deep.distributions import Gaussian
from agents.deep.dqn import ReplayAgent
from agents.deep.policies import PolicyAgent
from agents.deep.rollouts import RolloutAgent
from agents.environments import EnvLike, for_env
from agents.exploration import EpsilonGreedy
from agents.schedules import Exponential
from agents.settings import setting
from agents.spaces import as_batch
from gym_mdp.model.table import Flags
from gym_mdp.model.validation import as_numbers, check_count


class OfflineAgent(RolloutAgent):
    """Each step of `learn` is one gradient step on a random batch from the log.

    An agent that was given no log writes its own, with one step of the environment before each gradient step.
    """

    batch_size: int = setting(check_count)
    _default_steps: ClassVar[int]  # of a bare `learn()`
    _is_given = False  # whether the log is

    def _study(self) -> None:
        """One gradient step."""
        raise NotImplementedError

    def _after_round(self, n_ended: int) -> None:
        self._study()

    def _run(self, steps: int, episodes: int, stepwise: bool) -> None:
        if self._is_given:
            for _ in range(steps):
                self.num_timesteps += 1
                self._study()
        else:
            super()._run(steps, episodes, stepwise)

    def _budget(self, total_timesteps: int | None, total_episodes: int | None) -> dict[str, int]:
        steps = self._default_steps if total_timesteps is None and total_episodes is None else total_timesteps
        if not self._is_given:
            return super()._budget(steps, total_episodes)
        if total_episodes is not None:
            raise ValueError("a log is learned in gradient steps, not episodes: call learn() or learn(total_timesteps)")
        return {"steps": check_count("total_timesteps", steps, minimum=0)}

    def _take_log(self, log: Any, fields: tuple[str, ...]) -> None:
        from gym_mdp.model.files.logs import read_log

        columns = read_log(log, fields)
        records = np.zeros(len(columns["state"]), self._memory.records.dtype)
        for field, prefix in ("state", ""), ("next_state", "next_"):
            if field in columns:
                batch = _batch_of(self.observation_space, field, columns[field])
                masks = self._masks.of_batch(batch, None)
                records[f"{prefix}inputs"] = self._encoder.batch(batch)
                records[f"{prefix}masks"] = True if masks is None else masks
        records["actions"] = self._kept(_batch_of(self.action_space, "action", columns["action"]), records["masks"])
        if "reward" in columns:
            records["rewards"], records["continues"] = columns["reward"], ~columns["terminated"]
            records["next_masks"][columns["terminated"]] = True
        self._memory.fill(records)
        self._is_given = True

    def _kept(self, actions: NDArray, masks: Flags | None) -> NDArray:
        """Actions as the memory keeps them."""
        space = self.action_space
        if (unknown := ~np.isin(actions, space.start + np.arange(space.n))).any():
            raise ValueError(f"the action {actions[unknown][0]:g} is outside {space}")
        indices = actions.astype(np.int64) - space.start
        if masks is not None and not (allowed := masks[np.arange(len(masks)), indices]).all():
            where = f" in row {allowed.argmin()} of the log" if len(actions) > 1 else ""
            raise ValueError(f"the action {actions[allowed.argmin()]}{where} is not available")
        return indices

    @property
    def _is_masked(self) -> bool:
        return self._masks.table is not None or super()._is_masked

    def _knowledge(self) -> dict[str, Any]:
        return super()._knowledge() | {"is_given": self._is_given}

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        if self._is_given:  # `load` was passed a new log
            knowledge = knowledge | {"memory": (self._memory.records,), "is_given": True}
        super()._restore_knowledge(knowledge)
        self._is_given = knowledge["is_given"]


def _batch_of(space: Any, field: str, column: NDArray) -> Any:
    """A log's column as a batch of a space."""
    try:
        rows = column.tolist() if column.dtype == object else column
        if not isinstance(space, Dict | Tuple):
            return as_numbers(field, rows).reshape(len(column), *space.shape)
        return as_batch(space, list(rows))[0]
    except ValueError:
        hint = ", an index and not a label" if isinstance(space, Discrete) else ""
        if not hint and isinstance(column[0], str):
            hint = ", but is text: a CSV file holds no arrays, so pass the DataFrame itself"
        raise ValueError(f"each {field} in the log must belong to {space}{hint}; the first is {column[0]!r}") from None


class FittedQIteration(OfflineAgent, ReplayAgent):
    """Each iteration regresses Q on r + γ max Q_old(s',·), by `target_update_interval` gradient steps.

    `transitions` is a DataFrame or CSV file, such as `simulate` gives. Without it, the agent explores and logs its own.
    On `Discrete` observations, an action that the log never tries in a state that it visits counts as unavailable.
    """

    _default_steps = 10_000
    _table_rate, _network_rate = Exponential(0.1, 0.002, _default_steps), Exponential(3e-3, 1e-4, _default_steps)

    def __init__(
        self,
        env: EnvLike,
        transitions: Any = None,
        *,
        double: bool = False,
        batch_size: int = 128,
        target_update_interval: int = 20,
        **common: Any,
    ) -> None:
        if transitions is not None and common.get("exploration") is None:
            common["exploration"] = EpsilonGreedy(0.0)
        super().__init__(env, double=double, batch_size=batch_size, interval=target_update_interval, **common)
        self._tried: Flags | None = None
        if transitions is not None:
            self._take_log(transitions, ("state", "action", "reward", "next_state"))
            self._keep_to_the_log()
        self._arguments.pop("transitions", None)

    def _study(self) -> None:
        self._fit(self._memory.sample(self.batch_size, self.rng))
        if self.lifetime_steps % self.target_update_interval == 0:
            self._refresh_target()

    def _keep_to_the_log(self) -> None:
        """Nothing would correct the value of an untried action, so neither targets nor `predict` may pick one."""
        if self._is_given and self._encoder.is_index:
            records = self._memory.records
            self._tried = np.zeros((self._encoder.n_rows, self._n_actions), bool)
            self._tried[records["inputs"], records["actions"]] = True
            records["next_masks"] = _narrowed(records["next_masks"], self._tried[records["next_inputs"]])

    @property
    def _is_masked(self) -> bool:
        return self._tried is not None or super()._is_masked

    def _ask(self, answer: Any, observation: Any, action_masks: Any) -> Any:
        def within_log(batch: Any, masks: Flags | None) -> NDArray:
            if self._tried is None:
                return answer(batch, masks)
            tried = self._tried[self._encoder.batch(batch)]
            return answer(batch, _narrowed(np.ones_like(tried) if masks is None else masks, tried))

        return super()._ask(within_log, observation, action_masks)

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        super()._restore_knowledge(knowledge)
        self._keep_to_the_log()


def _narrowed(masks: Flags, tried: Flags) -> Flags:
    """The available actions that were tried, or all of them where none was."""
    both = masks & tried
    return np.where(both.any(axis=1, keepdims=True), both, masks)


class BehaviorCloning(OfflineAgent, PolicyAgent):
    """Maximises the mean of log π(a|s) over demonstrations. Pass it as `initial_policy` to a policy-gradient agent.

    `demonstrations` is a DataFrame or CSV file with the columns `state` and `action`, or an expert, which then drives
    the environment: anything with `predict`, asked for its deterministic action, or a function of the observation.
    """

    _parts = ("pi",)
    _default_steps = 3_000
    _table_rate, _network_rate = 0.02, Exponential(3e-3, 3e-4, _default_steps)

    def __init__(self, env: EnvLike, demonstrations: Any = None, *, batch_size: int = 128, **common: Any) -> None:
        super().__init__(env, **common)
        self.batch_size = batch_size
        if isinstance(demonstrations, np.ndarray | tuple):
            raise ValueError(
                "demonstrations is a log or an expert, and a log is a DataFrame or a CSV file: write "
                "pd.DataFrame({'state': list(states), 'action': list(actions)}), or lambda state: policy[state]"
            )
        is_expert = callable(getattr(demonstrations, "predict", demonstrations))
        self._expert: Any = for_env(demonstrations, self.env) if is_expert else None
        if demonstrations is not None and not is_expert:
            self._take_log(demonstrations, ("state", "action"))
        self._arguments.pop("demonstrations", None)

    def _study(self) -> None:
        size = self.batch_size
        self._improve(self._memory.sample(size, self.rng), np.full(size, 1 / size))

    def _behave(self, inputs: NDArray, masks: Flags | None, rng: Any = None) -> tuple[Any, Any]:
        action = _advice(self._expert, self._streams[0].observation, None if masks is None else masks[0])
        actions = np.reshape(action, (1, *self.action_space.shape))
        if masks is not None and self._masks.are_the_models:  # clone what the environment makes of the action
            available = np.flatnonzero(masks[0])
            actions = available[[abs(available - self._kept(actions, None)).argmin()]]
        return self._kept(actions, masks), actions.tolist() if self._is_discrete else actions

    def _kept(self, actions: NDArray, masks: Flags | None) -> NDArray:
        if isinstance(self._policy, Gaussian):
            if not np.isfinite(actions).all():
                raise ValueError(f"a demonstrated action must be finite, not {actions[~np.isfinite(actions)][0]}")
            return (actions.reshape(len(actions), -1) - self._policy.middle) / self._policy.unit
        return super()._kept(actions, masks)

    def _budget(self, total_timesteps: int | None, total_episodes: int | None) -> dict[str, int]:
        if self._expert is None and not self._is_given:
            raise ValueError("there is nothing to clone: pass demonstrations=, a log or an expert, to load too")
        return super()._budget(total_timesteps, total_episodes)

    def _restore_knowledge(self, knowledge: dict[str, Any]) -> None:
        super()._restore_knowledge(knowledge)
        self._is_given &= self._expert is None


def _advice(expert: Any, observation: Any, mask: Flags | None) -> Any:
    """The action of an agent, which is told the mask if it takes one, or of a function."""
    if not hasattr(expert, "predict"):
        return expert(observation)
    options = (
        {"action_masks": mask} if mask is not None and "action_masks" in signature(expert.predict).parameters else {}
    )
    return expert.predict(observation, deterministic=True, **options)[0]
