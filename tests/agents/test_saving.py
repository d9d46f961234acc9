import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from operator import methodcaller
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import agents
from agents import Agent, Boltzmann, DynaQ, EpsilonGreedy, Linear, QLearning, Sarsa, SarsaLambda, TDLambda, TileCoding
from gym_mdp.archive import read_archive, write_archive
from tests.agents.toys import random_env

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSION_1 = ["QLearning", "DoubleQLearning", "NStepSarsa", "SarsaLambda", "ModelBased"]


def as_in_the_fixture(name):
    """Each fixture is this agent after `learn(1_050)`."""
    settings = {"learning_rate": Linear(0.5, 0.1, 2_000), "exploration": EpsilonGreedy(0.2)}
    return getattr(agents, name)("GridWorld-v0", seed=7, **settings)


@pytest.mark.parametrize("name", VERSION_1)
def test_version_1_opens_and_goes_on(name):
    loaded, fresh = Agent.load(FIXTURES / f"agent-v1-{name}.zip", "GridWorld-v0"), as_in_the_fixture(name)
    assert (loaded.num_timesteps, len(loaded.history), loaded.learning_rate) == (1_050, 10, fresh.learning_rate)
    assert loaded.learn(450, reset_num_timesteps=False).q_values == pytest.approx(fresh.learn(1_500).q_values, abs=1e-5)


def test_settings_come_back_as_last_assigned_unless_replaced(tmp_path):
    agent = SarsaLambda("FrozenLake-v1", lam=0.5, features=sp.eye(16), gamma=0.7).learn(100)
    agent.exploration = Boltzmann(Linear(2, 1, 9))
    agent.save(tmp_path / "a")
    loaded = SarsaLambda.load(tmp_path / "a", lam=0.25)
    assert (loaded.lam, loaded.gamma, loaded.exploration) == (0.25, 0.7, agent.exploration)
    with pytest.raises(ValueError, match="without an environment"):
        loaded.learn(1)
    loaded.set_env("FrozenLake-v1")
    assert loaded.learn(5).lifetime_steps == 105


def test_a_function_is_asked_for_again(tmp_path):
    agent = TDLambda("MountainCar-v0", policy=lambda observation: 0, features=TileCoding(low=[-1, -0.1])).learn(50)
    agent.save(tmp_path / "a")
    with pytest.raises(ValueError, match=r"load\(path, policy=\.\.\.\)"):
        TDLambda.load(tmp_path / "a")
    loaded = TDLambda.load(tmp_path / "a", "MountainCar-v0", policy=lambda observation: 0)
    assert loaded.state_values([-0.5, 0]) == agent.state_values([-0.5, 0]) < 0
    assert loaded.learn(250, reset_num_timesteps=False).history.lengths.tolist() == [200]


def test_a_count_model_that_has_grown_is_saved_whole(tmp_path):
    agent = DynaQ("Taxi-v4", planning_steps=1, seed=0).learn(30_000)
    agent.save(tmp_path / "a")
    for one in (loaded := DynaQ.load(tmp_path / "a", "Taxi-v4")), agent:
        one.learn(1_000, reset_num_timesteps=False)
    assert_array_equal(loaded.q_values, agent.q_values)


def test_masks_follow_the_environment_that_is_given(tmp_path):
    QLearning(random_env(0, masked=True)).learn(100).save(tmp_path / "a")
    for env in random_env(0), random_env(5, masked=True):
        agent = QLearning.load(tmp_path / "a", env).learn(100)
        assert_array_equal(np.isfinite(agent.q_values), env.unwrapped.mdp.action_mask)


def test_a_wrong_damaged_or_newer_file_is_named(tmp_path):
    path = tmp_path / "a.zip"
    QLearning("GridWorld-v0").save(path)
    with pytest.raises(ValueError, match="holds a QLearning"):
        Sarsa.load(path)
    with pytest.raises(ValueError, match="spaces"):
        QLearning.load(path, gym.make("FrozenLake-v1"))
    header, arrays = read_archive(path, "agent", 1)
    for changes, problem in [
        ({"version": 2}, "upgrade gym-mdp"),
        ({"state": {"system": {"list": ["ls"]}}}, "damaged"),
        ({"state": {"dict": []}}, "damaged"),
        ({"class": "compare"}, "holds a compare"),
    ]:
        write_archive(path, "agent", 1, header | changes, arrays)
        with pytest.raises(ValueError, match=problem):
            Agent.load(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged"):
        Agent.load(path)


@pytest.mark.skipif(os.name == "nt", reason="signals")
def test_a_save_that_is_killed_half_way_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "a.zip"
    QLearning("GridWorld-v0", initial_values=3).save(path)
    program = """
import os, signal, sys
import numpy as np
from agents import QLearning

def write_half(file, *args, **kwargs):
    file.write(b"half")
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)

np.savez = write_half
QLearning("GridWorld-v0").save(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", program, path], check=False).returncode == -9
    assert (QLearning.load(path).q_values == 3).all()


def test_an_agent_travels_to_a_worker_and_back():
    agent = QLearning("FrozenLake-v1", seed=0).learn(500)
    go_on = methodcaller("learn", 500, reset_num_timesteps=False)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(pool.submit(go_on, agent).result().q_values, go_on(agent).q_values)


def test_a_seed_given_to_load_starts_another_run(tmp_path):
    QLearning("GridWorld-v0", seed=0).learn(50).save(tmp_path / "a")
    first, again, other = (QLearning.load(tmp_path / "a", "GridWorld-v0", seed=s, device="cpu") for s in (1, 1, 2))
    assert_array_equal(first.learn(200).q_values, again.learn(200).q_values)
    assert (first.q_values != other.learn(200).q_values).any()
