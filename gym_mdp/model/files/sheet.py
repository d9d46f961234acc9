"""The known columns of a CSV file or a DataFrame, with the line of any cell that makes no sense."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gym_mdp.model.files.header import field_positions
from gym_mdp.model.files.names import lookalikes
from gym_mdp.model.files.values import decimal_mark, flag, number
from gym_mdp.model.table import Flags

LABELS = "state", "action", "next_state", "idoutcome"
NUMBERS = "probability", "reward", "cost"


class Sheet:
    """Columns by field, without the rows that are empty in all of them."""

    def __init__(self, columns: dict[str, Any], lines: NDArray, *, is_text: bool, unread: Sequence[str] = ()) -> None:
        first, *others = sorted(columns.values(), key=lambda column: column.dtype.kind != "f")  # the quickest first
        empty = np.flatnonzero(_is_blank(first))
        for column in others:
            empty = empty[_is_blank(column[empty])]
        if len(empty) == len(lines):
            raise ValueError("there are no rows below the header")
        kept = np.delete(np.arange(len(lines)), empty) if len(empty) else slice(None)
        self.columns = {field: column[kept] for field, column in columns.items()}
        self.lines = lines[kept]  # each row's line in a file, or its name in a DataFrame
        self.is_text = is_text  # whether labels are a file's cells
        self.unread = unread  # the names of other columns

    @property
    def terminated(self) -> Flags:
        return self.columns.get("terminated", np.zeros(len(self.lines), bool))

    def fail(self, row: int, problem: str) -> NoReturn:
        raise ValueError(f"{'line' if self.is_text else 'row'} {self.lines[row]}: {problem}")

    def converted(self, usual_mark: str) -> Self:
        """Make numbers floats, `terminated` boolean, a cost a reward and names categorical. Refuse empty cells."""
        columns = self.columns
        if "terminated" in columns:
            self._read_endings()
        for field, column in columns.items():
            if self.is_text and field in LABELS and column.dtype == object:
                columns[field] = column = pd.Categorical.from_codes(*pd.factorize(column))
            if column.dtype.kind not in "ib" and (blank := _is_blank(column)).any():
                self.fail(int(blank.argmax()), f"the {field} is missing")
        if isinstance(actions := columns.get("action"), pd.Categorical) and (twins := lookalikes(actions.categories)):
            advice = "spell them alike, or if they are two actions, put an apostrophe before each"
            self.fail(int((actions == twins[1]).argmax()), f"the action {twins[1]!r} looks like {twins[0]!r}; {advice}")

        numbers = [field for field in NUMBERS if field in columns]
        texts = [field for field in numbers if columns[field].dtype.kind not in "fiub"]
        mark = decimal_mark(map(str, chain(*(columns[field] for field in texts))))
        for field in texts:
            columns[field] = self._parsed(field, partial(number, mark=mark or usual_mark, certain=bool(mark)))
        for field in numbers:
            columns[field] = columns[field].astype(float, copy=False)
        if "cost" in columns:
            columns["reward"] = 0.0 - columns.pop("cost")
        return self

    def _read_endings(self) -> None:
        """A row that ends the episode may leave out its next state, and then stays where it is."""
        columns = self.columns
        if columns["terminated"].dtype != bool:
            columns["terminated"] = self._parsed("terminated", flag)
        ends = np.flatnonzero(columns["terminated"])
        if len(unnamed := ends[_is_blank(columns["next_state"][ends])]):
            columns["next_state"], states = columns["next_state"].copy(), columns["state"][unnamed]
            columns["next_state"][unnamed] = states.astype(str) if self.is_text else states

    def _parsed(self, field: str, parse: Callable[[str], Any]) -> NDArray:
        codes, cells = pd.factorize(self.columns[field], use_na_sentinel=False)
        values = []
        for code, cell in enumerate(cells.tolist()):
            try:
                values.append(parse("" if pd.isna(cell) else str(cell)))
            except ValueError as error:
                self.fail(int((codes == code).argmax()), f"the {field} {cell!r:.40} {error}")
        return np.array(values)[codes]


def read_frame(frame: pd.DataFrame, required: Sequence[str], optional: Sequence[str]) -> Sheet:
    positions = field_positions(list(frame.columns), required)
    fields = [field for field in (*required, *optional) if field in positions]
    columns = {field: frame.iloc[:, positions[field]].to_numpy() for field in fields}
    return Sheet(columns, frame.index.to_numpy(), is_text=False).converted(usual_mark=".")


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Put a file's name before any complaint about it."""
    try:
        yield
    except ValueError as error:
        if not isinstance(source, str | os.PathLike):
            raise
        raise ValueError(f"{source}: {error}") from None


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
