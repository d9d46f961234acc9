"""Published values for each classic problem, or where marked, values computed independently."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gym_mdp import TabularMDP, evaluate, solve, solve_average

NORTH = 0


def model(name, **parameters):
    return gym.make(f"gym_mdp/{name}-v0", **parameters).unwrapped.mdp


def uniform(mdp):
    return np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)


def optimum_at_start(mdp, **options):
    return np.atleast_2d(solve(mdp, **options).values)[0] @ mdp.initial


def test_grid_world():
    mdp = model("GridWorld")
    corner, below, centre, lowest = map(mdp.state_index, [(3, 3), (3, 2), (2, 2), (3, 1)])
    assert (corner, below, centre, lowest) == (2, 5, 4, 8)
    assert mdp.action_labels == ("North", "South", "East", "West")
    assert (mdp.gamma, mdp.max_episode_steps) == (0.9, 100)
    assert_allclose(mdp.initial, 1 / 9)
    solution = solve(mdp)
    assert_allclose(solution.values, [8.1, 9, 10, 7.29, 8.1, -1.18, 6.561, 7.29, 6.561], atol=1e-6)
    expected = [[10, -0.06, 10, 9.1], [-1.18, -4.1, -11.06, -2.71], [8.1, 6.56, -1.06, 6.56]]
    assert_allclose(solution.q_values[[corner, below, centre]], expected, atol=0.01)
    expected = [[2.71, -7.35, 2.71, 1.81], [-8.47, -10, -18.35, -10]]
    assert_allclose(solve(mdp, horizon=3).q_values[0, [corner, below]], expected, atol=0.005)
    for horizon, expected in (2, [1.9, -9.28, -9]), (6, [4.69, -7.05, -6.77]), (None, [10, -2.8, -2.52]):
        values = np.atleast_2d(evaluate(mdp, np.full(9, NORTH), horizon=horizon).values)[0]
        assert_allclose(values[[corner, below, lowest]], expected, atol=0.005)


def test_jump_grid():
    mdp = model("JumpGrid")
    random, best = (values.reshape(5, 5)[[0, -1]] for values in (evaluate(mdp, uniform(mdp)).values, solve(mdp).values))
    assert_allclose(random, [[3.3, 8.8, 4.4, 5.3, 1.5], [-1.9, -1.3, -1.2, -1.4, -2.0]], atol=0.05)
    assert_allclose(best, [[22.0, 24.4, 22.0, 19.4, 17.5], [14.4, 16.0, 14.4, 13.0, 11.7]], atol=0.05)


def test_corner_grid():
    mdp = model("CornerGrid")
    expected = [0, -14, -20, -22, -14, -18, -20, -20, -20, -20, -18, -14, -22, -20, -14, 0]
    assert_allclose(evaluate(mdp, uniform(mdp)).values, expected, atol=1e-6)


def test_car_rental():
    mdp, policies = model("CarRental"), []
    never_move = np.full(mdp.n_states, mdp.action_labels.index(0))
    solution = solve(mdp, "policy_iteration", initial_policy=never_move, callback=lambda it: policies.append(it.policy))
    values = solution.values[[mdp.state_index((cars, cars)) for cars in (0, 10, 20)]]
    assert_allclose(values, [421.4141, 574.9483, 636.9896], atol=1e-4)  # computed
    assert len({policy.tobytes() for policy in policies} - {never_move.tobytes()}) == 4


def test_gambler():
    mdp = model("Gambler")
    solution = solve(mdp)
    assert_allclose(solution.values[[1, 25, 50, 75]], [0.002066, 0.16, 0.4, 0.64], atol=1.5e-6)
    assert_allclose(evaluate(mdp, solution.policy).values, solution.values, atol=1e-6)
    assert_array_equal(np.flatnonzero(mdp.action_mask[97]), [1, 2, 3])


def test_random_walk():
    assert_allclose(solve(model("RandomWalk")).values[1:-1], np.arange(1, 6) / 6, atol=1e-6)
    long = model("RandomWalk", n_states=19, left_reward=-1)
    assert_allclose(solve(long).values[1:-1], np.arange(-9, 10) / 10, atol=1e-6)
    assert long.initial[10] == 1


@pytest.mark.parametrize(
    ("name", "parameters", "value"),
    [("WindyGrid", {}, -15), ("WindyGrid", {"king_moves": True}, -7), ("Cliff", {}, -13), ("DynaMaze", {}, 0.95**13)],
)
def test_shortest_paths(name, parameters, value):
    assert optimum_at_start(model(name, **parameters)) == pytest.approx(value, abs=1e-6)


def test_exploring_beside_the_cliff():
    """Both figures are computed."""
    mdp = model("Cliff")

    def epsilon_greedy(q_values):
        best = np.isclose(q_values, q_values.max(axis=1, keepdims=True))
        return evaluate(mdp, 0.9 * best / best.sum(axis=1, keepdims=True) + 0.025)

    evaluation = epsilon_greedy(solve(mdp).q_values)
    assert evaluation.value == pytest.approx(-50.80, abs=0.005)
    for _ in range(20):
        evaluation = epsilon_greedy(evaluation.q_values)
    assert evaluation.value == pytest.approx(-20.71, abs=0.005)


def test_maximization_bias():
    mdp = model("MaximizationBias")
    assert_allclose(solve(mdp).q_values[mdp.state_index("A"), :2], [-0.1, 0], atol=1e-6)
    assert mdp.action_mask[:2].sum(axis=1).tolist() == [2, 10]
    chances, _, rewards, ends = np.transpose(mdp.outcomes("B", 7))
    assert (chances @ rewards, chances @ (rewards + 0.1) ** 2, ends.min()) == pytest.approx((-0.1, 1, 1))


def test_four_by_three():
    expected = [0.8516, 0.9078, 0.9578, 0, 0.8016, 0, 0.7003, 0, 0.7453, 0.6953, 0.6514, 0.4279]
    assert_allclose(solve(model("FourByThree")).values, expected, atol=6e-5)


def test_forest():
    mdp = model("Forest")
    assert_allclose(solve(mdp).values, [26.244, 29.484, 33.484], atol=1e-6)
    assert_allclose(solve(mdp, horizon=3).values[0], [2.6973, 5.9373, 9.9373])
    assert_allclose(solve_average(mdp).gain, 3.24, atol=1e-6)
    assert_allclose(solve(model("Forest", gamma=0.96)).values, [74.6496, 78.1056, 82.1056], atol=1e-6)  # computed


def test_river_swim():
    """Both figures are computed."""
    assert solve(model("RiverSwim")).values[0] == pytest.approx(6137.931464, abs=2e-6)
    assert_allclose(solve_average(model("RiverSwim")).gain, 668.807339, atol=2e-6)


def test_inventory():
    short = solve(model("Inventory", gamma=1), horizon=3)
    assert_allclose(short.values[0], np.array([67, 129, 194, 227]) / 16)
    assert_array_equal(short.policy[0], [3, 0, 0, 0])
    assert_allclose(solve(model("Inventory")).values, [17.5318, 21.7213, 25.4442, 27.5318], atol=6e-5)  # computed
    assert_allclose(solve_average(model("Inventory")).gain, 2.204545, atol=2e-6)


def test_job_search():
    mdp = model("JobSearch")
    solution = solve(mdp)
    assert 0.01 * solution.q_values[0, 0] == pytest.approx(47.3164997665, abs=1e-7)
    assert [solution.policy[mdp.state_index(("offer", wage))] for wage in (47, 48)] == [0, 1]


def test_bus_engine():
    chances = solve(model("BusEngine"), temperature=1).action_probabilities[[0, 30, 60, 89], 1]
    assert_allclose(chances, [0.000042, 0.004348, 0.034521, 0.072705], atol=1e-6)  # computed


def test_bandit():
    mdp = model("Bandit", probabilities=[0.1, 1, 0.4, 0])
    assert_allclose(solve(mdp).q_values, [[0.1, 1, 0.4, 0]])
    assert {outcome.reward for outcome in mdp.outcomes(0, 2)} == {0, 1}


@pytest.mark.parametrize(
    ("env_id", "gamma", "horizon", "value"),
    [
        ("FrozenLake-v1", None, None, 0.54203),
        ("FrozenLake8x8-v1", None, None, 0.41464),
        ("Taxi-v4", None, None, 6.32746),
        ("CliffWalking-v1", None, None, -12.2479),
        ("FrozenLake-v1", 1, None, 0.8235),
        ("FrozenLake-v1", 1, 100, 0.7442),
        ("Taxi-v4", 1, 200, 7.93),
    ],
)
def test_gymnasiums_own(env_id, gamma, horizon, value):
    assert optimum_at_start(TabularMDP.from_env(env_id, gamma=gamma), horizon=horizon) == pytest.approx(value, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("Gambler", {"heads": 1.2}, "heads must be a number from 0 to 1"),
        ("Forest", {"n_states": 1}, "n_states must be a whole number"),
        ("Forest", {"gamma": 2}, "gamma must be a number from 0 to 1"),
        ("Bandit", {"probabilities": []}, "probabilities must be a list"),
        ("Inventory", {"demand": [0.5, 0.4]}, "sum to 0.9"),
        ("CarRental", {"max_cars": 3}, "max_move must be at most 3"),
        ("CarRental", {"requests": (3, -1)}, "requests must be two means"),
        ("JobSearch", {"wages": [1, 2], "probabilities": [1]}, "2 wages and 1 probabilities"),
    ],
)
def test_bad_parameters(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        model(name, **parameters)


@pytest.mark.parametrize(("name", "size"), [("Gambler", "goal"), ("Inventory", "capacity"), ("CarRental", "max_cars")])
def test_a_size_that_cannot_be_built_is_refused_at_once(name, size):
    with pytest.raises(ValueError, match=f"{size} must be at most"):
        gym.make(f"gym_mdp/{name}-v0", **{size: 10**6})
