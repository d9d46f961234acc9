"""`compare`: checks the request, finds the runs that are missing, and hands them to workers."""

import logging
import time
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import numpy as np

from agents.experiments.algorithms import algorithms_of
from agents.experiments.budget import Budget
from agents.experiments.fingerprints import fingerprint
from agents.experiments.isolation import borrowed_generators
from agents.experiments.results import Comparison
from agents.experiments.runs import Failure, Job, Run, Trial
from agents.experiments.scoring import Scoring
from agents.experiments.store import Store
from agents.experiments.tasks import Task, tasks_of
from agents.experiments.workers import Outcomes, run_jobs
from agents.stream import Stream
from gym_mdp.archive import PathLike
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.validation import check_count, check_fraction
from gym_mdp.text import for_terminal

MAX_RUNS = 10_000_000
MAX_SEED = 2**32 - 1  # that SB3 takes

_SECONDS_BETWEEN_LINES = 1.0
_log = logging.getLogger("agents.compare")


def compare(
    envs: Any,
    algorithms: Any,
    *,
    total_timesteps: int | None = None,
    total_episodes: int | None = None,
    seeds: int | Iterable[int] = 5,
    checkpoints: int = 20,
    gamma: float | None = None,
    deterministic: bool = True,
    n_jobs: int | None = None,
    cluster: Any = None,
    out: PathLike | None = None,
    n_eval_episodes: int = 10,
    max_eval_steps: int = 1_000,
    progress_bar: bool = False,
) -> Comparison:
    """Train every algorithm on every environment with every seed, on one budget, and score it as it learns.

    - `envs`: ids, models, models' files, environments, or functions that make one.
    - `algorithms`: names such as `"QLearning"` and `"sb3:DQN"`, classes, `(class_or_name, settings)`, or
      `factory(env, seed)`. Both take one item, a list, or a mapping from labels.
    - `gamma` scores every agent, and all but factories' agents train with it. By default it is the environment's.
    - `n_jobs` counts local processes: all cores by default, and 1 for this process. `cluster` is a Dask client or
      address, to use in their place.
    - `out` is a folder that keeps each finished run, so that a later call does only what is missing.
    - Without a model, a score is the mean of `n_eval_episodes` episodes. Where these have no time limit, they are
      cut off after `max_eval_steps` steps.

    A run that raises is listed in the result's `failures`, and the others go on.
    """
    budget = Budget.of(total_timesteps, total_episodes, checkpoints)
    scoring = Scoring(
        bool(deterministic),
        check_count("n_eval_episodes", n_eval_episodes),
        check_count("max_eval_steps", max_eval_steps),
    )
    if n_jobs is not None and not (isinstance(n_jobs, int | np.integer) and n_jobs):
        raise ValueError(f"n_jobs must be a number of processes, or -1 or None for all cores, not {n_jobs!r}")
    agents = algorithms_of(algorithms)
    with borrowed_generators(0):  # users' functions may draw from them
        tasks = tasks_of(envs, None if gamma is None else check_fraction("gamma", gamma))
        models = {task.label: _checked_model(task, budget) for task in tasks}
        trials = {(task.label, agent.label): Trial(task, agent, budget, scoring) for task in tasks for agent in agents}
        seeds = _seeds(seeds, len(trials))
        store = None if out is None else Store(out, trials, models)

    # Seed by seed, so that all agents meet the same load on the machine, and an interrupted folder is balanced.
    jobs = [Job(*labels, seed) for seed in seeds for labels in trials]
    outcomes: dict[Job, Run | Failure] = dict(store.read()) if store else {}
    missing = [job for job in jobs if job not in outcomes]
    with closing(run_jobs(missing, trials, n_jobs, cluster)) as finished:
        if progress_bar:
            finished = _with_progress(finished, len(jobs) - len(missing), len(jobs), out)
        errors = set()
        for job, outcome in finished:
            outcomes[job] = outcome
            if store and isinstance(outcome, Run):
                store.write(job, outcome)
            elif isinstance(outcome, Failure) and job[:2] not in errors:
                errors.add(job[:2])
                _log.warning(for_terminal(f"{job.agent} failed on {job.env} with seed {job.seed}: {outcome.error}"))
    return Comparison(trials, models, seeds, outcomes)


def _checked_model(task: Task, budget: Budget) -> TabularMDP | None:
    """Refuse now what would otherwise spoil every run."""
    with task.make() as env, task.make() as again:
        if budget.unit == "episodes" and Stream(env, None).never_ends():
            raise ValueError(f"no episode of {task.label} ever ends: give it a time limit, or use total_timesteps")
        mdp, other = task.model(env), task.model(again)
    if mdp is not other and fingerprint(mdp) != fingerprint(other):
        raise ValueError(f"the function for {task.label!r} makes another model at each call: give each its own label")
    if mdp is not None and mdp.gamma == 1:  # only then can the optimum be missing
        from gym_mdp.planning.solver import solve

        try:
            solve(mdp)
        except ValueError as error:
            raise ValueError(f"{task.label} has no optimum to compare with, so use a gamma below 1: {error}") from None
    return mdp


def _seeds(seeds: Any, n_trials: int) -> list[int]:
    seeds = seeds if isinstance(seeds, Iterable) else range(check_count("seeds", seeds))
    seeds = seeds if isinstance(seeds, range) else list(seeds)
    if not 1 <= len(seeds) * n_trials <= MAX_RUNS:
        raise ValueError(f"a comparison has from 1 to {MAX_RUNS:,} runs, not {len(seeds) * n_trials:,}")
    seeds = [check_count("each seed", seed, minimum=0) for seed in seeds]
    if len(set(seeds)) < len(seeds) or max(seeds) > MAX_SEED:
        raise ValueError(f"seeds must be distinct and at most {MAX_SEED}, not {seeds!r:.80}")
    return seeds


def _with_progress(outcomes: Outcomes, done: int, total: int, out: PathLike | None) -> Outcomes:
    """On standard error: a bar on a terminal, and in a log file a line now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(for_terminal(f"{total - done:,} runs to do" + (f", {done:,} already in {out}" if out else "")))
    columns = "Runs", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task, next_line = bar.add_task("", total=total, completed=done), 0.0
        for count, (job, outcome) in enumerate(outcomes, done + 1):
            yield job, outcome
            bar.update(task, completed=count)
            if not console.is_terminal and (count == total or time.monotonic() >= next_line):
                console.print(for_terminal(f"{count}/{total} {job.agent} on {job.env}, seed {job.seed}"))
                next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
