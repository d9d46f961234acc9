import importlib
import math
import os
import random
import signal
import sys
import threading
from functools import partial

import gymnasium as gym
import pytest

import agents
from agents import QLearning
from agents.experiments import workers
from tests.experiments.helpers import Broken, Careless, Endless, Fixed, assert_same_scores, stay_or_leave

compare = partial(agents.compare, total_timesteps=200, checkpoints=2, seeds=2, max_eval_steps=20)
small = partial(compare, "GridWorld-v0", seeds=4)


@pytest.fixture(scope="module")
def mixed():
    """Our agent, a baseline and two of a user's, on an exact environment and on one that only this process knows."""
    gym.register("Endless-v0", f"{Endless.__module__}:Endless", max_episode_steps=20)
    algorithms = ["QLearning", ("sb3:A2C", {"n_steps": 50}), Careless, Broken]
    comparison = partial(compare, ["GridWorld-v0", "Endless-v0"], algorithms)
    yield comparison, comparison(n_jobs=1)
    del gym.registry["Endless-v0"]


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=2, scheduler_kwargs={"dashboard": False}, **loopback) as cluster:
        yield cluster


def killed_once(marker):
    def factory(env, seed):
        if seed == 2 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return QLearning(env, seed=seed)

    return {"QLearning": factory}


def test_processes_give_the_serial_scores(mixed):
    comparison, serial = mixed
    parallel = comparison(n_jobs=2)
    assert_same_scores(parallel, serial)
    assert parallel.failures["agent"].tolist() == ["Broken"] * 2


@pytest.mark.parametrize(("patience", "sent"), [(math.inf, []), (0, [4])])
def test_short_runs_go_to_workers_only_once_they_have_taken_a_while(monkeypatch, patience, sent):
    counts, in_processes = [], workers._in_processes
    monkeypatch.setattr(workers, "_START_SECONDS", patience)
    monkeypatch.setattr(workers, "_worker_count", lambda n_jobs: n_jobs or 2)
    monkeypatch.setattr(workers, "_in_processes", lambda *work: counts.append(len(work[0])) or in_processes(*work))
    assert_same_scores(small("QLearning"), small("QLearning", n_jobs=1))
    assert counts == sent


def test_a_cluster_gives_the_serial_scores(mixed, cluster):
    comparison, serial = mixed
    on_cluster = comparison(cluster=cluster.scheduler_address)
    assert_same_scores(on_cluster, serial)
    assert on_cluster.failures["error"].equals(serial.failures["error"])


def test_dask_leaves_the_global_generator_to_the_run(cluster):
    def factory(env, seed):
        from dask.sizeof import sizeof

        sizeof(list(range(100)))  # it samples the list, and a worker calls it whenever another task has ended
        assert random.getstate() == random.Random(seed).getstate()
        return Fixed(env)

    assert small(factory, cluster=cluster.scheduler_address).failures.empty


def test_a_killed_process_loses_nothing(tmp_path):
    assert_same_scores(small(killed_once(tmp_path / "killed"), n_jobs=2), small("QLearning", n_jobs=1))
    assert (tmp_path / "killed").exists()


def test_a_killed_cluster_worker_loses_nothing_and_the_client_stays_open(tmp_path, cluster):
    with cluster.get_client() as client:
        assert_same_scores(small(killed_once(tmp_path / "killed"), cluster=client), small("QLearning", n_jobs=1))
        assert client.submit(abs, -1).result() == 1
    assert (tmp_path / "killed").exists()


def test_a_run_that_always_kills_its_process_fails_alone():
    result = small(lambda env, seed: os._exit(1) if seed == 1 else QLearning(env, seed=seed), n_jobs=2)
    assert result.runs["seed"].unique().tolist() == [0, 2, 3]
    assert "process died" in result.failures["error"].item()


def test_workers_run_a_script_as_it_is_now(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    values = []
    for action in 0, 1:
        source = f"from {Fixed.__module__} import Fixed\ndef make(env, seed): return Fixed(env, {action})"
        (tmp_path / "edited.py").write_text(source)
        script = importlib.reload(importlib.import_module("edited"))
        values += compare(stay_or_leave(gamma=0.5), script.make, n_jobs=2).runs["value"].tolist()
    del sys.modules["edited"]
    assert values == pytest.approx([-2] * 4 + [-3] * 4)


def test_what_cannot_reach_a_worker_gets_a_clear_error():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="n_jobs=1"):
        small(lambda env, seed: lock and QLearning(env), n_jobs=2)
