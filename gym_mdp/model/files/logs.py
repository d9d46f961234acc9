"""Logged transitions, from a CSV file or a DataFrame, and the model that they suggest."""

import os
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gym_mdp.model.assembly import assemble
from gym_mdp.model.counts import estimate
from gym_mdp.model.endings import states_without_rows
from gym_mdp.model.files.delimited import read_csv
from gym_mdp.model.files.names import index_labels
from gym_mdp.model.files.sheet import Sheet, naming, read_frame
from gym_mdp.model.labels import Labels, ordered
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.validation import check_choice, terminal_flags

FIELDS = "state", "action", "reward", "next_state"
_MAX_NUMBERED_ACTIONS = 256


def read_log(log: Any, fields: Sequence[str] = FIELDS) -> dict[str, NDArray]:
    """The columns of a CSV file or a DataFrame by our names, with `terminated` if `next_state` is among them.

    States and actions are integer arrays where they can be, and otherwise object arrays of what the log holds.
    """
    with naming(log):
        sheet = _read(log, fields)
    columns = {field: sheet.columns[field] for field in fields}
    for kind in ("state", "next_state"), ("action",):
        present = [field for field in kind if field in fields]
        if sheet.is_text and present:
            indices, labels = index_labels(*(columns[field] for field in present), text=True)
            values = pd.Series(list(labels), dtype=object).infer_objects().to_numpy()
            columns |= {field: values[column] for field, column in zip(present, indices, strict=True)}
    return columns | ({"terminated": sheet.terminated} if "next_state" in fields else {})


def from_transitions(
    log: Any,
    dead_ends: str,
    terminal_states: Any,
    state_labels: Iterable[Hashable] | None,
    action_labels: Iterable[Hashable] | None,
    **options: Any,
) -> TabularMDP:
    check_choice("dead_ends", dead_ends, ("error", "terminal"))
    with naming(log):
        sheet = _read(log, FIELDS)
        (state, next_state), states = _indexed(sheet, state_labels, "state", "next_state")
        (action,), actions = _indexed(sheet, action_labels, "action")
        if action_labels is None and states == range(len(states)) and _are_indices(actions):
            action, actions = np.array(actions)[action], range(actions[-1] + 1)
        terminal = terminal_flags(terminal_states, Labels("state", len(states), states))
        ends, row = states_without_rows(state, next_state, sheet.terminated, terminal)
        if row is not None and dead_ends == "error":
            advice = "to treat such states as ends, pass dead_ends='terminal'"
            sheet.fail(row, f"state {states[next_state[row]]!r} is entered but never left; {advice}")
    draft = estimate(state, action, next_state, sheet.columns["reward"], sheet.terminated)
    options |= {"state_labels": states, "action_labels": actions}
    return assemble(draft, len(states), len(actions), terminal_states=terminal | ends, **options)


def _as_frame(log: pd.DataFrame | dict | list) -> pd.DataFrame:
    """A plain tuple has the fields in their usual order, and then perhaps `terminated`."""
    if isinstance(log, dict):  # a row of a 2-D array is one observation
        return pd.DataFrame(
            {name: list(cells) if getattr(cells, "ndim", 1) > 1 else cells for name, cells in log.items()}
        )
    if isinstance(log, list) and log and type(log[0]) is tuple:
        return pd.DataFrame(log).rename(columns=dict(enumerate([*FIELDS, "terminated"])))
    return pd.DataFrame(log)


def _read(log: Any, fields: Sequence[str]) -> Sheet:
    required = [field for field in fields if field != "reward"]
    optional = ["terminated"] * ("next_state" in fields) + ["reward", "cost"] * ("reward" in fields)
    if isinstance(log, str | os.PathLike):
        sheet = read_csv(log, required, optional)
    elif isinstance(log, pd.DataFrame | dict | list):
        sheet = read_frame(_as_frame(log), required, optional)
    else:
        raise ValueError(f"a log is a DataFrame or the path of a CSV file, not {type(log).__name__}")
    if "reward" in fields:
        if "reward" not in sheet.columns:
            raise ValueError("there is no reward or cost column")
        if not (finite := np.isfinite(sheet.columns["reward"])).all():
            sheet.fail(row := int(finite.argmin()), f"the reward is {sheet.columns['reward'][row]}")
    return sheet


def _indexed(sheet: Sheet, wanted: Iterable[Hashable] | None, *fields: str) -> tuple[list[NDArray], Sequence[Any]]:
    columns = [_whole_if_possible(sheet.columns[field]) for field in fields]
    try:
        indices, found = index_labels(*columns, text=sheet.is_text)
    except TypeError as error:
        raise ValueError(f"each {fields[0]} must be hashable, such as a number, a text or a tuple: {error}") from None
    if wanted is None:
        return indices, found
    numbers, labels = ordered(found, Labels.of(fields[0], wanted))
    return [numbers[column] for column in indices], labels


def _are_indices(labels: Sequence[Any]) -> bool:
    """Whether sorted labels look like some of an environment's actions."""
    return all(type(label) is int and 0 <= label < _MAX_NUMBERED_ACTIONS for label in labels)


def _whole_if_possible(column: NDArray) -> NDArray:
    """pandas turns integers into floats on the way, as `shift` does."""
    whole = column.dtype.kind == "f" and (np.abs(column) < 2**53).all() and (column == np.rint(column)).all()
    return column.astype(np.int64) if whole else column
