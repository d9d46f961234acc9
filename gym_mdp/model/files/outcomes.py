"""Models as CSV files with one outcome a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gym_mdp.archive import PathLike
from gym_mdp.model.assembly import Draft, assemble
from gym_mdp.model.endings import idle_states, states_without_rows
from gym_mdp.model.files.delimited import read_csv
from gym_mdp.model.files.names import index_labels, to_cells
from gym_mdp.model.files.sheet import Sheet, naming
from gym_mdp.model.labels import Labels, ordered
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats, run_owners
from gym_mdp.model.validation import terminal_flags
from gym_mdp.text import write_cells

_KEYS = "state", "action", "next_state"


def save_csv(mdp: TabularMDP, path: PathLike) -> None:
    table, pairs = mdp.table, run_owners(mdp.table.outcome_starts)
    states = np.array(to_cells(mdp.state_labels, "state"), object)
    actions = np.array(to_cells(mdp.action_labels, "action"), object)
    columns = {
        "state": mdp.pair_states[pairs],
        "action": table.actions[pairs],
        "next_state": table.next_states,
        "probability": table.probabilities,
        "reward": mdp.outcome_rewards,
        "terminated": table.terminated.view(np.int8),
    }
    frame = _naming_every_action(pd.DataFrame(columns), mdp.action_labels)
    labels = zip(_KEYS, (states, actions, states), strict=True)
    write_cells(frame.assign(**{field: cells[frame[field]] for field, cells in labels}), path)


def _naming_every_action(rows: pd.DataFrame, actions: Sequence[Any]) -> pd.DataFrame:
    """Where the rows alone would lose an action or its number, list all in the first state, and forbid the new ones."""
    if list(ordered([actions[action] for action in rows["action"].unique()])[1]) == list(actions):
        return rows
    unlisted = np.setdiff1d(np.arange(len(actions)), rows["action"][rows["state"] == 0])
    forbidden = pd.DataFrame(dict.fromkeys(rows, 0) | {"action": unlisted, "probability": 1, "reward": -np.inf})
    return pd.concat([rows, forbidden]).sort_values(["state", "action"], kind="stable")


def load_csv(path: PathLike, rewards_path: PathLike | None, terminal_states: Any, **options: Any) -> TabularMDP:
    with naming(path):
        sheet = read_csv(path, (*_KEYS, "probability"), ("reward", "cost", "terminated", "idoutcome"))
        _check_columns(sheet, has_second_file=rewards_path is not None)
    sheets = [sheet]
    if rewards_path is not None:
        with naming(rewards_path):
            sheets.append(read_csv(rewards_path, ("state",), ("action", "next_state", "reward", "cost")))
    states, actions = _index(sheets, "state", "next_state"), _index(sheets, "action")
    columns = sheet.columns
    if rewards_path is not None:
        with naming(rewards_path):
            columns["reward"] = _joined_rewards(sheet, sheets[1], states, actions)

    with naming(path):
        state, action, next_state = (columns[field] for field in _KEYS)
        terminal = terminal_flags(terminal_states, Labels("state", len(states), states))
        ends, row = states_without_rows(state, next_state, sheet.terminated | (columns["probability"] == 0), terminal)
        if row is not None:
            advice = "give it rows, or if it is an end, mark it in a terminated column or in terminal_states"
            sheet.fail(row, f"the next state {states[next_state[row]]!r} has no rows of its own; {advice}")
        draft = Draft.from_outcomes(
            state, action, next_state, columns["probability"], columns["reward"], columns.get("terminated"), sheet.lines
        )
        terminal |= ends | idle_states(draft, len(states))
        options |= {"state_labels": states, "action_labels": actions}
        try:
            return assemble(draft, len(states), len(actions), terminal_states=terminal, **options)
        except ValueError as error:
            unread = f" (columns that were not read: {', '.join(map(repr, sheet.unread)):.200})" if sheet.unread else ""
            raise ValueError(f"{error}{unread}") from None


def _check_columns(sheet: Sheet, has_second_file: bool) -> None:
    if "reward" not in sheet.columns and not has_second_file:
        raise ValueError("there is no reward or cost column; add one, or name a second file of rewards")
    if "reward" in sheet.columns and has_second_file:
        raise ValueError("it has rewards of its own, so a second file of rewards is ambiguous")
    if (models := sheet.columns.get("idoutcome")) is not None and (other := models != models[0]).any():
        sheet.fail(int(other.argmax()), "the idoutcome column lists alternative models; keep the rows of one")


def _index(sheets: list[Sheet], *fields: str) -> Sequence[Any]:
    """Replace the cells of some fields by indices that all the sheets share, and return the labels."""
    places = [(sheet.columns, field) for sheet in sheets for field in fields if field in sheet.columns]
    indices, labels = index_labels(*(columns[field] for columns, field in places), text=True)
    for (columns, field), column in zip(places, indices, strict=True):
        columns[field] = column
    return labels


def _joined_rewards(outcomes: Sheet, rewards: Sheet, states: Sequence[Any], actions: Sequence[Any]) -> Floats:
    """Each outcome's reward, from a file with one for each state, each pair or each pair and next state."""
    if "reward" not in rewards.columns:
        raise ValueError("there is no reward or cost column")
    fields = [field for field in _KEYS if field in rewards.columns]
    wanted, given = (pd.MultiIndex.from_arrays([sheet.columns[key] for key in fields]) for sheet in (outcomes, rewards))

    def named(key: NDArray) -> str:
        labels = [actions if field == "action" else states for field in fields]
        return ", ".join(f"{field} {names[k]!r}" for field, names, k in zip(fields, labels, key, strict=True))

    if (repeated := given.duplicated()).any():
        rewards.fail(row := int(repeated.argmax()), f"{named(given[row])} has a reward already")
    rows, paid = given.get_indexer(wanted), rewards.columns["reward"]
    if (rows < 0).any():
        row = int(rows.argmin())
        raise ValueError(f"{named(wanted[row])}, from line {outcomes.lines[row]} of the transitions, has no reward")
    # A full table of rewards may list impossible next states and forbidden actions, but no other stray row is meant.
    stray = np.bincount(rows, minlength=len(paid)) == 0
    if "next_state" not in fields and (stray := stray & (paid != -np.inf)).any():
        rewards.fail(row := int(stray.argmax()), f"{named(given[row])} has no transitions")
    return paid[rows]
