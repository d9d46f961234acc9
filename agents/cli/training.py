"""`gym-mdp train` and `gym-mdp evaluate`."""

import sys
from functools import partial
from pathlib import Path

from agents.base import Agent
from agents.cli.printing import note, print_arrows, print_table, say
from agents.cli.reading import check_outputs, needs_gamma, read_call, read_env, read_settings, type_errors_as_bad_input
from agents.experiments.scoring import Scoring
from agents.experiments.tasks import Task, task_of
from agents.names import agent_class
from gym_mdp import evaluate as evaluate_exactly

_DEFAULT_TIMESTEPS = 100_000


def train(
    agent: str,
    env: str,
    timesteps: int | None,
    episodes: int | None,
    settings: list[str],
    seed: int,
    gamma: float | None,
    rewards: Path | None,
    out: Path | None,
) -> None:
    name, keywords = read_call(agent)
    if name.lower().startswith("sb3:"):
        raise ValueError(f"train takes our agents only; for a baseline, run: gym-mdp compare --agents {name}")
    kind, keywords = agent_class(name), keywords | read_settings(settings)
    if gamma is None and needs_gamma(env):
        gamma = keywords.get("gamma")
    task = task_of(env, read_env(env, gamma, rewards), gamma)
    with type_errors_as_bad_input():
        learner = partial(kind, task.make(), gamma=task.gamma, seed=seed)(**keywords)
    check_outputs([out], [env, rewards, *(value for value in keywords.values() if isinstance(value, str))])
    timesteps = _DEFAULT_TIMESTEPS if timesteps is None and episodes is None else timesteps
    learner.learn(timesteps, total_episodes=episodes, progress_bar=sys.stderr.isatty())
    if out:
        learner.save(path := out if out.suffix else out.with_suffix(".zip"))
        note(f"Wrote {path}")
    _print_score(learner, task, Scoring())


def evaluate(file: Path, env: str, gamma: float | None, rewards: Path | None, stochastic: bool) -> None:
    if gamma is None and needs_gamma(env):
        gamma = Agent.load(file).gamma
    task = task_of(env, read_env(env, gamma, rewards), gamma)
    _print_score(Agent.load(file, task.make()), task, Scoring(deterministic=not stochastic))


def _print_score(agent: Agent, task: Task, scoring: Scoring) -> None:
    with task.make() as env, scoring.scorer(task, env, seed=0) as scorer:
        score, mdp = scorer(agent), task.model(env)
    how = "exact" if mdp else f"sampled from {scoring.n_eval_episodes} episodes"
    say(f"{type(agent).__name__} after {agent.lifetime_steps:,} steps on {task.label}, gamma {task.gamma} ({how})")
    figures = {"value": score.value, "episode return": score.episode_return}
    if mdp:
        evaluation = evaluate_exactly(mdp, agent, deterministic=scoring.is_greedy(agent))
        figures |= {"optimal value": evaluation.optimal_value, "regret": score.regret}
    print_table([(name, f"{figure:z.6f}") for name, figure in figures.items()], left=1)
    if score.capped:
        say(f"{score.capped:.0%} of the episodes were cut off after {scoring.max_eval_steps:,} steps")
    if mdp:
        print_arrows("Policy", mdp, evaluation)
