"""Learning curves. A line is the median over seeds, and its band holds the middle half of them."""

import math
from collections.abc import Callable, Iterator
from itertools import cycle, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullFormatter

from agents.experiments.runs import Run
from gym_mdp.archive import PathLike, replacing
from gym_mdp.model.table import Floats
from gym_mdp.plots.style import PALETTE, YELLOW
from gym_mdp.text import for_plot

if TYPE_CHECKING:
    from agents.experiments.results import Comparison

PANEL_INCHES = 4.0, 3.0
_MAX_POINTS = 30  # of a curve of episodes, each the mean of a stretch. In short stretches a rare reward has median 0
_PLAIN = FuncFormatter(lambda number, _: f"{number:g}")


class Stroke(NamedTuple):
    linestyle: str
    color: str


def strokes(agents: list[str]) -> dict[str, Stroke]:
    colours = [colour for colour in PALETTE if colour != YELLOW]  # too pale for a line
    kinds = cycle(product(("solid", "dashed", "dotted", "dashdot"), colours))
    return {agent: Stroke(*kind) for agent, kind in zip(agents, kinds, strict=False)}


def plot_curves(comparison: "Comparison", path: PathLike | None) -> Figure:
    legend_columns = max(1, min(len(comparison.agents), 120 // (8 + max(map(len, comparison.agents)))))
    height = PANEL_INCHES[1] * len(comparison.models) + 0.25 * math.ceil(len(comparison.agents) / legend_columns)
    figure = _new_figure(path)(figsize=(PANEL_INCHES[0] * len(PANELS), height), layout="constrained")
    for env, row in zip(comparison.models, figure.subplots(len(comparison.models), 3, squeeze=False), strict=True):
        for panel, ax in zip(PANELS, row, strict=True):
            panel(ax, comparison, env)
        row[0].set_title(for_plot(env), loc="left")
    lines = [Line2D([], [], **stroke._asdict()) for stroke in strokes(comparison.agents).values()]
    labels = map(for_plot, comparison.agents)
    figure.legend(lines, list(labels), loc="outside lower center", ncols=legend_columns, frameon=False)
    if path is not None:
        save_figure(figure, path)
    return figure


def save_figure(figure: Any, path: PathLike) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=Path(path).suffix[1:] or "png", dpi=130)


def _new_figure(path: PathLike | None) -> Callable[..., Figure]:
    if path is not None:
        return Figure
    import matplotlib.pyplot as plt

    return plt.figure


def by_steps(ax: Axes, comparison: "Comparison", env: str) -> None:
    """Score against steps"""
    _scores(ax, comparison, env, "timesteps")
    ax.set_xlim(left=-0.03 * ax.get_xlim()[1])
    ax.xaxis.set(label_text="steps", major_formatter=EngFormatter(sep=""), major_locator=_whole_ticks())


def by_seconds(ax: Axes, comparison: "Comparison", env: str) -> None:
    """Score against seconds of training"""
    _scores(ax, comparison, env, "seconds")
    if ax.lines and ax.dataLim.xmax > 30 * ax.dataLim.xmin > 0:
        ax.set_xscale("log")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.xaxis.set(label_text="seconds", major_formatter=_PLAIN, minor_formatter=NullFormatter())


def by_episodes(ax: Axes, comparison: "Comparison", env: str) -> None:
    """Return of each training episode"""
    for stroke, runs in _runs_by_agent(comparison, env):
        if returns := [run.episodes["returns"] for run in runs if len(run.episodes)]:
            count = min(map(len, returns))
            edges = np.linspace(0, count, min(count, _MAX_POINTS) + 1).astype(int)
            means = [np.add.reduceat(series[:count], edges[:-1]) / np.diff(edges) for series in returns]
            _band(ax, stroke, (edges[:-1] + 1 + edges[1:]) / 2, np.array(means))
    ax.xaxis.set(label_text="episode", major_formatter=EngFormatter(sep=""), major_locator=_whole_ticks())
    _finish(ax, "training return", "no episode was finished")


PANELS = by_steps, by_seconds, by_episodes


def _scores(ax: Axes, comparison: "Comparison", env: str, against: str) -> None:
    exact = comparison.models[env] is not None
    for stroke, runs in _runs_by_agent(comparison, env):
        count = max(len(run.checkpoints) for run in runs)  # one that stopped early keeps its last score
        rows = np.array([run.checkpoints.take(np.arange(count), mode="clip") for run in runs])
        _band(ax, stroke, np.median(rows[against], axis=0), rows["regret" if exact else "episode_return"])
    _finish(ax, "regret" if exact else "return (sampled)", "no run finished")
    if exact:
        top = ax.get_ylim()[1] if ax.dataLim.ymax > 0 else 1.0
        ax.set_ylim(-0.04 * top, top)


def _runs_by_agent(comparison: "Comparison", env: str) -> Iterator[tuple[Stroke, list[Run]]]:
    for agent, stroke in strokes(comparison.agents).items():
        if runs := comparison.finished(env, agent):
            yield stroke, list(runs.values())


def _band(ax: Axes, stroke: Stroke, x: Floats, by_seed: Floats) -> None:
    middle = np.median(by_seed, axis=0)
    ordered, quarter = np.sort(by_seed, axis=0), len(by_seed) // 4
    ax.fill_between(x, ordered[quarter], ordered[-1 - quarter], color=stroke.color, linewidth=0)
    ax.plot(x, middle, marker="o", markersize=5, markevery=[-1], **stroke._asdict())
    if len(beyond := x[middle == np.inf]):  # marked along the top, in a row for each agent
        row = np.full(len(beyond), 1 - 0.03 * sum(line.get_marker() == "^" for line in ax.lines))
        ax.plot(beyond, row, "^", color=stroke.color, transform=ax.get_xaxis_transform(), clip_on=False)
        ax.set_title("▲ infinite", loc="right", size="small")
        ax.set_ymargin(0.25)


def _finish(ax: Axes, label: str, if_empty: str) -> None:
    for band in ax.collections:
        band.set_alpha(min(0.15, 0.6 / len(ax.collections)))  # many bands must not hide the lines
    ax.set_ylabel(label)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    if not ax.lines:
        ax.text(0.5, 0.5, if_empty, ha="center", transform=ax.transAxes)


def _whole_ticks() -> MaxNLocator:
    return MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True)
