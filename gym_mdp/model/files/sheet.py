"""Reads the known columns of a CSV file or a DataFrame, and names the line of any cell that makes no sense."""

import codecs
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gym_mdp.archive import PathLike
from gym_mdp.jit import kernel
from gym_mdp.model.files.header import Header, field_positions, find_header
from gym_mdp.model.files.names import lookalikes
from gym_mdp.model.files.values import decimal_mark, flag, number
from gym_mdp.model.table import Flags
from gym_mdp.text import encoding_of

MAX_BYTES = 8 * 2**30
_HEAD_BYTES = 2**18  # these tell the encoding, the separator and the header

LABELS = "state", "action", "next_state", "idoutcome"
NUMBERS = "probability", "reward", "cost"
_SHORT = "S8"  # pandas reads short cells as bytes as quickly as it reads numbers, and 007 stays as it is


@dataclass
class Sheet:
    """Columns by field, without empty rows. Numbers are floats, `terminated` is boolean and a cost is a reward."""

    columns: dict[str, Any]  # arrays, or for names in a file, categoricals
    lines: NDArray  # each row's line in a file, or its name in a DataFrame
    is_text: bool  # whether labels are still a file's cells
    unread: Sequence[Any] = ()  # the names of other columns

    def fail(self, row: int, problem: str) -> NoReturn:
        raise ValueError(f"{'line' if self.is_text else 'row'} {self.lines[row]}: {problem}")

    @property
    def terminated(self) -> Flags:
        return self.columns.get("terminated", np.zeros(len(self.lines), bool))


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Put a file's name before any complaint about it."""
    try:
        yield
    except ValueError as error:
        if not isinstance(source, str | os.PathLike):
            raise
        raise ValueError(f"{source}: {error}") from None


def read_frame(frame: pd.DataFrame, required: Sequence[str], optional: Sequence[str]) -> Sheet:
    positions = field_positions(list(frame.columns), required)
    columns = {
        field: frame.iloc[:, positions[field]].to_numpy() for field in (*required, *optional) if field in positions
    }
    return _finished(Sheet(columns, frame.index.to_numpy(), is_text=False), usual_mark=".")


def read_csv(path: PathLike, required: Sequence[str], optional: Sequence[str]) -> Sheet:
    """Columns are first read as plain numbers, and again as text where that fails."""
    encoding, head = _head(Path(path))
    header = find_header(head, required)
    positions = {field: header.positions[field] for field in (*required, *optional) if field in header.positions}
    samples = {field: [row[k] for row in header.sample if k < len(row)] for field, k in positions.items()}
    usual_mark = "," if header.separator == ";" else "."
    mark = decimal_mark(chain(*(samples.get(field, ()) for field in NUMBERS))) or usual_mark
    read = partial(_read_columns, path, header, encoding=encoding, skipinitialspace=f"{header.separator} " in head)

    types: dict[str, Any] = {field: float if field in NUMBERS else object for field in positions}
    types |= {field: _SHORT for field in LABELS if "".join(samples.get(field, ())).isdigit()}
    try:
        columns = read(types, decimal=mark if mark != header.separator else ".")
    except ValueError:
        columns = read(types | {field: object for field in NUMBERS if field in positions})
    kept = _filled_rows(columns)
    lines = np.arange(header.line + 1, header.line + 1 + len(columns["state"]), dtype=np.int32)
    for field, column in columns.items():
        if column.dtype == _SHORT:
            whole = np.empty(len(column), np.int32)
            plain = _parse_digits(column.view(np.uint8).reshape(-1, 8), whole) or whole[kept].min(initial=0) >= 0
            columns[field] = whole if plain else read({field: object})[field]
    unread = [name for k, name in enumerate(header.names) if name.strip() and k not in positions.values()]
    return _finished(
        Sheet({name: column[kept] for name, column in columns.items()}, lines[kept], True, unread), usual_mark
    )


