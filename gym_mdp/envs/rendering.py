"""Shows an environment's state as text, as an array of pixels or in a window."""

from typing import Any

import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.text import for_terminal

AGENT = "@"


class Renderer:
    """The mode "human" opens a window, or prints where Matplotlib has no screen."""

    def __init__(self, mdp: TabularMDP, mode: str, frames_per_second: float) -> None:
        self.mdp, self.mode, self.pause = mdp, mode, 1 / frames_per_second
        if mode == "rgb_array":
            from matplotlib.backends.backend_agg import FigureCanvasAgg
            from matplotlib.figure import Figure

            self.figure = FigureCanvasAgg(Figure(self._inches(), dpi=80)).figure
        elif mode == "human":
            import matplotlib.pyplot as plt

            self.figure = plt.figure(figsize=self._inches())
            if self.figure.canvas.required_interactive_framework is None:
                self.close()
                self.mode = "print"
        if self.mode in ("rgb_array", "human"):
            self._draw_background()

    def render(self, state: int, action: int | None) -> Any:
        if self.mode in ("ansi", "print"):
            text = self._text(state, action)
            return text if self.mode == "ansi" else print(text)
        from gym_mdp.plots.style import short

        self.marker.set_data(*([coordinates[state]] for coordinates in self.positions))
        self.title.set_text(self._caption(state, action, short))
        if self.mode == "rgb_array":
            canvas: Any = self.figure.canvas
            canvas.draw()
            return np.asarray(canvas.buffer_rgba())[..., :3].copy()
        self.figure.show()
        self.figure.canvas.draw_idle()
        return self.figure.canvas.start_event_loop(self.pause)

    def close(self) -> None:
        if self.mode == "human":
            import matplotlib.pyplot as plt

            plt.close(self.figure)

    def _caption(self, state: int, action: int | None, spell: Any) -> str:
        after = "" if action is None else f", after action {spell(self.mdp.action_labels[action])}"
        return f"state {spell(self.mdp.state_labels[state])}{after}"

    def _text(self, state: int, action: int | None) -> str:
        rows = []
        if grid := self.mdp.grid:
            rows, (row, column) = list(grid.rows), divmod(state, grid.shape[1])
            rows[row] = rows[row][:column] + AGENT + rows[row][column + 1 :]
        return "\n".join([*map(" ".join, rows), self._caption(state, action, for_terminal), ""])

    def _inches(self) -> tuple[float, float]:
        """Multiples of 16 pixels, as video encoders like them."""
        if self.mdp.grid is None:
            return 6.4, 2.0
        height, width = self.mdp.grid.shape
        return (6.4, 3.2) if width > 1.8 * height else (4.8, 4.8)

    def _draw_background(self) -> None:
        """A grid's map, or else the states along a line."""
        from gym_mdp.plots import board, style

        self.figure.set_layout_engine("constrained")
        ax, mdp = self.figure.add_subplot(), self.mdp
        if mdp.grid:
            board.draw_cells(ax, mdp.grid)
            board.draw_rewards(ax, mdp.grid, mdp)
            self.positions, size = board.centres(mdp.grid), max(0.55 * board.cell_points(ax, mdp.grid), 4)
        else:
            self.positions, size = (np.arange(mdp.n_states), np.zeros(mdp.n_states)), 16
            ax.plot([0, mdp.n_states - 1], [0, 0], color="#AAAAAA")
            style.name_axis(ax.xaxis, "state", mdp.state_labels)
            ax.set_yticks([])
        (self.marker,) = ax.plot([], [], "o", color=style.BLUE, markersize=size, zorder=5)
        self.title = ax.set_title("state (0, 0)")
        self.figure.draw_without_rendering()
        self.figure.set_layout_engine("none")  # frames must not shift
