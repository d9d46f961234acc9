"""Finite horizons, the log-sum-exp equation and average reward."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, xlogy

from gym_mdp import ConvergenceError, TabularMDP, evaluate, solve, solve_average
from tests.planning.oracle import ALMOST_ONE, METHODS, chain_model, models, moves_model


def soft_maximum(model, q_values, temperature):
    return np.where(model.terminal, 0, temperature * logsumexp(q_values / temperature, axis=1))


@settings(max_examples=50)
@given(models())
def test_backward_induction(model):
    mdp, last = model.build(), np.arange(len(model.terminal)) * ~model.terminal
    hard, soft = (solve(mdp, horizon=4, terminal_values=last, temperature=temperature) for temperature in (0, 2))
    assert hard.values.shape == (5, mdp.n_states)
    assert_array_equal(hard.values[4], last)
    for time in range(4):
        q_values = model.q_values(hard.values[time + 1])
        assert_allclose(hard.q_values[time], q_values, atol=1e-10)
        assert_allclose(hard.values[time], q_values.max(axis=1), atol=1e-10)
        assert_allclose(hard.values[time], q_values[range(mdp.n_states), hard.policy[time]], atol=1e-10)
        assert_allclose(soft.values[time], soft_maximum(model, model.q_values(soft.values[time + 1]), 2), atol=1e-10)


def test_putermans_inventory():
    mdp, stages = TabularMDP.from_env("gym_mdp/Inventory-v0", gamma=1), []
    solution = solve(mdp, horizon=3, callback=stages.append)
    assert_allclose(solution.values[0], np.array([67, 129, 194, 227]) / 16)
    assert_array_equal(solution.policy[0], [3, 0, 0, 0])
    assert (solution.predict(0)[0], solution.predict(0, time=2)[0]) == (3, 0)
    assert [stage.horizon for stage in stages] == [1, 2, 3]
    assert_array_equal(solution.to_frame()["time"], np.repeat([0, 1, 2], 4))
    assert evaluate(mdp, solution).regret == 0


def test_a_horizon_of_zero():
    solution = solve(moves_model([[0]], [1], 1), horizon=0, terminal_values=[7])
    assert (solution.values.tolist(), solution.policy.shape, solution.q_values.shape) == ([[7]], (0, 1), (0, 1, 1))


def assert_soft_promise(model, solution, temperature):
    """Newton's method from the answer gives the truth, and its first step is what the probabilities earn."""
    chances, earned = solution.action_probabilities, []
    for _ in range(3):
        matrix, rewards = model.chain(chances)
        rewards = rewards - temperature * xlogy(chances, chances).sum(axis=1) * ~model.terminal
        earned.append(np.linalg.solve(np.eye(len(matrix)) - model.gamma * matrix, rewards))
        chances = np.exp((logits := model.q_values(earned[-1]) / temperature) - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
    assert_allclose(earned[0], solution.values, rtol=0, atol=1e-6)
    assert np.abs(solution.values - earned[-1]).max() <= solution.error_bound + 1e-9 <= 1e-6 + 1e-9


@settings(max_examples=40)
@given(models(gammas=(0, 0.5, 0.95)))
def test_every_method_solves_the_log_sum_exp_equation(model):
    for method in METHODS[:-1]:
        for temperature in 0.01, 3:
            assert_soft_promise(model, solve(model.build(), method, temperature=temperature), temperature)


@settings(max_examples=60)
@given(models(gammas=[1], rewards=(-3, -2)))
def test_log_sum_exp_without_discount(model):
    if model.optimum().min() > -1e9:
        assert_soft_promise(model, solve(model.build(), temperature=1), 1)
    else:
        with pytest.raises(ValueError, match="no policy is sure to end"):
            solve(model.build(), temperature=1)


def test_entropy_can_be_unbounded_but_an_unmarked_end_has_none():
    assert_allclose(solve(moves_model([[1, 1], [1, 1]], [1, 0], 1), temperature=1).values, [1 + np.log(2), 0])
    with pytest.raises(ConvergenceError, match=r"state 0 .* entropy for ever"):
        solve(moves_model([[0, 1], [1, 1]], [[0, 1], [0, 0]], 1), temperature=1)


def test_rusts_bus_engine_takes_a_few_newton_steps():
    solution = solve(TabularMDP.from_env("gym_mdp/BusEngine-v0"), temperature=1)
    replacing = solution.action_probabilities[[0, 30, 60, 89], 1]
    assert_allclose(replacing, [0.000042, 0.004348, 0.034521, 0.072705], atol=1e-6)
    assert solution.iterations < 15


def test_log_probabilities_survive_underflow():
    solution = solve(moves_model([[0, 0, 0]], [[0, -2000, -np.inf]], 0.5), temperature=1)
    assert_array_equal(solution.log_action_probabilities, [[0, -2000, -np.inf]])
    assert not hasattr(solve(solution.mdp), "action_probabilities")


def test_a_soft_solution_draws_its_probabilities():
    solution = solve(moves_model([[0, 0]], [[0, 2 * np.log(3)]], 0.5), temperature=2)
    assert solution.predict(np.zeros(40_000, int), deterministic=False)[0].mean() == pytest.approx(0.75, abs=0.02)
    assert solution.to_frame()["P(1)"][0] == pytest.approx(0.75)
    assert evaluate(solution.mdp, solution, deterministic=False).value == pytest.approx(3 * np.log(3))


@settings(max_examples=120)
@given(models(gammas=[1]))
def test_average_reward_against_brute_force(model):
    gains = model.optimum() * float(1 - ALMOST_ONE)
    if np.ptp(gains) > 1e-9:
        with pytest.raises(ValueError, match=r"gain differs between states.*state \d.*state \d"):
            solve_average(model.build())
        return
    solution = solve_average(model.build())
    assert_allclose(gains, solution.gain, atol=1e-10)
    assert_allclose(model.values(solution.policy) * float(1 - ALMOST_ONE), gains, atol=1e-10)
    assert_allclose(model.q_values(solution.bias).max(axis=1), solution.gain + solution.bias, atol=1e-8)


def test_a_periodic_chain_has_a_gain_and_a_centred_bias():
    solution = solve_average(chain_model([[0, 1], [1, 0]], [3, 1], 0.5))
    assert solution.gain == pytest.approx(2)
    assert_allclose(solution.to_frame()["bias"], [0.5, -0.5])
    assert solution.predict(1) == (0, None)


def test_the_bias_where_the_likeliest_start_is_a_rare_well():
    rising = np.where(np.arange(60) < 40, 0.375, 0.96875)  # a wide, shallow well beside a narrow, deep one
    transitions = np.diag(rising[:-1], 1) + np.diag(1 - rising[1:], -1)
    transitions += np.diag(1 - transitions.sum(axis=1))
    solution = solve_average(chain_model(transitions, np.arange(60), 1))
    earned = np.arange(60) + transitions @ solution.bias
    assert_allclose(earned, solution.gain + solution.bias, rtol=1e-12, atol=1e-9)


def test_average_reward_is_more_patient_than_any_discount():
    mdp = moves_model([[0, 1], [1, 0]], [[1, -1e9], [1.001, 0]], 0.9)
    assert_array_equal(solve_average(mdp).policy, [1, 0])


@pytest.mark.parametrize(("name", "gain"), [("Forest", 3.24), ("RiverSwim", 668.807339), ("Inventory", 2.204545)])
def test_known_gains(name, gain):
    assert solve_average(TabularMDP.from_env(f"gym_mdp/{name}-v0")).gain == pytest.approx(gain, abs=1e-6)
