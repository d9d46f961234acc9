"""Colours that stay apart under colour blindness, and axes named by users' labels."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gym_mdp.text import for_plot

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, YELLOW, BLACK = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
    "#F0E442",
    "#000000",
)
SCALE = "viridis"

_MAX_TICKS, _MAX_LETTERS = 16, 24


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def short(label: Any) -> str:
    text = str(label)
    return for_plot(text if len(text) <= _MAX_LETTERS else text[: _MAX_LETTERS - 1] + "…")


def name_axis(axis: Axis, title: str, labels: Sequence[Any]) -> None:
    """Positions are indices, and ticks show their labels."""
    axis.set_label_text(title)
    if len(labels) <= _MAX_TICKS:
        axis.set_ticks(range(len(labels)))
    else:
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axis.set_major_formatter(FuncFormatter(lambda at, _: short(labels[int(at)]) if 0 <= at < len(labels) else ""))
    if isinstance(axis, XAxis) and sum(len(str(label)) + 2 for label in labels[:_MAX_TICKS]) > 80:
        axis.set_tick_params(labelrotation=90)
