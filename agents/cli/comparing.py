"""`gym-mdp compare`."""

import logging
import time
from itertools import count
from pathlib import Path

from agents.cli.printing import note, print_arrows, print_table, say
from agents.cli.reading import read_call, read_env, refuse_to_overwrite, split_list
from agents.experiments.compare import compare as run_comparison
from agents.experiments.results import Comparison
from agents.experiments.statistics import digest, number

_DEFAULT_TIMESTEPS = 10_000
_ONLY_IN_REPORT = "regret IQM", "return IQM", "seconds to target"  # so that the table fits a terminal


def compare(
    envs: list[str] | None,
    agents: list[str],
    timesteps: int | None,
    episodes: int | None,
    seeds: int,
    checkpoints: int,
    gamma: float | None,
    stochastic: bool,
    jobs: int | None,
    cluster: str | None,
    out: Path | None,
) -> bool:
    """Return whether every run finished."""
    folder = out or _new_folder()
    envs = envs or ["GridWorld-v0"]
    refuse_to_overwrite([folder / "runs.csv", folder / "summary.csv"], envs)
    logging.getLogger("distributed.client").disabled = True  # it logs a traceback beside the error that it raises
    comparison = run_comparison(
        {env: read_env(env, gamma) for env in envs},
        [read_call(agent) for agent in split_list(",".join(agents))],
        total_timesteps=_DEFAULT_TIMESTEPS if timesteps is None and episodes is None else timesteps,
        total_episodes=episodes,
        seeds=seeds,
        checkpoints=checkpoints,
        gamma=gamma,
        deterministic=not stochastic,
        n_jobs=jobs,
        cluster=cluster,
        out=folder,
        progress_bar=True,
    )
    _print_summary(comparison)
    comparison.export(folder)
    note(f"Wrote {folder / 'report.html'}, and beside it curves.png, summary.csv and runs.csv")
    if failed := len(comparison.failures):
        note(f"Error: {failed:,} of {len(comparison.trials) * seeds:,} runs failed; the report has their tracebacks")
    return not failed


def _new_folder() -> Path:
    now = time.strftime("%Y-%m-%d-%H%M%S")
    folders = (Path("results", f"{now}-{copy}" if copy else now) for copy in count())
    return next(folder for folder in folders if not folder.exists())


def _print_summary(comparison: Comparison) -> None:
    summary = comparison.summary().to_dict("records")
    for env, mdp in comparison.models.items():
        rows = [row for row in summary if row["env"] == env]
        if mdp is None:
            say(f"{env}: no model, so scores are sampled")
        else:
            optimum, target = number(comparison.optimal_value(env), 6), number(rows[0]["target_regret"], 3)
            say(f"{env}: exact scores; optimal value {optimum} at gamma {mdp.gamma}; target regret {target}")
        print_arrows("Optimal policy", mdp)
        table = {row["agent"]: digest(row) for row in rows}
        headings = [heading for heading in table[rows[0]["agent"]] if heading not in _ONLY_IN_REPORT]
        lines = [[agent, *(" ".join(cells[name]).strip() for name in headings)] for agent, cells in table.items()]
        print("\nMedians over seeds, with 95% intervals:")
        print_table([["agent", *headings], *lines], left=1)
        print()
