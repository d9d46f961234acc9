"""Reads a CSV file's known columns with pandas: first as plain numbers, and again as text where that fails."""

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gym_mdp.archive import PathLike
from gym_mdp.jit import kernel
from gym_mdp.model.files.header import Header, find_header
from gym_mdp.model.files.sheet import LABELS, NUMBERS, Sheet
from gym_mdp.model.files.values import decimal_mark
from gym_mdp.text import read_text

MAX_BYTES = 8 * 2**30
_HEAD_BYTES = 2**18  # these tell the separator and the header
_SHORT = "S8"  # pandas reads short cells as bytes as quickly as it reads numbers, and 007 stays as it is
_ZERO = ord("0")


def read_csv(path: PathLike, required: Sequence[str], optional: Sequence[str]) -> Sheet:
    head, encoding = read_text(path, MAX_BYTES, _HEAD_BYTES)
    header = find_header(head, required)
    positions = {field: header.positions[field] for field in (*required, *optional) if field in header.positions}
    samples = {field: [row[k] for row in header.sample if k < len(row)] for field, k in positions.items()}
    numbers = list(chain(*(samples.get(field, ()) for field in NUMBERS)))
    usual_mark = "," if header.separator == ";" else "."
    padded, newline = f"{header.separator} " in head, None if "\n" in head else "\r"
    read = partial(_read_columns, path, header, encoding=encoding, skipinitialspace=padded, lineterminator=newline)

    as_text: dict[str, Any] = dict.fromkeys(positions, object)
    as_text |= {field: _SHORT for field in LABELS if "".join(samples.get(field, ())).isdigit()}
    # pandas would take TRUE for 1.
    floats = {} if any(map(str.isalpha, numbers)) else {field: float for field in NUMBERS if field in positions}
    try:
        columns = read(as_text | floats, decimal=decimal_mark(numbers) or usual_mark)
    except ValueError:
        columns = read(as_text)

    first_line = header.line + 1
    lines = np.arange(first_line, first_line + len(columns["state"]), dtype=np.int32)
    unread = [name for k, name in enumerate(header.names) if name.strip() and k not in positions.values()]
    sheet = Sheet(columns, lines, is_text=True, unread=unread)
    for field, column in sheet.columns.items():
        if column.dtype == _SHORT:
            whole = np.empty(len(column), np.int32)
            plain = _parse_digits(column.view(np.uint8).reshape(-1, 8), whole)
            sheet.columns[field] = whole if plain else read({field: object})[field][sheet.lines - first_line]
    columns = sheet.converted(usual_mark).columns
    if "probability" in columns and "%" in header.names[positions["probability"]] and columns["probability"].max() > 1:
        columns["probability"] = columns["probability"] / 100
    return sheet


def _read_columns(path: PathLike, header: Header, types: dict[str, Any], **options: Any) -> dict[str, NDArray]:
    width = max(map(len, [header.names, *header.sample]))
    named = max(k for k, name in enumerate(header.names) if name.strip()) + 1
    wanted = {header.positions[field]: kind for field, kind in types.items()}
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        try:
            frame = pd.read_csv(
                Path(path).resolve(),  # never a URL
                sep=header.separator,
                skiprows=header.line,
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(range(width), _SHORT) | wanted,
                keep_default_na=False,
                na_values={k: [""] for k, kind in wanted.items() if kind is float},
                skip_blank_lines=False,
                compression=None,
                **options,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise ValueError(f"the rows do not fit the header: {str(error).rpartition('error: ')[2].strip()}") from None
        except UnicodeError:
            raise ValueError("the file mixes encodings; from a spreadsheet, save it as CSV UTF-8") from None
    for k in range(named, width):  # notes beside the table do no harm, but a number there has slipped out of it
        firsts = np.strings.lstrip(np.asarray(frame[k], _SHORT), b" +-.").astype("S1")
        if (slipped := np.strings.isdigit(firsts)).any():
            line = header.line + 1 + slipped.argmax()
            raise ValueError(f"line {line}: there are more cells than the header has; is a decimal comma unquoted?")
    return {field: np.ascontiguousarray(frame[header.positions[field]], kind) for field, kind in types.items()}


@kernel
def _parse_digits(cells: NDArray[np.uint8], numbers: NDArray[np.int32]) -> bool:
    """Whether every cell is a whole number of up to 7 digits that starts with no needless 0."""
    for row in range(len(cells)):
        value, length = 0, 0
        while length < 7 and 0 <= cells[row, length] - _ZERO <= 9:
            value = 10 * value + cells[row, length] - _ZERO
            length += 1
        if length == 0 or cells[row, length] != 0 or (length > 1 and cells[row, 0] == _ZERO):
            return False
        numbers[row] = value
    return True
