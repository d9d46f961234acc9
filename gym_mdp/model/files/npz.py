"""Our own format: the model's arrays as they are, and the rest in the archive's header."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mdp.archive import PathLike, read_archive, write_archive
from gym_mdp.model.grid import COMPASS, KINDS, Grid
from gym_mdp.model.labels import Labels
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats, Table, frozen
from gym_mdp.model.validation import SUM_TOLERANCE, check_size

VERSION = 1

_JSON_SCALARS = int, str, float, type(None)
_TABLE_TYPES = {
    "pair_starts": np.uint32,
    "actions": np.uint32,
    "outcome_starts": np.uint32,
    "next_states": np.uint32,
    "probabilities": np.float64,
    "terminated": np.bool_,
    "terminal": np.bool_,
}


def save_npz(mdp: TabularMDP, path: PathLike) -> None:
    header = {
        "gamma": mdp.gamma,
        "max_episode_steps": mdp.max_episode_steps,
        "n_actions": mdp.n_actions,
        "state_labels": _labels_to_json(mdp.state_labels),
        "action_labels": _labels_to_json(mdp.action_labels),
        "grid": mdp.grid,
    }
    arrays = {name: getattr(mdp.table, name) for name in _TABLE_TYPES}
    arrays |= {"rewards": mdp.stored_rewards, "initial": mdp.initial}
    if mdp.listed_pairs is not None:
        arrays["listed_pairs"] = mdp.listed_pairs
    write_archive(path, "model", VERSION, header, arrays)


def load_npz(path: PathLike) -> TabularMDP:
    header, arrays = read_archive(path, "model", VERSION)
    try:
        return _model(header, arrays)
    except (ValueError, TypeError, KeyError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _model(header: dict[str, Any], arrays: dict[str, NDArray]) -> TabularMDP:
    columns = {name: _column(arrays, name, kind) for name, kind in _TABLE_TYPES.items()}
    chances, ends = columns["probabilities"], columns["terminated"]
    table = Table(**columns, continuing=frozen(np.where(ends, 0.0, chances)) if ends.any() else chances)
    n_states, n_actions, rewards = len(table.terminal), header["n_actions"], _column(arrays, "rewards", np.float64)
    check_size(n_states, n_actions, len(table.next_states))
    _check_table(table, rewards, n_actions)
    states = Labels("state", n_states, _labels_from_json(header["state_labels"]))
    actions = Labels("action", n_actions, _labels_from_json(header["action_labels"]))
    mdp = TabularMDP(table, rewards, states, actions, header["gamma"], arrays["initial"], header["max_episode_steps"])

    stays, pays = ~table.terminated, mdp.outcome_rewards != 0
    ending = np.repeat(table.terminal[mdp.pair_states], np.diff(table.outcome_starts))
    _require(not (ending & (stays | pays) | table.terminal[table.next_states] & stays).any(), "terminal states")
    if "listed_pairs" in arrays:
        mdp.listed_pairs = _column(arrays, "listed_pairs", np.int64)
    if header["grid"] is not None:
        rows, headings = header["grid"]
        mdp.grid = grid = Grid(tuple(rows), tuple(map(tuple, headings)))
        _require({len(row) * len(rows) for row in rows} == {n_states} and set("".join(rows)) <= set(KINDS), "cells")
        _require(len(headings) == n_actions and set(grid.headings) <= set(COMPASS), "headings")
    return mdp


def _column(arrays: dict[str, NDArray], name: str, kind: type) -> NDArray:
    _require(name in arrays and arrays[name].ndim == 1, name)
    return frozen(arrays[name].astype(kind, casting="equiv", copy=False))


def _check_table(table: Table, rewards: Floats, n_actions: int) -> None:
    """Kernels trust the table's indices, so a file must keep every promise of `Table`."""
    n_states, n_pairs, n_outcomes = len(table.terminal), len(table.actions), len(table.next_states)
    for starts, n_runs, n_items in (table.pair_starts, n_states, n_pairs), (table.outcome_starts, n_pairs, n_outcomes):
        spans = len(starts) == n_runs + 1 and starts[0] == 0 and starts[-1] == n_items
        _require(spans and (starts[1:] > starts[:-1]).all(), "row starts")
    rising = table.actions[1:] > table.actions[:-1]
    rising[table.pair_starts[1:-1] - 1] = True
    _require(rising.all() and table.actions.max() < n_actions, "actions")
    _require(table.next_states.max() < n_states and len(table.terminated) == n_outcomes, "next states")
    chances = table.probabilities
    _require(len(chances) == n_outcomes and ((chances > 0) & (chances < 2)).all(), "probabilities")
    _require(np.abs(np.add.reduceat(chances, table.outcome_starts[:-1]) - 1).max() <= SUM_TOLERANCE, "probabilities")
    _require(len(rewards) in (n_pairs, n_outcomes) and np.isfinite(rewards).all(), "rewards")


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"its {part} are not valid")


def _labels_to_json(labels: Sequence[Any]) -> Any:
    if isinstance(labels, range):
        return {"range": [labels.start, labels.stop, labels.step]}
    return list(map(_to_json, labels))


def _labels_from_json(labels: Any) -> Sequence[Any]:
    return range(*labels["range"]) if isinstance(labels, dict) else list(map(_from_json, labels))


def _to_json(label: Any) -> Any:
    if isinstance(label, _JSON_SCALARS):
        return label
    if isinstance(label, tuple):
        return list(map(_to_json, label))
    if isinstance(label, frozenset):
        return {"set": list(map(_to_json, label))}
    if isinstance(label, np.integer | np.floating | np.bool_):
        return label.item()
    raise ValueError(f"a saved label is text, a number, None, or a tuple or frozenset of these, not {label!r:.80}")


def _from_json(label: Any) -> Any:
    if isinstance(label, list):
        return tuple(map(_from_json, label))
    return frozenset(map(_from_json, label["set"])) if isinstance(label, dict) else label
