"""Values, policies and action values, on a grid or along the states."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from gym_mdp.model.grid import ARROWS
from gym_mdp.planning.problem import by_action
from gym_mdp.plots import board, style
from gym_mdp.plots.subjects import action_values, pair_weights, state_values

Limits = tuple[float, float] | None  # the ends of a scale, so that several pictures can share one

_MAX_BARS = 30


def values(source: Any, subject: Any = None, *, time: int = 0, limits: Limits = None, ax: Axes | None = None) -> Axes:
    """V(s). For an agent without a table, this is the exact value of its policy. With a horizon, say the `time`."""
    mdp, numbers = state_values(source, subject, time)
    ax = style.axes(ax)
    if mdp.grid:
        board.draw_cells(ax, mdp.grid)
        _add_scale(ax, board.draw_values(ax, mdp.grid, numbers, _norm(limits)), "value")
        return ax
    finite = np.where(np.isfinite(numbers), numbers, np.nan)
    if mdp.n_states <= _MAX_BARS:
        ax.bar(range(mdp.n_states), finite, color=style.BLUE)
    else:
        ax.plot(np.where(mdp.table.terminal, np.nan, finite), color=style.BLUE)
    if (infinite := np.isinf(numbers).sum()) > 0:
        ax.set_title(f"infinite values are left out: {infinite:,}", loc="right", size="small")
    style.name_axis(ax.xaxis, "state", mdp.state_labels)
    ax.set_ylabel("value")
    if limits:
        ax.set_ylim(limits)
    return ax


def policy(source: Any, subject: Any = None, *, time: int = 0, ax: Axes | None = None) -> Axes:
    """Every best action, as an arrow or a dot. A policy's less likely actions are smaller."""
    mdp, weights = pair_weights(source, subject, time)
    ax, grid = style.axes(ax), mdp.grid
    if grid is None:
        shown = weights > 0.01
        states, actions = mdp.pair_states[shown], mdp.table.actions[shown]
        area = np.clip(3000 / mdp.n_states, 4, 80) * weights[shown]
        ax.scatter(states, actions, area, color=style.BLUE, linewidths=0, rasterized=len(states) > 10_000)
        style.name_axis(ax.xaxis, "state", mdp.state_labels)
        style.name_axis(ax.yaxis, "action", mdp.action_labels)
        ax.set_ylim(-0.5, mdp.n_actions - 0.5)
        return ax
    weights = by_action(mdp, weights, 0.0)
    board.draw_cells(ax, grid)
    if max(grid.shape) <= board.MAX_DRAWN_SIDE:
        board.draw_rewards(ax, grid, mdp)
        board.draw_arrows(ax, grid, weights)
        return ax
    colours, names = [*style.PALETTE[: mdp.n_actions], "#DDDDDD"], [ARROWS[way] for way in grid.headings] + ["tie"]
    chosen = np.where((weights == 1).sum(axis=1) > 1, mdp.n_actions, weights.argmax(axis=1))
    board.fill(ax, grid, chosen, cmap=ListedColormap(colours), vmin=0, vmax=mdp.n_actions)
    ax.legend([Patch(color=colour) for colour in colours], names, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def q_values(source: Any, subject: Any = None, *, time: int = 0, limits: Limits = None, ax: Axes | None = None) -> Axes:
    """Q(s, a), as a triangle towards each side of a cell, or as a row of colours for each action."""
    mdp, numbers = action_values(source, subject, time)
    ax = style.axes(ax)
    if mdp.grid and max(mdp.grid.shape) <= board.MAX_DRAWN_SIDE:
        board.draw_cells(ax, mdp.grid)
        _add_scale(ax, board.draw_wedges(ax, mdp.grid, numbers, _norm(limits)), "action value")
        return ax
    shown = np.where(mdp.table.terminal, np.nan, numbers.T)
    image = ax.imshow(
        shown, cmap=style.SCALE, norm=_norm(limits), aspect="auto", origin="lower", interpolation="nearest"
    )
    _add_scale(ax, image, "action value")
    style.name_axis(ax.xaxis, "state", mdp.state_labels)
    style.name_axis(ax.yaxis, "action", mdp.action_labels)
    return ax


def _norm(limits: Limits) -> Normalize:
    return Normalize(*limits or ())


def _add_scale(ax: Axes, painted: Any, label: str) -> None:
    ax.figure.colorbar(painted, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=label)
