"""Model files and logs. `.npz` keeps a whole model; CSV has one outcome a row, and loads pandas."""

from pathlib import Path
from typing import Any

from gym_mdp.archive import PathLike
from gym_mdp.model.files.npz import load_npz, save_npz
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.validation import check_fraction


def load(
    path: PathLike,
    *,
    gamma: float | None = None,
    rewards: PathLike | None = None,
    initial: Any = None,
    terminal_states: Any = None,
    max_episode_steps: int | None = None,
) -> TabularMDP:
    """Read a model that was saved as `.npz`, or a table of outcomes in a `.csv`, `.tsv` or `.txt` file.

    A table has the columns `state, action, next_state, probability, reward[, terminated]` and needs `gamma`.
    A `cost` column is a negated reward, and `rewards` names a second file with `state, action, reward`.
    """
    if _suffix(path, ".npz", ".csv", ".tsv", ".txt") == ".npz":
        if rewards is not None or terminal_states is not None:
            raise ValueError(f"{path} has its own rewards and terminal states; these options are for CSV files")
        mdp = load_npz(path)
        limit = mdp.max_episode_steps if max_episode_steps is None else max_episode_steps
        return mdp.replace(gamma=gamma, initial=initial, max_episode_steps=limit)
    if gamma is None:
        raise ValueError(f"{path} holds no discount, so gamma is required")
    from gym_mdp.model.files.outcomes import load_csv

    gamma = check_fraction("gamma", gamma)
    return load_csv(path, rewards, terminal_states, gamma=gamma, initial=initial, max_episode_steps=max_episode_steps)


def save(mdp: TabularMDP, path: PathLike) -> None:
    if _suffix(path, ".npz", ".csv") == ".npz":
        return save_npz(mdp, path)
    from gym_mdp.model.files.outcomes import save_csv

    return save_csv(mdp, path)


def _suffix(path: PathLike, *known: str) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise ValueError(f"{path}: the name of a model file ends in {', '.join(known[:-1])} or {known[-1]}")
    return suffix
