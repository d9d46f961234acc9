import argparse
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agents
from agents import EpsilonGreedy, Linear, QLearning
from agents.experiments.fingerprints import fingerprint
from tests.experiments.helpers import Broken, Endless, Fixed, assert_same_scores, stay_or_leave

compare = partial(agents.compare, total_timesteps=40, checkpoints=2, seeds=2, n_jobs=1, max_eval_steps=5)
VERSION_1 = Path(__file__).parents[1] / "fixtures" / "comparison_v1"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_rate(rate):
    return lambda env, seed: QLearning(env, seed=seed, learning_rate=rate)


def test_a_second_call_runs_only_what_is_missing(tmp_path):
    made = []

    def factory(env, seed):
        made.append(seed)
        return QLearning(env, seed=seed)

    envs = ["GridWorld-v0", Endless]
    first = compare(envs, {"mine": factory}, out=tmp_path)
    assert compare(envs, {"mine": factory}, out=tmp_path).runs.equals(first.runs)
    more = compare(envs, {"mine": factory, "new": "QLearning"}, out=tmp_path, seeds=[2, 0])
    assert made == [0, 0, 1, 1, 2, 2]
    assert_same_scores(more, compare(envs, {"mine": factory, "new": "QLearning"}, seeds=[2, 0]))


def test_failed_runs_are_tried_again(tmp_path):
    compare("GridWorld-v0", Broken, out=tmp_path)
    assert [path.name for path in contents(tmp_path)] == ["seed-0.npz"]
    assert compare("GridWorld-v0", Broken, out=tmp_path).failures["seed"].tolist() == [1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"total_timesteps": 80}, "total_timesteps was 40, not 80"),
        ({"total_timesteps": 80, "seeds": [5]}, "total_timesteps was 40, not 80"),
        ({"checkpoints": 4}, "checkpoints was 2, not 4"),
        ({"gamma": 0.5}, "gamma was 0.9, not 0.5"),
        ({"deterministic": False}, "deterministic"),
        ({"max_eval_steps": 6}, "max_eval_steps"),
        ({"envs": {"exact": stay_or_leave(-2, 0.9)}}, "the environment differs"),
        ({"envs": {"exact": stay_or_leave(-1, 0.9).replace(max_episode_steps=5)}}, "the environment differs"),
        ({"envs": {"sampled": lambda: gym.wrappers.ClipReward(Endless(), 0, 0.5)}}, "the environment differs"),
        ({"algorithms": {"named": ("Sarsa", {"learning_rate": Linear(1, 0.1, 10)})}}, "code differs"),
        ({"algorithms": {"named": ("QLearning", {"learning_rate": Linear(1, 0.2, 10)})}}, "learning_rate differs"),
        ({"algorithms": {"named": "QLearning"}}, "learning_rate differs"),
        ({"algorithms": {"made": with_rate(0.2)}}, "code differs, or a variable"),
    ],
)
def test_runs_under_other_conditions_are_neither_reused_nor_overwritten(tmp_path, change, message):
    arguments = {
        "envs": {"exact": stay_or_leave(-1, 0.9), "sampled": lambda: gym.wrappers.ClipReward(Endless(), 0, 1)},
        "algorithms": {"named": ("QLearning", {"learning_rate": Linear(1, 0.1, 10)}), "made": with_rate(0.1)},
    }
    compare(**arguments, out=tmp_path, seeds=1)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        compare(**arguments | change, out=tmp_path)
    assert contents(tmp_path) == before


def test_a_run_that_another_comparison_has_stored_meanwhile_is_not_overwritten(tmp_path):
    mine = partial(compare, "GridWorld-v0", seeds=1, out=tmp_path)

    def overtaken(env, seed):
        mine({"label": Fixed})
        return Fixed(env, 1)

    with pytest.raises(ValueError, match="other conditions"):
        mine({"label": overtaken})
    assert mine({"label": Fixed}).failures.empty


def test_a_setting_that_names_a_file_stands_for_its_contents(tmp_path):
    def reader(env, seed, log):
        return Fixed(env)

    again = partial(compare, "GridWorld-v0", (reader, {"log": tmp_path / "log.csv"}), out=tmp_path)
    (tmp_path / "log.csv").write_text("one")
    assert again().runs.equals(again().runs)
    (tmp_path / "log.csv").write_text("two")
    with pytest.raises(ValueError, match="log differs"):
        again()


