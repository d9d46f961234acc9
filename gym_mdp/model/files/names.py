"""Labels in a table's cells.

A label stays as typed, unless all those of its kind are numbers or tuples, written as Python prints them. As in a
spreadsheet, a leading apostrophe marks one cell as text.
"""

import ast
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gym_mdp.model.labels import ordered
from gym_mdp.text import TEXT_MARK, for_spreadsheet

_WHOLE = re.compile(r"(0|-?[1-9]\d{0,99})([.,](00?|0{4,}))?", re.ASCII)  # but not 007 or 1.000
_MAY_BE_LITERAL = re.compile(r"-?\d+([.,]\d+)?(e[+-]\d+)?|\(.{0,2000}\)|True|False", re.ASCII)


def index_labels(*columns: Any, text: bool) -> tuple[list[NDArray], Sequence[Any]]:
    """Each column as indices, and the labels by index. With `text`, the columns hold a file's cells."""
    if all(column.dtype.kind == "i" for column in columns):
        low, high = min(int(column.min()) for column in columns), max(int(column.max()) for column in columns)
        if high - low < sum(map(len, columns)):
            shifted = [column - np.int64(low) if low else column for column in columns]
            seen = np.zeros(high - low + 1, bool)
            for column in shifted:
                seen[column] = True
                if seen.all():
                    return shifted, range(low, high + 1)
    codes, distinct = zip(*map(pd.factorize, columns), strict=True)
    found = [label for labels in distinct for label in labels.tolist()]
    if text and any(column.dtype.kind != "i" for column in columns):
        found = from_cells(list(map(str, found)))
    numbers: dict[Any, int] = {}
    merged = [numbers.setdefault(label, len(numbers)) for label in found]
    indices, names = ordered(list(numbers))
    by_column = np.split(indices[merged], np.cumsum(list(map(len, distinct))))
    return [column_indices[column] for column_indices, column in zip(by_column, codes, strict=False)], names


def lookalikes(cells: Iterable[str]) -> tuple[str, str] | None:
    """Two words that differ only in case or in how their letters are encoded, and are not marked as meant."""
    spellings: dict[str, str] = {}
    for cell in cells:
        word = cell.strip()
        first = spellings.setdefault(unicodedata.normalize("NFKC", word).casefold(), word)
        if first != word and len(word) > 1 and not word.startswith(TEXT_MARK):
            return first, cell
    return None


def from_cells(cells: Sequence[str]) -> list[Any]:
    cells, literal = [cell.strip() for cell in cells], cache(_literal)  # a state is in two columns
    try:
        return [cell[1:] if cell.startswith(TEXT_MARK) else literal(cell) for cell in cells]
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return [cell.removeprefix(TEXT_MARK) for cell in cells]


def to_cells(labels: Sequence[Any], kind: str) -> list[str]:
    """Cells that are no formulas, and that read back as these labels."""
    if isinstance(labels, range):
        return list(map(str, labels))
    for mark_text in for_spreadsheet, TEXT_MARK.__add__:
        cells = [mark_text(str(label)) if isinstance(label, str) else repr(_plain(label)) for label in labels]
        if all(cells) and not lookalikes(cells) and from_cells(cells) == list(labels) and "\0" not in "".join(cells):
            return cells
    lost = next(
        label for label, cell in zip(labels, cells, strict=True) if from_cells([cell]) != [label] or "\0" in cell
    )
    raise ValueError(f"a CSV file cannot keep the {kind} label {lost!r:.80}; save the model as .npz")


def _literal(cell: str) -> Any:
    if whole := _WHOLE.fullmatch(cell):
        return int(whole[1])
    text = cell if cell.startswith("(") else cell.replace(",", ".")
    if _MAY_BE_LITERAL.fullmatch(cell) and repr(value := ast.literal_eval(text)) == text:
        hash(value)
        return value
    raise ValueError(cell)


def _plain(label: Any) -> Any:
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    return label.item() if isinstance(label, np.generic) else label
