"""Models from dense or sparse arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from gym_mdp.model.assembly import Draft, assemble
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats, Integers, run_owners, run_starts
from gym_mdp.model.validation import as_integers, as_numbers, check_size


def from_arrays(transitions: Any, rewards: Any, order: str | None, **options: Any) -> TabularMDP:
    rows, n_actions, layout = _as_rows("transitions", transitions, order)
    n_states = rows.shape[1]
    check_size(n_states, n_actions, max(1, n_states * n_actions))
    if layout == "sas":
        states, actions = np.indices((n_states, n_actions), np.int32).reshape(2, -1)
    else:
        actions, states = np.indices((n_actions, n_states), np.int32).reshape(2, -1)
    draft = with_rewards(_draft(states, actions, rows), rewards, n_states, n_actions, layout)
    return assemble(draft, n_states, n_actions, **options)


def from_pairs(states: Any, actions: Any, transitions: Any, rewards: Any, **options: Any) -> TabularMDP:
    states, actions = as_integers("states", states), as_integers("actions", actions)
    rows, rewards = _matrix("transitions", transitions), _dense_or_sparse("rewards", rewards)
    n_pairs, n_states = rows.shape
    if not states.shape == actions.shape == (n_pairs,):
        shapes = f"{states.shape} and {actions.shape}"
        raise ValueError(f"transitions has {n_pairs} rows, but states and actions have shapes {shapes}")
    draft = _draft(states, actions, rows)
    if rewards.shape == (n_pairs,):
        draft = replace(draft, pair_rewards=rewards)
    elif rewards.shape == rows.shape:
        draft = _with_outcome_rewards(draft, rewards, np.arange(n_pairs))
    else:
        raise ValueError(f"rewards must have shape ({n_pairs},) or {rows.shape}, not {rewards.shape}")
    labels, mask = options["action_labels"], options["action_mask"]
    n_actions = int(actions.max(initial=0)) + 1 if mask is None else np.shape(mask)[-1]
    mdp = assemble(draft, n_states, n_actions if labels is None else len(labels), **options)
    mdp.listed_pairs = draft.pair_numbers(mdp.n_actions)
    return mdp


def with_rewards(draft: Draft, rewards: Any, n_states: int, n_actions: int, order: str | None) -> Draft:
    """Add rewards that are given by state, by state and action, or in any of the forms of transitions.

    Where their shape does not tell the order of their rows, it is that of the transitions: `order`.
    """
    stacked = (n_states * n_actions, n_states)
    if _is_sparse_list(rewards):
        order = None
    else:
        rewards = _dense_or_sparse("rewards", rewards)
        if rewards.shape == (n_states,):
            return replace(draft, pair_rewards=rewards.take(draft.states))
        if rewards.shape == (n_states, n_actions):
            return replace(draft, pair_rewards=draft.look_up(rewards.toarray() if sp.issparse(rewards) else rewards))
        if rewards.shape not in (stacked, (n_states, n_actions, n_states), (n_actions, n_states, n_states)):
            raise ValueError(
                f"rewards must have shape ({n_states},) or ({n_states}, {n_actions}), or that of the transitions, "
                f"not {rewards.shape}"
            )
        if rewards.ndim == 3 and n_states != n_actions:
            order = None
        elif rewards.ndim == 3 and order is None and n_states > 1:
            raise ValueError(f"rewards of shape {rewards.shape} can be read in two ways; give them as (S*A, S)")
    rows, _, order = _as_rows("rewards", rewards, order)
    if rows.shape != stacked:
        raise ValueError(f"rewards must be {n_actions} matrices of shape ({n_states}, {n_states})")
    states, actions = draft.states.astype(np.int64), draft.actions.astype(np.int64)
    numbers = states * n_actions + actions if order == "sas" else actions * n_states + states
    return _with_outcome_rewards(draft, rows, numbers)


def _with_outcome_rewards(draft: Draft, rewards: Any, rows: Integers) -> Draft:
    """`rows` is each pair's row in the matrix of rewards. A bad next state is named later, with its pair."""
    next_states = draft.next_states.clip(0, rewards.shape[1] - 1)
    paid = rewards[rows[run_owners(draft.starts)], next_states] if len(next_states) else np.zeros(0)
    return replace(draft, outcome_rewards=paid)