def test_labels_stay_inside_the_folder_and_apart(tmp_path):
    labels = ["../../up", "a/b", "a b", "A B", "", "é" * 300]
    compare({"/": stay_or_leave()}, dict.fromkeys(labels, Fixed), out=tmp_path / "out", seeds=1)
    assert [path.parents[1] for path in contents(tmp_path)] == [tmp_path / "out" / "runs"] * len(labels)


def test_a_damaged_file_is_named(tmp_path):
    compare("GridWorld-v0", Fixed, out=tmp_path)
    path = next(tmp_path.rglob("seed-1.npz"))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match=r"seed-1\.npz .* damaged"):
        compare("GridWorld-v0", Fixed, out=tmp_path)


def test_a_folder_of_version_1_is_resumed(tmp_path):
    before = contents(shutil.copytree(VERSION_1, tmp_path / "out"))
    algorithm = ("QLearning", {"learning_rate": 0.5, "exploration": EpsilonGreedy(0.2)})
    runs = compare({"leave": stay_or_leave()}, {"Q": algorithm}, seeds=1, out=tmp_path / "out").runs
    assert runs[["timesteps", "value", "regret"]].to_numpy().tolist() == [[20, -3, 0], [40, -3, 0]]
    assert contents(tmp_path / "out") == before
    with np.load(*before, allow_pickle=False) as stored:
        assert runs["seconds"].tolist() == stored["checkpoints"]["seconds"].tolist()


SCRIPT = """
import config
RATES = {"fast", "slow", "none"}
def helper(name):
    return name in RATES and config.RATE
class Mine(dict):
    _size = 3
    @property
    def rate(self):
        return [helper(name) for name in {"fast", "slow"}]
"""


def _fingerprint_of(script, rate=0.1):
    config = type(sys)("config")
    config.RATE = rate
    exec(script.replace("import config", ""), scope := {"__name__": "script", "config": config})
    return fingerprint(scope["Mine"])


def test_a_fingerprint_follows_all_that_the_code_reads():
    edits = ("= 3", "= 4"), ("none", "some"), (" and ", " or "), ("dict", "list"), ('{"fast", "slow"}', '{"fast"}')
    changed = [_fingerprint_of(SCRIPT, 0.2), *(_fingerprint_of(SCRIPT.replace(*edit)) for edit in edits)]
    assert len({_fingerprint_of(SCRIPT), *changed}) == 1 + len(changed)
    assert _fingerprint_of(f"# a comment\nUNUSED = 1\n{SCRIPT}") == _fingerprint_of(SCRIPT)


def test_a_fingerprint_takes_from_a_scripts_arguments_only_what_is_read():
    def of(**arguments):
        args = argparse.Namespace(**arguments)
        return fingerprint(lambda env, seed: QLearning(env, learning_rate=args.rate))

    assert of(rate=0.1, seeds=5) == of(rate=0.1, seeds=10) != of(rate=0.2, seeds=10)


def test_a_fingerprint_follows_a_module_that_is_imported_inside_a_function(tmp_path, monkeypatch):
    def factory(env, seed):
        from my_rates import RATE

        return QLearning(env, learning_rate=RATE)

    def of(rate):
        (tmp_path / "my_rates.py").write_text(f"RATE = {rate}")
        monkeypatch.syspath_prepend(tmp_path)
        return fingerprint(factory)

    assert of(0.1) == of(0.1) != of(0.2)


def test_a_fingerprint_is_the_same_in_every_process(tmp_path):
    (tmp_path / "config.py").write_text("RATE = 0.1")
    command = [sys.executable, "-c", f"{SCRIPT}\nfrom {fingerprint.__module__} import *\nprint(fingerprint(Mine))"]
    assert subprocess.check_output(command, cwd=tmp_path) == subprocess.check_output(command, cwd=tmp_path)


def test_a_network_counts_by_its_weights():
    import torch

    one, other = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    assert fingerprint(one) != fingerprint(other)
    other.load_state_dict(one.state_dict())
    assert fingerprint(one) == fingerprint(other)


VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from([0.5, "", "0", "None"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2),
    max_leaves=3,
)


@given(VALUES, VALUES)
def test_settings_have_equal_fingerprints_only_if_they_are_equal(one, other):
    assert (fingerprint(one) == fingerprint(other)) == (one == other)
