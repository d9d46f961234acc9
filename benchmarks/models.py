"""Getting a model in: from files, functions, logs and maps, each at two sizes."""

import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

from benchmarks.measure import best_seconds, report
from gym_mdp import TabularMDP, load


def outcome_table(n_outcomes):
    """Five actions with four random successors each."""
    rng, rows = np.random.default_rng(0), np.arange(n_outcomes)
    columns = {
        "state": rows // 20,
        "action": rows // 4 % 5,
        "next_state": rng.integers(n_outcomes // 20, size=n_outcomes),
        "probability": rng.dirichlet(np.ones(4), n_outcomes // 4).ravel(),
        "reward": rng.normal(size=n_outcomes).round(3),
    }
    return pd.DataFrame(columns)


def with_names(table):
    return table.assign(**{field: field[-5:] + table[field].astype(str) for field in ("state", "action", "next_state")})


def csv_seconds(folder, name, table, target=None, **dialect):
    path = folder / "model.csv"
    table.to_csv(path, index=False, **dialect)
    ours, bare = best_seconds(lambda: load(path, gamma=0.9), lambda: pd.read_csv(path, **dialect), repeats=3)
    detail = f"{ours:.3f} s against {bare:.3f} s"
    report(f"CSV of {len(table):,} outcomes, {name} / read_csv", ours / bare, at_most=target, detail=detail)
    return ours


def files(folder):
    small = outcome_table(500_000)
    csv_seconds(folder, "named states", with_names(small))
    csv_seconds(folder, "shuffled", small.sample(frac=1, random_state=0))
    csv_seconds(folder, "decimal commas", small, sep=";", decimal=",")
    short, long = csv_seconds(folder, "plain", small), csv_seconds(folder, "plain", outcome_table(5_000_000), target=2)
    report("CSV, 10 times the outcomes", long / short)
    load(folder / "model.csv", gamma=0.9).save(folder / "model.npz")
    report(".npz of 5,000,000 outcomes, load", *best_seconds(lambda: load(folder / "model.npz"), repeats=2), unit=" s")


def function_seconds(side):
    """What `from_function` adds to the time of a walk on a torus, whose states are tuples."""

    def outcomes(state, action):
        x, y = state
        yield 0.8, ((x + action[0]) % side, (y + action[1]) % side), -1.0
        yield 0.1, ((x + action[1]) % side, (y + action[0]) % side), -1.0
        yield 0.1, state, -1.0

    def bare():
        for state in ((x, y) for x in range(side) for y in range(side)):
            for action in actions:
                for _ in outcomes(state, action):
                    pass

    actions, n_outcomes = [(0, 1), (1, 0), (0, -1), (-1, 0)], 12 * side**2
    build = partial(TabularMDP.from_function, outcomes, initial=(0, 0), actions=actions, gamma=0.9)
    ours, theirs = best_seconds(build, bare, repeats=2)
    added = 1e6 * (ours - theirs) / n_outcomes
    report(f"from_function, added to each of {n_outcomes:,} outcomes", added, at_most=2, unit=" µs")
    return ours


def log_seconds(n_rows):
    log = outcome_table(n_rows).drop(columns="probability").sample(frac=1, random_state=0)
    (seconds,) = best_seconds(lambda: TabularMDP.from_transitions(log, gamma=0.9), repeats=2)
    report(f"from_transitions, {n_rows:,} rows", seconds, unit=" s")
    return seconds


def map_seconds(folder, side):
    cells = np.random.default_rng(0).choice(list(".#P"), (side, side), p=[0.84, 0.15, 0.01])
    cells[0, 0], cells[-1, -1] = "S", "G"
    path = folder / "map.txt"  # an environment made from a file is built afresh each time
    path.write_text("\n".join(map("".join, cells.tolist())))
    (seconds,) = best_seconds(lambda: gym.make("GridWorld-v0", layout=path, slip=0.2), repeats=2)
    report(f"slippery {side}x{side} map, gym.make", seconds, at_most=3 if side == 1000 else None, unit=" s")
    return seconds


def scaling(work, seconds, small, large):
    short = seconds(small)
    report(f"{work}, 10 times the size", seconds(large) / short)


def main():
    with tempfile.TemporaryDirectory() as folder:
        files(Path(folder))
        scaling("map", partial(map_seconds, Path(folder)), 316, 1000)
    scaling("from_function", function_seconds, 100, 316)
    scaling("from_transitions", log_seconds, 200_000, 2_000_000)
