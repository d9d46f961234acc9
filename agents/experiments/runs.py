"""One run: an agent learns with one seed, in one call of `learn`, and is scored at each checkpoint."""

import platform
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.base import Agent
from agents.environments import is_sb3, training_env
from agents.experiments.algorithms import Algorithm, settings_in_use, takes_keyword
from agents.experiments.budget import AtMarks, Budget
from agents.experiments.isolation import Stopwatch, borrowed_generators, load_torch_compiler, one_torch_thread
from agents.experiments.scoring import ExactScorer, Score, Scoring
from agents.experiments.tasks import Task
from agents.history import History

CHECKPOINT = np.dtype([("timesteps", np.int64), ("seconds", float), *((name, float) for name in Score._fields)])

_PACKAGES = "gym-mdp", "gymnasium", "numpy", "scipy", "numba", "torch", "stable-baselines3"


class Job(NamedTuple):
    env: str
    agent: str
    seed: int


class Run(NamedTuple):
    checkpoints: NDArray  # of CHECKPOINT
    episodes: NDArray  # of `History.episodes`
    policy: NDArray | None  # the last one, on a small grid
    settings: dict[str, str]
    versions: dict[str, str]


class Failure(NamedTuple):
    error: str
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


@dataclass(frozen=True)
class Trial:
    """An algorithm on a task. It is all that a worker needs, apart from a seed."""

    task: Task
    algorithm: Algorithm
    budget: Budget
    scoring: Scoring

    def run(self, seed: int) -> Run | Failure:
        try:
            self.algorithm.load()  # torch, if it is needed, so that its generator and threads can be set
            with borrowed_generators(seed), one_torch_thread(), ExitStack() as cleanup:
                return self._run(seed, cleanup)
        except (Exception, SystemExit) as error:
            return Failure.of(error)

    def _run(self, seed: int, cleanup: ExitStack) -> Run:
        env = cleanup.enter_context(self.task.make())
        score = cleanup.enter_context(self.scoring.scorer(self.task, env, seed))
        agent = self.algorithm.make(training_env(env), seed, self.task.gamma)
        cleanup.enter_context(one_torch_thread())  # in case a factory has only now imported it
        settings = settings_in_use(agent)
        if settings.get("compile") == "True":
            load_torch_compiler()
        checkpoints, history = _train(agent, self.budget, score)
        policy = score.policy_to_draw() if isinstance(score, ExactScorer) else None
        return Run(checkpoints, history.episodes, policy, settings, _versions())


def _train(agent: Any, budget: Budget, score: Callable[[Any], Score]) -> tuple[NDArray, History]:
    stopwatch, marks, rows = Stopwatch(), deque(budget.marks[:-1]), []

    def reached(count: int) -> None:
        while marks and count >= marks[0]:
            marks.popleft()
            with stopwatch.paused():
                rows.append((agent.num_timesteps, stopwatch.seconds, *score(agent)))

    if is_baseline := is_sb3(agent, "base_class", "BaseAlgorithm"):
        from agents.experiments.baselines import train_baseline
    with stopwatch.running():
        if is_baseline:
            history = train_baseline(agent, budget, reached)
        elif isinstance(agent, Agent) and takes_keyword(agent.learn, "callback"):
            earlier_episodes, earlier_steps = len(agent.history), agent.lifetime_steps  # a factory may load an agent
            agent.learn(**budget.argument, callback=AtMarks(agent, budget, reached))
            history = History(agent.history.episodes[earlier_episodes:])
            history.episodes["timesteps"] -= earlier_steps
        else:  # nothing tells how to look inside its `learn`, so it has the last checkpoint alone
            agent.learn(**budget.argument)
            history = History()
    by_steps, last = budget.unit == "steps", (stopwatch.seconds, *score(agent))
    steps = getattr(agent, "num_timesteps", budget.total * by_steps)
    if isinstance(agent, Agent) and not steps:  # a planner is as good at every budget
        rows = [(mark * by_steps, *last) for mark in budget.marks]
    else:
        rows.append((steps, *last))
    return np.array(rows, CHECKPOINT), history


@cache
def _versions() -> dict[str, str]:
    machine = {"platform": f"{platform.system()} {platform.machine()}", "Python": platform.python_version()}
    return machine | {package: version(package) for package in _PACKAGES}
