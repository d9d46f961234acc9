"""What `compare` returns. pandas, SciPy's statistics and Matplotlib load when a table or picture is asked for."""

import math
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import gym_mdp
from agents.experiments.algorithms import shown
from agents.experiments.runs import CHECKPOINT, Failure, Job, Run, Trial
from agents.experiments.statistics import estimates
from agents.history import EPISODE
from agents.schedules import check_amount
from gym_mdp.archive import PathLike
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.validation import check_finite
from gym_mdp.text import write_csv

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

TARGET_SHARE = 0.01  # of the optimal value: the default target regret


class Comparison:
    """The runs of a comparison, as tables, curves and a report. Rows keep the order of the call's arguments."""

    def __init__(
        self,
        trials: Mapping[tuple[str, str], Trial],
        models: dict[str, TabularMDP | None],
        seeds: list[int],
        outcomes: Mapping[Job, Run | Failure],
    ) -> None:
        self.trials, self.models, self.seeds = trials, models, seeds
        self.agents = list(dict.fromkeys(agent for _, agent in trials))
        jobs = [Job(*labels, seed) for labels in trials for seed in seeds]
        self._finished = {job: run for job in jobs if isinstance(run := outcomes[job], Run)}
        self._failed = {job: run for job in jobs if isinstance(run := outcomes[job], Failure)}

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """A row for each checkpoint: env, agent, seed, timesteps, seconds, value, regret, episode_return and exact.

        Where scores are sampled, `capped` is the share of episodes that were cut off. Each setting has a column too.
        """
        frame = self._table([run.checkpoints for run in self._finished.values()], CHECKPOINT)
        frame = frame.astype({"env": str, "agent": str})
        frame.insert(frame.columns.get_loc("capped"), "exact", frame["regret"].notna())
        return self._with_settings(frame if None in self.models.values() else frame.drop(columns="capped"))

    @cached_property
    def episodes(self) -> "pd.DataFrame":
        """A row for each training episode: env, agent, seed, episode (from 1), timesteps, episode_return and length."""
        episodes = [run.episodes for run in self._finished.values()]
        frame = self._table(episodes, EPISODE).rename(columns={"returns": "episode_return", "lengths": "length"})
        frame.insert(3, "episode", np.concatenate([np.arange(0), *(np.arange(1, len(run) + 1) for run in episodes)]))
        return frame

    @cached_property
    def failures(self) -> "pd.DataFrame":
        """A row for each run that raised: env, agent, seed, error and traceback."""
        import pandas as pd

        rows = [(*job, *failure) for job, failure in self._failed.items()]
        return pd.DataFrame(rows, columns=[*Job._fields, *Failure._fields])

    def summary(self, target_regret: float | None = None, confidence: float = 0.95) -> "pd.DataFrame":
        """A row for each agent on each environment, with statistics over the seeds that finished.

        The last regret and return have a median and an interquartile mean (iqm), with bootstrap intervals.
        `share_optimal` counts the seeds that end without regret. `steps_to_target` and `seconds_to_target` are
        medians of the first checkpoint within `target_regret`, by default 1% of the optimal value; never is inf.
        """
        import pandas as pd

        if target_regret is not None:
            check_amount("target_regret", target_regret)
        if not 0 < check_finite("confidence", confidence) < 1:
            raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}")
        rows = [self._summary_row(*labels, target_regret, confidence) for labels in self.trials]
        return self._with_settings(pd.DataFrame(rows))

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Regret against steps and against seconds, and training returns, in a row for each environment.

        Without a `path` to save it at, the figure is pyplot's, so that `plt.show()` shows it.
        """
        from agents.experiments.curves import plot_curves

        return plot_curves(self, path)

    def report(self, path: PathLike) -> Path:
        """Write one self-contained HTML page, and return its path."""
        from agents.experiments.report import write_report

        write_report(self, path)
        return Path(path)

    def export(self, folder: PathLike) -> None:
        """Write `runs.csv`, `summary.csv`, `curves.png` and `report.html`. No label becomes a formula."""
        folder = Path(folder)
        write_csv(self.runs, folder / "runs.csv")
        write_csv(self.summary(), folder / "summary.csv")
        self.plot(folder / "curves.png")
        self.report(folder / "report.html")

    def finished(self, env: str, agent: str) -> dict[int, Run]:
        """The runs that did not fail, by seed."""
        return {seed: run for seed in self.seeds if (run := self._finished.get(Job(env, agent, seed)))}

    def optimal_value(self, env: str) -> float:
        """At the start distribution, or NaN without a model."""
        if (mdp := self.models[env]) is None:
            return math.nan
        any_policy = mdp.table.actions[mdp.table.pair_starts[:-1]]
        return gym_mdp.evaluate(mdp, any_policy).optimal_value

    def __repr__(self) -> str:
        return f"Comparison({len(self._finished):,} runs finished, {len(self._failed):,} failed)"

    def _summary_row(self, env: str, agent: str, target: float | None, confidence: float) -> dict[str, Any]:
        runs = [run.checkpoints for run in self.finished(env, agent).values()]
        last = np.array([run[-1] for run in runs], CHECKPOINT)
        errors = [failure.error for seed in self.seeds if (failure := self._failed.get(Job(env, agent, seed)))]
        exact = self.models[env] is not None
        target = TARGET_SHARE * abs(self.optimal_value(env)) if target is None else target
        scored = runs if exact else []
        reached = [run[run["regret"] <= target] for run in scored]

        def over_seeds(statistic: Any, sample: Any) -> float:
            return float(statistic(sample)) if len(sample) else math.nan

        def first(column: str) -> float:
            return over_seeds(np.median, [rows[column][0] if len(rows) else math.inf for rows in reached])

        return {
            "env": env,
            "agent": agent,
            "runs": len(runs),
            "failed": len(errors),
            **estimates("regret", last["regret"], confidence),
            **estimates("return", last["episode_return"], confidence),
            "share_optimal": over_seeds(np.mean, [run["regret"][-1] == 0 for run in scored]),
            "target_regret": target,
            "steps_to_target": first("timesteps"),
            "seconds_to_target": first("seconds"),
            "seconds": over_seeds(np.median, last["seconds"]),
            "exact": exact,
            "capped": over_seeds(np.mean, last["capped"]),
            "error": errors[0] if errors else "",
        }

    def _table(self, records: list[NDArray], dtype: np.dtype) -> "pd.DataFrame":
        """Each finished run's records, after its labels. These are categorical, since the rows may be many millions."""
        import pandas as pd

        counts = np.array([len(rows) for rows in records], int)
        envs, agents, seeds = ([job[field] for job in self._finished] for field in range(3))
        columns = {
            "env": pd.Categorical(envs, list(dict.fromkeys(envs))).repeat(counts),
            "agent": pd.Categorical(agents, list(dict.fromkeys(agents))).repeat(counts),
            "seed": np.array(seeds, int).repeat(counts),
        }
        for name in dtype.names or ():
            columns[name] = np.concatenate([np.empty(0, dtype[name]), *(rows[name] for rows in records)])
        return pd.DataFrame(columns, copy=False)

    def _with_settings(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """A column for each setting. Numbers stay numbers, and an agent that was not given the setting has NaN."""
        cells: dict[str, dict[str, Any]] = {}
        for (_, agent), trial in self.trials.items():
            for name, value in trial.algorithm.settings.items():
                column = f"setting_{name}" if name in frame else name
                cells.setdefault(column, {})[agent] = value if isinstance(value, Real) else shown(value)
        return frame.assign(**{name: frame["agent"].map(by_agent) for name, by_agent in cells.items()})
