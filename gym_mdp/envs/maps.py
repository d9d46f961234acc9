"""Reads a map that was typed, or drawn in a spreadsheet, into the kind and the reward of each cell."""

import csv
import os
import re
import string
from collections import Counter
from collections.abc import Sequence
from itertools import chain, dropwhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mdp.model.grid import FLOOR, KINDS, PIT, WALL
from gym_mdp.model.table import Floats
from gym_mdp.text import read_text

MAX_CELLS = 10_000_000
MAX_BYTES = 10 * MAX_CELLS

SYMBOLS = {kind: kind for kind in KINDS} | {"F": FLOOR, "_": FLOOR, "H": PIT}  # F and H as in FrozenLake
_LEGEND = ". is floor, # a wall, S a start, G a goal, P a pit and C a cliff; between separators, a number is a reward"
_CELL = re.compile(r"(?P<symbol>[SGPCFH#_]|\.$)?\s*(?P<reward>[+-]?(\d+([.,]\d+)?|\.\d+)(E[+-]?\d{1,2})?)?")
_GROUPED = re.compile(r"(?<![\d.])[1-9]\d{0,2},\d{3}$")
_OTHER_LETTERS = set(string.ascii_uppercase) - set(SYMBOLS)

Rows = dict[int, Sequence[str]]  # each row's cells, by its line


class Cells(NamedTuple):
    kinds: NDArray[np.str_]  # (height, width)
    rewards: Floats  # NaN where the map gives none


def read_map(layout: Any) -> Cells:
    """From a path, a text, its lines, or rows of cells."""
    if isinstance(layout, os.PathLike) or (isinstance(layout, str) and _names_file(layout)):
        try:
            text, _ = read_text(layout, MAX_BYTES)
            return _parse(_split(text.splitlines()))
        except ValueError as error:
            raise ValueError(f"{layout}: {error}") from None
    if isinstance(layout, np.ndarray):
        layout = layout.astype(str).tolist()
    if isinstance(layout, str):
        layout = layout.removeprefix("\ufeff").splitlines()
    if isinstance(layout, Sequence) and all(isinstance(row, str) for row in layout):
        return _parse(_split(layout))
    if isinstance(layout, Sequence) and all(isinstance(row, list | tuple) for row in layout):
        return _parse({line: [str(cell).strip() for cell in row] for line, row in enumerate(layout, 1)})
    raise ValueError(f"layout must be a path, a text, or a list of rows, not {layout!r:.80}")


def _names_file(text: str) -> bool:
    looks_like_path = re.fullmatch(r".*(/.*|\.(txt|csv|tsv|map))", text, re.IGNORECASE)
    return bool(looks_like_path) or os.path.isfile(text)  # noqa: PTH113, as `Path` raises for a long text


def _split(lines: Sequence[str]) -> Rows:
    """Cells stand between tabs, semicolons, commas or spaces, or else each character is one."""
    body = dict(dropwhile(lambda item: _is_heading(item[1]), enumerate(lines, 1)))
    body = {line: text for line, text in body.items() if text.strip(" \xa0")}
    # Tabs around a row indent it, unless rows are single cells that the tabs put in place.
    placed = all(_CELL.fullmatch(text.strip().upper()) for text in body.values())
    for separator in "\t;,":
        if any(separator in (text if placed else text.strip()) for text in body.values()):
            cells = csv.reader(body.values(), delimiter=separator, skipinitialspace=True)
            return _without_margins({n: [cell.strip() for cell in row] for n, row in zip(body, cells, strict=False)})
    body = {line: text.strip() for line, text in body.items() if text.strip()}
    words: Rows = {line: text.split() for line, text in body.items()}
    if all(len(row) == 1 for row in words.values()):
        return dict(body)
    walled = all(text[0] == text[-1] == WALL for text in body.values()) and WALL * 3 in next(iter(body.values()))
    return {line: text.replace(" ", FLOOR) for line, text in body.items()} if walled else words


def _is_heading(text: str) -> bool:
    """Whether a line above the map is in words. One or two strange letters are more likely a slip in its first row."""
    return len(_OTHER_LETTERS.intersection(text.upper())) > 2 or not text.strip(" ") or text.startswith("sep=")


def _without_margins(rows: Rows) -> Rows:
    """Where floor is written out, empty rows, and empty columns at the sides, are no part of the map."""
    if not any(SYMBOLS.get(cell.upper()) == FLOOR for cell in set(chain.from_iterable(rows.values()))):
        return rows
    used = {column for row in rows.values() for column, cell in enumerate(row) if cell}
    return {line: row[min(used) : max(used) + 1] for line, row in rows.items() if any(row)}


def _parse(rows: Rows) -> Cells:
    n_cells = sum(map(len, rows.values()))
    if not 1 <= n_cells <= MAX_CELLS:
        raise ValueError(f"a map has from 1 to {MAX_CELLS:,} cells, not {n_cells:,}")
    codes: dict[str, int] = {}
    meanings = []
    for line, row in rows.items():
        for cell in sorted(set(row).difference(codes)):
            codes[cell] = len(codes)
            meanings.append(_meaning(cell, line, packed=isinstance(row, str)))
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    for line, row in rows.items():
        if len(row) != width:
            raise ValueError(f"line {line} of the map has {len(row)} cells, but others have {width}")
    cells = np.fromiter(map(codes.get, chain.from_iterable(rows.values())), int).reshape(-1, width)
    return Cells(*(np.array(column)[cells] for column in zip(*meanings, strict=True)))


def _meaning(cell: str, line: int, packed: bool) -> tuple[str, float]:
    found = _CELL.fullmatch(cell.upper().replace("−", "-"))
    if not found or (found["reward"] and (packed or found["symbol"] == WALL)):
        raise ValueError(f"line {line} of the map has the unknown cell {cell!r:.40}; {_LEGEND}")
    if _GROUPED.search(cell):
        raise ValueError(f"line {line} of the map: the comma in {cell!r} may mark thousands or decimals; leave it out")
    return SYMBOLS[found["symbol"] or FLOOR], float((found["reward"] or "nan").replace(",", "."))
