"""Scores an agent at a checkpoint: exactly from a model, or else by playing episodes of its own."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray

from agents.environments import is_sb3
from agents.experiments.algorithms import takes_keyword
from agents.experiments.isolation import borrowed_generators
from agents.experiments.tasks import Task
from agents.stream import Stream
from gym_mdp.envs.inspection import time_limit
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.planning.evaluation import Evaluation
from gym_mdp.planning.policies import read_stationary_policy
from gym_mdp.planning.problem import actions_of, by_action

_MAX_DRAWN_STATES = 2_500


class Score(NamedTuple):
    value: float
    regret: float
    episode_return: float
    capped: float = 0.0  # the share of sampled episodes that had to be cut off


class Scoring(NamedTuple):
    deterministic: bool = True
    n_eval_episodes: int = 10  # where there is no model
    max_eval_steps: int = 1_000  # of an episode, where there is no time limit either

    def is_greedy(self, agent: Any) -> bool:
        """An agent that evaluates a given policy is scored by that policy, not by its likeliest actions."""
        return self.deterministic and not getattr(agent, "has_given_policy", False)

    @contextmanager
    def scorer(self, task: Task, env: gym.Env, seed: int) -> Iterator["ExactScorer | SampledScorer"]:
        """A function from an agent that trains in `env` to its score. It leaves both as they were."""
        with ExitStack() as cleanup:
            if mdp := task.model(env):
                yield ExactScorer(mdp, self)
            else:
                envs = [cleanup.enter_context(task.make()) for _ in range(self.n_eval_episodes)]
                yield SampledScorer(envs, seed, task.gamma, self)


class ExactScorer:
    def __init__(self, mdp: TabularMDP, scoring: Scoring) -> None:
        self.mdp, self.scoring = mdp, scoring
        self._rule: Any = None

    def __call__(self, agent: Any) -> Score:
        is_ours = type(agent).__module__.startswith("agents.")  # others may draw from a global generator
        with nullcontext() if is_ours else borrowed_generators(0):
            rule = read_stationary_policy(self.mdp, agent, self.scoring.is_greedy(agent))
        if not np.array_equal(rule, self._rule):  # a greedy policy soon stops changing
            evaluation = Evaluation(self.mdp, rule)
            self._rule, self._score = rule, Score(evaluation.value, evaluation.regret, evaluation.episode_return)
        return self._score

    def policy_to_draw(self) -> NDArray | None:
        """The policy last scored, as actions or probabilities, if the model is a grid that fits in a picture."""
        if self.mdp.grid is None or self.mdp.n_states > _MAX_DRAWN_STATES:
            return None
        is_greedy = self._rule.dtype == np.uint32
        return actions_of(self.mdp, self._rule) if is_greedy else by_action(self.mdp, self._rule, 0.0)


class SampledScorer:
    """Plays its episodes side by side, so that one `predict` serves them all.

    Every checkpoint and every agent meets the same episode seeds, which differ from those of training.
    """

    def __init__(self, envs: list[gym.Env], seed: int, gamma: float, scoring: Scoring) -> None:
        self.streams = [Stream(env, None) for env in envs]
        self.seeds = np.random.SeedSequence(seed, spawn_key=(3,)).generate_state(len(envs)).tolist()
        self.gamma, self.scoring = gamma, scoring
        self.max_steps = time_limit(envs[0]) or scoring.max_eval_steps

    def __call__(self, agent: Any) -> Score:
        values, returns = np.zeros((2, len(self.streams)))
        with borrowed_generators(self.seeds[0]):
            predict = self._predictor(agent)
            for stream, seed in zip(self.streams, self.seeds, strict=True):
                stream.seed = seed
                stream.reset()
            playing = dict(enumerate(self.streams))
            for step in range(self.max_steps):
                for (index, stream), action in zip(list(playing.items()), predict([*playing.values()]), strict=True):
                    stream.observation, reward, terminated, truncated, _ = stream.env.step(action)
                    values[index] += self.gamma**step * float(reward)
                    returns[index] += float(reward)
                    if terminated or truncated:
                        del playing[index]
                if not playing:
                    break
        return Score(values.mean(), math.nan, returns.mean(), len(playing) / len(self.streams))

    def _predictor(self, agent: Any) -> Callable[[list[Stream]], Any]:
        space: Any = self.streams[0].env.observation_space
        if getattr(agent, "observation_space", space) != space and not is_sb3(agent, "base_class", "BaseAlgorithm"):
            raise ValueError("the agent observes another space than its environment: put wrappers in `envs`")
        masked = self.streams[0].is_masked and takes_keyword(agent.predict, "action_masks")
        normalizer = None
        if is_sb3(agent, "base_class", "BaseAlgorithm"):
            normalizer = agent.get_vec_normalize_env()
            agent = copy.copy(agent)  # DQN explores by sampling its action space, in `predict` as in training
            agent.action_space = copy.deepcopy(agent.action_space)
            agent.action_space.seed(self.seeds[0])

        def predict(streams: list[Stream]) -> Any:
            batch: Any = create_empty_array(space, len(streams))
            batch = concatenate(space, [stream.observation for stream in streams], batch)
            masks = {"action_masks": np.array([stream.mask() for stream in streams])} if masked else {}
            batch = normalizer.normalize_obs(batch) if normalizer else batch
            return agent.predict(batch, deterministic=self.scoring.is_greedy(agent), **masks)[0]

        return predict
