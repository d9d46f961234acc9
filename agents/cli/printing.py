"""Results on standard output, as plain text in which no label can steer the terminal."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from gym_mdp import plots
from gym_mdp.text import for_terminal

_MAX_GRID_SIDE = 40


def say(text: str) -> None:
    print(for_terminal(text))


def note(text: str) -> None:
    """What is not a result goes to standard error."""
    sys.stdout.flush()
    print(for_terminal(text), file=sys.stderr)


def print_table(rows: Iterable[Sequence[Any]], left: int) -> None:
    """The first `left` columns are flush left, and the others flush right. No cell is cut or wrapped."""
    columns = []
    for index, column in enumerate(zip(*rows, strict=True)):
        cells = [(text := for_terminal(cell), cell_len(text)) for cell in column]
        width, pad = max(size for _, size in cells), str.ljust if index < left else str.rjust
        columns.append([pad(text, len(text) + width - size) for text, size in cells])
    print("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def print_arrows(title: str, mdp: Any, subject: Any = None) -> None:
    """A policy, if the model is a grid that fits a terminal."""
    if mdp is not None and mdp.grid is not None and max(mdp.grid.shape) <= _MAX_GRID_SIDE:
        print(f"\n{title}:\n{plots.arrows(mdp, subject)}")
