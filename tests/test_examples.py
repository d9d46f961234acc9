"""Each example makes its point in its quick mode. Those on torch agents are in tests/deep."""

from importlib import import_module

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, *, picture=True):
        results = import_module(f"examples.{name}").main(quick=True)
        assert (tmp_path / f"results/{name}.png").exists() == picture
        return results

    yield run
    plt.close("all")


def test_quick_start(run):
    first, _, last = run("quick_start", picture=False)["regrets"]
    assert first > last == 0


def test_baselines(run):
    regrets = run("baselines")
    assert np.isfinite(regrets["ModelBased"])
    assert regrets["ModelBased"] <= min(regrets["sb3:A2C"], regrets["sb3:DQN"])


def test_value_iteration(run):
    results = run("value_iteration")
    assert_allclose(results["third_sweep"][[2, 5]], [2.71, -8.47], atol=0.005)
    assert_allclose(results["values"], [8.1, 9, 10, 7.29, 8.1, -1.18, 6.561, 7.29, 6.561], atol=1e-6)


def test_q_learning_by_hand(run):
    assert_allclose(run("q_learning_by_hand", picture=False)["results"], [-5, 0.5, 0.5, 0.225, 0.975])


def test_cliff_walking(run):
    results = run("cliff_walking")
    assert results["QLearning"]["greedy"] == -13 > results["Sarsa"]["greedy"]
    assert results["Sarsa"]["learning"] > results["QLearning"]["learning"] + 15


def test_random_walk(run):
    best = run("random_walk")
    assert 1 < best["n"] < 32
    assert 0 < best["λ"] < 1


def test_model_based(run):
    steps = run("model_based")
    assert steps["ModelBased"] < steps["QLearning"]


def test_mountain_car(run):
    lengths = run("mountain_car")
    assert lengths["first"] == 200
    assert lengths["last"] < 140


def test_inventory(run):
    results = run("inventory", picture=False)
    assert_allclose(results["values"], [17.5318, 21.7213, 25.4442, 27.5318], atol=1e-4)
    assert_allclose(results["quarter"], np.array([67, 129, 194, 227]) / 16)
    assert results["gain"] == pytest.approx(2.204545, abs=1e-6)


def test_bus_engine(run):
    estimates = run("bus_engine")
    assert estimates == pytest.approx(
        {"replacement_cost": 10.075, "theta": 2.293, "log_likelihood": -163.584}, abs=1e-3
    )


def test_own_agent(run):
    regrets = run("own_agent")
    assert regrets["optimist"] == 0 < regrets["pessimist"]
