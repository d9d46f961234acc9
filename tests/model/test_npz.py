import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib import format as npy
from numpy.testing import assert_equal

from gym_mdp import TabularMDP, load, solve
from gym_mdp.archive import read_archive, write_archive

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "model-v1.npz"  # FourByThree-v0

ATOMS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
LABELS = st.recursive(ATOMS, lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=2), max_leaves=4)


def parts(mdp):
    labels = mdp.state_labels, mdp.action_labels
    return mdp.table, mdp.stored_rewards, mdp.initial, mdp.gamma, mdp.max_episode_steps, mdp.grid, labels


def test_version_1_stays_readable():
    mdp = load(VERSION_1)
    assert (mdp.gamma, mdp.max_episode_steps, mdp.grid.rows) == (1, 200, ("...G", ".#.P", "S..."))
    assert mdp.initial[mdp.state_index((1, 1))] == 1
    assert solve(mdp).values @ mdp.initial == pytest.approx(0.7453, abs=5e-5)


@pytest.mark.parametrize("env_id", ["GridWorld-v0", "gym_mdp/JobSearch-v0", "gym_mdp/Gambler-v0", "FrozenLake-v1"])
def test_everything_is_kept(tmp_path, env_id):
    mdp = TabularMDP.from_env(env_id)
    mdp.save(tmp_path / "model.npz")
    assert_equal(parts(load(tmp_path / "model.npz")), parts(mdp))
    assert load(tmp_path / "model.npz", gamma=0.5).gamma == 0.5


@given(st.lists(LABELS, min_size=2, max_size=2, unique=True))
def test_labels_are_kept(written, labels):
    path = written(b"", "model.npz")
    TabularMDP.from_arrays(np.eye(2), [0, 1], gamma=0.9, state_labels=labels).save(path)
    loaded = load(path).state_labels
    assert (list(loaded), list(map(type, loaded))) == (labels, list(map(type, labels)))


def test_rewards_can_still_be_replaced_by_row(tmp_path):
    TabularMDP.from_pairs([1, 0, 0], [0, 1, 0], np.eye(2)[[0, 1, 1]], [0] * 3, gamma=0.9).save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").replace(rewards=[1, 2, 3]).pair_rewards.tolist() == [3, 2, 1]


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match="a saved label is text"):
        TabularMDP.from_arrays([[[1]]], [0], gamma=0.9, state_labels=[object()]).save(path)
    monkeypatch.setattr(np, "savez", lambda file, **_: file.write(b"half") / 0)
    with pytest.raises(ZeroDivisionError):
        load(VERSION_1).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@given(st.integers(0, VERSION_1.stat().st_size - 1), st.integers(0, 255), st.booleans())
def test_damage_is_noticed(written, place, byte, cut):
    data = bytearray(VERSION_1.read_bytes())
    data[place] = byte
    try:
        mdp = load(written(data[:place] if cut else data, "model.npz"))
    except ValueError as error:
        message = str(error)
        assert "damaged" in message
    else:
        assert_equal(parts(mdp), parts(load(VERSION_1)))


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("next_states", lambda column: column + 1),
        ("next_states", lambda column: column.astype(float)),
        ("actions", lambda column: column[::-1]),
        ("outcome_starts", lambda column: column * 2),
        ("pair_starts", lambda column: column[:-1]),
        ("probabilities", lambda column: column / 2),
        ("rewards", lambda column: column * np.nan),
        ("terminated", lambda column: column & False),
        ("initial", lambda column: column[1:]),
        ("n_actions", lambda _: 10**12),
        ("n_actions", lambda _: 4.5),
        ("state_labels", lambda _: {"range": [0, 10**12]}),
        ("grid", lambda grid: [grid[0][1:], grid[1]]),
        ("grid", lambda grid: [[], grid[1]]),
    ],
)
def test_a_well_formed_archive_of_a_broken_model(tmp_path, name, edit):
    header, arrays = read_archive(VERSION_1, "model", 1)
    part = arrays if name in arrays else header
    part[name] = edit(part[name])
    write_archive(tmp_path / "model.npz", "model", 1, header, arrays)
    with pytest.raises(ValueError, match="is damaged"):
        load(tmp_path / "model.npz")


def test_foreign_and_newer_files(tmp_path):
    path = tmp_path / "model.npz"
    header = np.frombuffer(json.dumps({"format": "gym-mdp model", "version": 1}).encode(), np.uint8)
    for write, message in [
        (lambda: np.savez(path, P=np.eye(2)), "no gym-mdp header"),
        (lambda: np.savez(path, header=header, rewards=np.array([print], object)), "allow_pickle"),
        (lambda: write_archive(path, "agent", 1, {}, {}), "not a gym-mdp model"),
        (lambda: write_archive(path, "model", 2, {}, {}), "upgrade gym-mdp"),
    ]:
        write()
        with pytest.raises(ValueError, match=message):
            load(path)


@pytest.mark.parametrize("shapes", [[(10**12,)], [(10**12,), (-(10**12),)]])
def test_a_small_file_that_declares_huge_arrays(tmp_path, shapes):
    with zipfile.ZipFile(tmp_path / "model.npz", "w") as archive:
        for name, shape in zip(["header.npy", "rewards.npy"], shapes, strict=False):
            with archive.open(name, "w") as member:
                npy.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(ValueError, match="it declares"):
        load(tmp_path / "model.npz")
