"""A grid's policy as text."""

from typing import Any

from gym_mdp.model.grid import ARROWS
from gym_mdp.planning.problem import by_action
from gym_mdp.plots.subjects import pair_weights


def arrows(source: Any, subject: Any = None, *, time: int = 0) -> str:
    """A line for each row of a grid, with an arrow for each best or likeliest action. Other cells keep their symbol."""
    mdp, weights = pair_weights(source, subject, time)
    if (grid := mdp.grid) is None:
        raise ValueError("this model is not a grid, so its actions are no arrows; use plots.policy or to_frame()")
    symbols = [ARROWS[heading] for heading in grid.headings]
    weights = by_action(mdp, weights, 0.0)
    cells = [
        "".join(symbol for symbol, weight in zip(symbols, row, strict=True) if weight > 1 - 1e-9) if is_open else kind
        for row, kind, is_open in zip(weights.tolist(), "".join(grid.rows), grid.open_cells.flat, strict=True)
    ]
    size, width = max(map(len, cells)), grid.shape[1]
    rows = (cells[first : first + width] for first in range(0, len(cells), width))
    return "\n".join(" ".join(cell.ljust(size) for cell in row).rstrip() for row in rows)