def _head(path: Path) -> tuple[str, str]:
    """A file's encoding, and the start of its text."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(f"the file has {size:,} bytes, and the limit is {MAX_BYTES:,}")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    while size > len(head) and head[-1:] >= b"\x80":  # do not cut a character in two
        head = head[:-2]
    encoding = encoding_of(head)
    return encoding, codecs.decode(head, encoding)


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
        if (slipped := np.strings.isdigit(np.strings.lstrip(np.asarray(frame[k], _SHORT), b" +-.").astype("S1"))).any():
            line = header.line + 1 + slipped.argmax()
            raise ValueError(f"line {line}: there are more cells than the header has; is a decimal comma unquoted?")
    return {field: np.ascontiguousarray(frame[header.positions[field]], kind) for field, kind in types.items()}


def _filled_rows(columns: dict[str, NDArray]) -> Any:
    """An index that leaves out the rows with nothing in these columns."""
    first, *others = sorted(columns.values(), key=lambda column: column.dtype.kind != "f")
    empty = np.flatnonzero(_is_blank(first))
    for column in others:
        empty = empty[_is_blank(column[empty])]
    return np.delete(np.arange(len(first)), empty) if len(empty) else slice(None)


def _is_blank(column: Any) -> Flags:
    if isinstance(column, pd.Categorical):
        return np.asarray(column.categories.str.strip() == "")[column.codes]
    if column.dtype.kind == "S":
        return np.strings.strip(column) == b""
    if column.dtype != object:
        return pd.isna(column)
    try:
        spaces = [cell for cell in pd.unique(column) if isinstance(cell, str) and not cell.strip()]
    except TypeError:  # arrays, which are observations
        spaces = []
    return pd.isna(column) | (pd.Series(column, dtype=object).isin(spaces).to_numpy() if spaces else False)


@kernel
def _parse_digits(cells: NDArray[np.uint8], numbers: NDArray[np.int32]) -> bool:
    """Whether each cell is a whole number of up to 7 digits that starts with no needless 0. Others become -1."""
    all_plain = True
    for row in range(len(cells)):
        value, length = 0, 0
        while length < 7 and 48 <= cells[row, length] <= 57:
            value = 10 * value + cells[row, length] - 48
            length += 1
        plain = length > 0 and cells[row, length] == 0 and (length == 1 or cells[row, 0] != 48)
        numbers[row] = value if plain else -1
        all_plain &= plain
    return all_plain


def _finished(sheet: Sheet, usual_mark: str) -> Sheet:
    """Convert what is still text, and refuse empty cells."""
    columns = sheet.columns
    if not len(sheet.lines):
        raise ValueError("there are no rows below the header")
    for field, column in columns.items():
        if sheet.is_text and field in LABELS and column.dtype == object:
            columns[field] = column = pd.Categorical.from_codes(*pd.factorize(column))  # hash each cell only once
        if field != "terminated" and column.dtype.kind != "i" and (blank := _is_blank(column)).any():
            sheet.fail(int(blank.argmax()), f"the {field} is missing")
    if isinstance(actions := columns.get("action"), pd.Categorical) and (twins := lookalikes(actions.categories)):
        advice = "spell them alike, or if they are two actions, put an apostrophe before each"
        sheet.fail(int((actions == twins[1]).argmax()), f"the action {twins[1]!r} looks like {twins[0]!r}; {advice}")
    numbers = [field for field in NUMBERS if field in columns]
    mark = decimal_mark(map(str, chain(*(columns[field] for field in numbers if columns[field].dtype == object))))
    for field in numbers:
        if columns[field].dtype.kind not in "fiub":
            columns[field] = _parsed(sheet, field, partial(number, mark=mark or usual_mark, certain=bool(mark)))
        columns[field] = columns[field].astype(float, copy=False)
    if "terminated" in columns and columns["terminated"].dtype != bool:
        columns["terminated"] = _parsed(sheet, "terminated", flag)
    if "cost" in columns:
        columns["reward"] = 0.0 - columns.pop("cost")
    return sheet


def _parsed(sheet: Sheet, field: str, parse: Callable[[str], Any]) -> NDArray:
    codes, cells = pd.factorize(sheet.columns[field], use_na_sentinel=False)
    values = []
    for code, cell in enumerate(cells.tolist()):
        try:
            values.append(parse("" if pd.isna(cell) else str(cell)))
        except ValueError as error:
            sheet.fail(int((codes == code).argmax()), f"the {field} {cell!r:.40} {error}")
    return np.array(values)[codes]