def _as_rows(name: str, array: Any, order: str | None) -> tuple[sp.csr_array, int, str]:
    """One sparse row for each pair, the number of actions, and the order of the rows."""
    if order not in (None, "sas", "ass"):
        raise ValueError(f"order must be 'sas' for (S, A, S) or 'ass' for (A, S, S), not {order!r}")
    if _is_sparse_list(array):
        matrices = [_matrix(name, matrix) for matrix in array]
        if {matrix.shape for matrix in matrices} != {(matrices[0].shape[0],) * 2}:
            raise ValueError(f"{name} must be (S, S) matrices of one size, not {[m.shape for m in matrices]}")
        if order == "sas":
            raise ValueError(f"a list of sparse {name} has one matrix for each action, so order must be 'ass'")
        return sp.vstack(matrices, format="csr"), len(matrices), "ass"
    array = _dense_or_sparse(name, array)
    if array.ndim == 2 and array.shape[1] and array.shape[0] % array.shape[1] == 0:
        return _matrix(name, array), array.shape[0] // array.shape[1], order or "sas"
    sides = dict(zip(("sas", "ass"), array.shape, strict=False)) if array.ndim == 3 else {}
    fitting = [layout for layout, side in sides.items() if side == array.shape[2] and order in (None, layout)]
    if not fitting:
        wanted = {None: "(S, A, S), (A, S, S) or (S*A, S)", "sas": "(S, A, S)", "ass": "(A, S, S)"}[order]
        raise ValueError(f"{name} must have shape {wanted}, not {array.shape}")
    if len(fitting) > 1 and array.size > 1:
        raise ValueError(
            f"{name} of shape {array.shape} can be read in two ways: "
            "pass order='sas' for (S, A, S) or order='ass' for (A, S, S)"
        )
    n_actions = array.shape[1 if fitting[0] == "sas" else 0]
    return (
        _matrix(name, array.reshape(array.shape[0] * array.shape[1], array.shape[2])),
        n_actions,
        fitting[0],
    )


def _is_sparse_list(array: Any) -> bool:
    listed = isinstance(array, list | tuple) or (isinstance(array, np.ndarray) and array.dtype == object)
    return listed and any(sp.issparse(item) for item in array)


def _dense_or_sparse(name: str, array: Any) -> Floats | sp.csr_array:
    if not sp.issparse(array):
        return as_numbers(name, array)
    return sp.csr_array(array, dtype=np.float64) if array.ndim == 2 else array.toarray().astype(np.float64)


def _matrix(name: str, array: Any) -> sp.csr_array:
    array = _dense_or_sparse(name, array)
    if array.ndim != 2:
        raise ValueError(f"{name} must have one row for each (state, action) pair, not shape {array.shape}")
    if sp.issparse(array):
        return array
    # Several times as fast as SciPy's conversion, which goes through coordinates.
    present = array != 0
    columns = np.broadcast_to(np.arange(array.shape[1], dtype=np.int32), array.shape)
    if present.all():
        entries, lengths = (array.ravel(), columns.ravel()), np.full(len(array), array.shape[1])
    else:
        entries, lengths = (array[present], columns[present]), np.count_nonzero(present, axis=1)
    check_size(1, 1, max(1, len(entries[0])))
    return sp.csr_array((*entries, run_starts(lengths).astype(np.int32)), shape=array.shape)


def _draft(states: Integers, actions: Integers, rows: sp.csr_array) -> Draft:
    return Draft(states, actions, rows.indptr, rows.indices[: rows.nnz], rows.data[: rows.nnz])
