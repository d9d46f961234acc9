"""Draws on a grid. The cell in `row` and `column` is centred on (x, y) = (column + 1, height - row)."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize, to_rgb
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gym_mdp.model import grid as cell
from gym_mdp.model.grid import Grid
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats
from gym_mdp.plots import style

MAX_DRAWN_SIDE = 60  # past this, cells are too small for lines, arrows and triangles

_SMALLEST_FONT = 4.5
_COLOURS = {
    cell.FLOOR: "white",
    cell.START: "#DDEFFA",
    cell.GOAL: style.GREEN,
    cell.PIT: style.VERMILION,
    cell.CLIFF: style.VERMILION,
    cell.WALL: "#555555",
}


def draw_cells(ax: Axes, grid: Grid) -> None:
    """The map itself, with a letter on each goal, pit, cliff and start."""
    kinds, (height, width) = grid.kinds, grid.shape
    colours = np.empty((height, width, 3), np.float32)
    for kind, colour in _COLOURS.items():
        colours[kinds == kind] = to_rgb(colour)
    ax.imshow(colours, extent=_extent(grid), interpolation="nearest")
    for axis, side in (ax.xaxis, width), (ax.yaxis, height):
        axis.set_major_locator(MaxNLocator(min(side, 12), steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.tick_params(length=0)
    if max(grid.shape) <= MAX_DRAWN_SIDE:
        left, right, bottom, top = _extent(grid)
        lines: dict[str, Any] = {"colors": "#777777", "linewidths": 0.8, "zorder": 2}
        ax.hlines(np.arange(bottom, top), left, right, **lines)
        ax.vlines(np.arange(left, right), bottom, top, **lines)
    size, (xs, ys) = cell_points(ax, grid), centres(grid)
    for x, y, kind in zip(xs, ys, kinds.flat, strict=True) if size > 2 * _SMALLEST_FONT else ():
        if kind == cell.START:
            box = {"facecolor": _COLOURS[kind], "linewidth": 0, "pad": 1}
            ax.text(x - 0.44, y + 0.44, kind, ha="left", va="top", size=np.clip(size / 4, 6, 10), bbox=box, zorder=4)
        elif kind not in (cell.FLOOR, cell.WALL):
            ax.text(x, y, kind, ha="center", va="center", size=min(size / 2, 20), color="white", weight="bold")


def draw_rewards(ax: Axes, grid: Grid, mdp: TabularMDP) -> None:
    """In a corner of each cell, any unusual reward for entering it or, in a world without those, for leaving it."""
    size, table = cell_points(ax, grid) / 4.5, mdp.table
    if size < _SMALLEST_FONT:
        return
    sources = np.repeat(mdp.pair_states, np.diff(table.outcome_starts))
    played = grid.open_cells.ravel()[sources]
    rewards, (xs, ys) = mdp.outcome_rewards[played], centres(grid)
    amounts, counts = np.unique(rewards, return_counts=True)
    for cells in table.next_states[played], sources[played]:
        lowest, highest = np.full(mdp.n_states, np.inf), np.full(mdp.n_states, -np.inf)
        np.minimum.at(lowest, cells, rewards)
        np.maximum.at(highest, cells, rewards)
        if len(unusual := np.flatnonzero((lowest == highest) & (lowest != amounts[counts.argmax()]))):
            break
    for state in unusual:
        colour = "white" if not grid.open_cells.flat[state] else style.VERMILION if lowest[state] < 0 else style.GREEN
        place: dict[str, Any] = {"ha": "right", "va": "bottom", "size": min(size, 10), "zorder": 4}
        ax.text(xs[state] + 0.46, ys[state] - 0.48, f"{lowest[state]:+.4g}", color=colour, weight="bold", **place)


def fill(ax: Axes, grid: Grid, numbers: NDArray, **options: Any) -> AxesImage:
    """Colour the open cells by a number for each state."""
    shown = np.ma.masked_where(~grid.open_cells, numbers.reshape(grid.shape))
    return ax.imshow(shown, extent=_extent(grid), interpolation="nearest", **options)


def draw_values(ax: Axes, grid: Grid, values: Floats, norm: Normalize) -> AxesImage:
    image = fill(ax, grid, values, cmap=style.SCALE, norm=norm)
    is_open, (xs, ys) = grid.open_cells.ravel(), centres(grid)
    _write(ax, xs[is_open], ys[is_open], values[is_open], image, min(cell_points(ax, grid) / 3.8, 13))
    return image


def draw_arrows(ax: Axes, grid: Grid, weights: Floats) -> None:
    states, actions = np.nonzero((weights > 0.02) & grid.open_cells.reshape(-1, 1))
    (xs, ys), angles, lengths = centres(grid), _angles(grid)[actions], 0.4 * weights[states, actions]
    along, up = lengths * np.cos(angles), lengths * np.sin(angles)
    back = 0.75 * (np.bincount(states)[states] == 1)  # a lone arrow passes through the centre
    ax.quiver(
        xs[states] - back * along,
        ys[states] - back * up,
        along * (1 + back),
        up * (1 + back),
        angles="xy",
        scale_units="xy",
        scale=1,
        units="xy",
        width=0.045,
        headwidth=4,
        headlength=4,
        headaxislength=3.6,
        zorder=3,
    )


def draw_wedges(ax: Axes, grid: Grid, q_values: Floats, norm: Normalize) -> PolyCollection:
    """A triangle for each of four actions, or a narrower wedge for each of eight."""
    states = np.flatnonzero(grid.open_cells)
    angles = _angles(grid)[:, None] + np.array([-1, 0, 1]) * np.pi / len(grid.headings)
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    rims = 0.5 * rays / np.abs(rays).max(axis=-1, keepdims=True)  # (action, 3, xy), on the cell's edge
    middles = np.column_stack(centres(grid))[states, None, None]
    corners = middles + np.concatenate([np.zeros_like(rims[:, :1]), rims], axis=1)
    numbers = q_values[states].ravel()
    wedges = PolyCollection(
        corners.reshape(-1, 4, 2), array=np.ma.masked_invalid(numbers), cmap=style.SCALE, norm=norm, ec="white", lw=0.3
    )
    ax.add_collection(wedges, autolim=False)
    wedges.autoscale_None()
    xs, ys = (middles[:, 0] + 0.62 * rims[:, 1]).reshape(-1, 2).T
    _write(ax, xs, ys, numbers, wedges, min(cell_points(ax, grid) / (5 + len(grid.headings) * 0.8), 11))
    return wedges


def centres(grid: Grid) -> tuple[NDArray, NDArray]:
    rows, columns = np.indices(grid.shape).reshape(2, -1)
    return columns + 1, grid.shape[0] - rows


def cell_points(ax: Axes, grid: Grid) -> float:
    """About how long a cell's side is, in points."""
    box, (height, width) = ax.get_position(original=True).transformed(ax.figure.transSubfigure), grid.shape
    return 72 / ax.figure.dpi * min(box.width / width, box.height / height)


def _angles(grid: Grid) -> Floats:
    down, right = np.array(grid.headings).T
    return np.arctan2(-down, right)


def _extent(grid: Grid) -> tuple[float, float, float, float]:
    return 0.5, grid.shape[1] + 0.5, 0.5, grid.shape[0] + 0.5


def _write(ax: Axes, xs: NDArray, ys: NDArray, numbers: Floats, painted: Any, size: float) -> None:
    """Put numbers on their colours, where they can be read."""
    if size < _SMALLEST_FONT:
        return
    is_light = colormaps[style.SCALE](painted.norm(numbers))[:, :3] @ [0.3, 0.59, 0.11] > 0.5
    for x, y, number, light in zip(xs, ys, numbers, is_light | ~np.isfinite(numbers), strict=True):
        text = f"{number:.0f}" if 1e3 <= abs(number) < 1e5 else f"{round(number, 3) + 0:.3g}"
        ax.text(x, y, text, ha="center", va="center", size=size, color="black" if light else "white")
