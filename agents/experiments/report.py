"""A comparison as one HTML page that needs no other file and runs no script."""

import base64
import io
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from agents.experiments.algorithms import shown
from agents.experiments.curves import PANEL_INCHES, PANELS, strokes
from agents.experiments.statistics import digest, number
from gym_mdp import plots
from gym_mdp.archive import PathLike, replacing

if TYPE_CHECKING:
    from agents.experiments.results import Comparison

_MAX_POLICIES = 24  # drawn for one environment
_MAX_LISTED = 8


def write_report(comparison: "Comparison", path: PathLike) -> None:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = number
    rows, trial = comparison.summary().to_dict("records"), next(iter(comparison.trials.values()))
    runs = [run for labels in comparison.trials for run in comparison.finished(*labels).values()]
    seeds = comparison.seeds
    page = templates.get_template("report.html").render(
        budget=trial.budget,
        scoring=trial.scoring,
        seeds=seeds,
        seed_list=f"0 to {seeds[-1]}" if seeds[1:] and seeds == [*range(len(seeds))] else ", ".join(map(str, seeds)),
        strokes=strokes(comparison.agents),
        sections=[_section(comparison, env, [row for row in rows if row["env"] == env]) for env in comparison.models],
        failures=[failures.to_dict("list") for _, failures in comparison.failures.groupby(["env", "agent", "error"])],
        versions=_merged(run.versions for run in runs),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, "utf-8", errors="backslashreplace")


def _section(comparison: "Comparison", env: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "env": env,
        "model": comparison.models[env],
        "gamma": comparison.trials[env, comparison.agents[0]].task.gamma,
        "optimal_value": comparison.optimal_value(env),
        "target": rows[0]["target_regret"],
        "table": {row["agent"]: digest(row) for row in rows},
        "curves": {panel.__doc__: _picture(partial(panel, comparison=comparison, env=env)) for panel in PANELS},
        "policies": _policies(comparison, env),
        "settings": {agent: _settings(comparison, env, agent) for agent in comparison.agents},
    }


def _policies(comparison: "Comparison", env: str) -> list[tuple[str, str, str]]:
    """The title, remark and picture of the optimal policy, and of each agent's run with the median regret."""
    drawn: list[tuple[str, str, Any]] = []
    for agent in comparison.agents:
        runs = comparison.finished(env, agent).items()
        if ranked := sorted((run.checkpoints["regret"][-1], seed) for seed, run in runs if run.policy is not None):
            regret, seed = ranked[len(ranked) // 2]
            drawn.append((agent, f"seed {seed}, regret {number(regret)}", dict(runs)[seed].policy))
    mdp = comparison.models[env]
    if not (drawn and mdp and mdp.grid):
        return []
    size = 3.2, 0.5 + 2.7 * min(1.0, mdp.grid.shape[0] / mdp.grid.shape[1])
    return [
        (title, remark, _picture(partial(plots.policy, mdp, policy), size))
        for title, remark, policy in [("Optimal", "every best action", None), *drawn[:_MAX_POLICIES]]
    ]


def _settings(comparison: "Comparison", env: str, agent: str) -> dict[str, str]:
    given = {name: shown(value) for name, value in comparison.trials[env, agent].algorithm.settings.items()}
    in_use = _merged(run.settings for run in comparison.finished(env, agent).values())
    return in_use | given


def _merged(records: Iterable[dict[str, str]]) -> dict[str, str]:
    """Each name with its value, or with its several values where runs differ."""
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for record in records:
        for name, value in record.items():
            values[name][value] = None
    return {
        name: " or ".join([*seen][:_MAX_LISTED]) + " or others" * (len(seen) > _MAX_LISTED)
        for name, seen in values.items()
    }


def _picture(draw: Callable[..., Any], size: tuple[float, float] = PANEL_INCHES) -> str:
    """An SVG as a data address."""
    figure, file = Figure(size, layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(file, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
