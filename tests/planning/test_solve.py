"""The promise of `solve`, against brute force in exact arithmetic and on the inputs that trip solvers up."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from gym_mdp import ConvergenceError, TabularMDP, bellman, evaluate, solve
from tests.planning.oracle import HUGE, METHODS, Dense, chain_model, models, moves_model

every_method = pytest.mark.parametrize("method", METHODS)


def assert_promise(model, solution, truth, tol=1e-6):
    assert np.abs(solution.values - truth).max() <= solution.error_bound + 1e-20 <= tol + 1e-20
    assert_allclose(model.values(solution.policy), solution.values, rtol=0, atol=tol)


def forest(gamma):
    waiting = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    return TabularMDP.from_arrays([waiting, [[1, 0, 0]] * 3], [[0, 0], [0, 1], [4, 2]], gamma=gamma)


@settings(max_examples=120)
@given(models(gammas=(0, 0.5, 0.99, 0.9999)))
def test_every_method_keeps_the_promise(model):
    mdp, truth = model.build(), model.optimum()
    for method in METHODS:
        solution = solve(mdp, method)
        assert_promise(model, solution, truth)
        assert_allclose(solution.q_values, model.q_values(truth), rtol=0, atol=1e-6)


@settings(max_examples=200)
@given(models(gammas=[1], rewards=(-3, -1, -1, 0, 0, 0, np.sqrt(0.1))))  # no gains and losses cancel
def test_every_method_keeps_the_promise_without_discount(model):
    mdp, truth = model.build(), model.optimum()
    for method in METHODS:
        if np.abs(truth).max() > HUGE:
            with pytest.raises(ValueError, match=r"state \d is unbounded"):
                solve(mdp, method)
        else:
            assert_promise(model, solve(mdp, method), truth)


@settings(max_examples=40)
@given(models(gammas=(0.5, 0.99, 1), rewards=(-3, -1, 0)))
def test_any_start_leads_to_the_answer(model):
    mdp, truth = model.build(), model.optimum()
    if np.abs(truth).max() < HUGE:
        guess = np.random.default_rng(0).normal(0, 100, mdp.n_states)
        uniform = mdp.action_mask / mdp.action_mask.sum(axis=1, keepdims=True)
        for method in METHODS:
            assert_promise(model, solve(mdp, method, initial_values=guess), truth)
            assert_promise(model, solve(mdp, method, initial_policy=model.mask.argmax(axis=1)), truth)
        assert_promise(model, solve(mdp, initial_policy=uniform), truth)


@settings(max_examples=30)
@given(models(gammas=(0, 0.5, 0.9)))
def test_each_iterate_has_a_true_bound_and_watching_changes_nothing(model):
    mdp, truth = model.build(), model.optimum()
    for method in METHODS:
        iterates = []
        watched, unwatched = solve(mdp, method, callback=iterates.append), solve(mdp, method)
        assert [iterate.iterations for iterate in iterates] == list(range(1, unwatched.iterations + 1))
        assert all(np.abs(iterate.values - truth).max() <= iterate.error_bound for iterate in iterates)
        assert_array_equal(watched.values, unwatched.values)


@every_method
def test_known_answers(method):
    assert_allclose(solve(forest(0.96), method).values, [74.6496, 78.1056, 82.1056], atol=1e-6)
    for name, value in ("FrozenLake8x8-v1", 0.41464), ("Taxi-v4", 6.32746), ("CliffWalking-v1", -12.2479):
        mdp = TabularMDP.from_env(name)
        assert mdp.initial @ solve(mdp, method).values == pytest.approx(value, abs=1e-5)


def test_value_iteration_shows_the_textbook_sweeps():
    mdp, iterates, values = forest(0.96), [], np.zeros(3)
    solve(mdp, "value_iteration", callback=iterates.append)
    for iterate in iterates:
        values = bellman(mdp, values)
        assert_array_equal(iterate.values, values)
    assert_allclose(iterates[3].values, [5.93, 9.39, 13.39], atol=0.005)


def test_gauss_seidel_uses_new_values_at_once():
    mdp, iterates = chain_model([[1, 0, 0], [1, 0, 0], [0, 1, 0]], [0, 1, 1], 0.5), []
    solve(mdp, "gauss_seidel", callback=iterates.append)
    assert_array_equal(iterates[0].values, [0, 1, 1.5])


def test_policy_iteration_shows_each_policy_with_its_exact_values():
    mdp, iterates = forest(0.9), []
    solve(mdp, "policy_iteration", initial_policy=[1, 1, 1], callback=iterates.append)
    assert_array_equal(iterates[0].policy, [1, 1, 1])
    for iterate in iterates:
        assert_allclose(bellman(mdp, iterate.values, iterate.policy), iterate.values, atol=1e-12)


@every_method
def test_a_span_rule_leaves_no_constant_error(method):
    mdp = chain_model([[0.75, 0.25], [0.25, 0.75]], [1, 3], 0.9)
    assert_allclose(solve(mdp, method).values, [200 / 11, 240 / 11], rtol=0, atol=1e-6)


@every_method
@pytest.mark.parametrize(("reward", "gamma", "value"), [(2, 0.75, 8), (2, 0, 2), (0, 0.75, 0), (0, 1, 0)])
def test_constant_rewards(method, reward, gamma, value):
    mdp = moves_model([[0, 1], [1, 0]], np.full(2, reward), gamma)
    assert_allclose(solve(mdp, method).values, value, rtol=0, atol=1e-6)


@every_method
def test_rounding_does_not_make_it_cycle(method):
    mdp = moves_model([[0, 1], [1, 0]], [[0.3, 0.1 + 0.2], [0.1 + 0.2, 0.3]], 0.9)
    assert_allclose(solve(mdp, method, max_iterations=500).values, 3, rtol=0, atol=1e-6)


@every_method
def test_a_difference_that_float32_would_lose(method):
    assert solve(moves_model([[0, 0]], [[1000, 1000.00001]], 0.9), method).policy == [1]


def two_cycle(rewards, gamma):
    return Dense(np.eye(2)[[[1], [0]]], np.array(rewards)[:, None], np.ones((2, 1), bool), np.zeros(2, bool), gamma)


@every_method
def test_a_tolerance_beyond_float64_gets_an_honest_bound(method):
    model = two_cycle([1.1e12, 0.9e12], 0.99)
    solution = solve(model.build(), method)
    assert np.abs(solution.values - model.optimum()).max() <= solution.error_bound < 20
    assert solution.error_bound > 1e-6


@every_method
def test_a_tolerance_that_only_careful_rounding_reaches(method):
    model = two_cycle([5000.1, 3000.7], 0.9999)  # one backup's rounding, times 1 / (1 - γ), is 400 tolerances
    assert_promise(model, solve(model.build(), method), model.optimum())


def test_values_that_overflow_are_refused():
    with pytest.raises(ValueError, match="overflow"):
        solve(two_cycle([1e307, 1.1e307], 0.99).build())


@pytest.mark.parametrize("gamma", [0.999, 1])
@pytest.mark.parametrize("method", ["value_iteration", "gauss_seidel", "modified_policy_iteration"])
def test_the_iteration_cap_is_an_error_that_carries_the_last_iterate(method, gamma):
    mdp = chain_model(np.eye(60, k=1), -np.ones(60), gamma, terminal_states=[59])
    with pytest.raises(ConvergenceError, match="after 2 iterations") as caught:
        solve(mdp, method, max_iterations=2)
    partial = pickle.loads(pickle.dumps(caught.value)).solution
    assert partial.iterations == 2
    assert 1e-6 < np.abs(partial.values - solve(mdp).values).max() <= partial.error_bound


def test_the_iteration_cap_is_exact_on_long_runs():
    with pytest.raises(ConvergenceError) as caught:
        solve(two_cycle([1, 0], 0.999).build(), "value_iteration", max_iterations=1234)
    assert caught.value.solution.values[0] == pytest.approx((1 - 0.999**1234) / (1 - 0.999**2), abs=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "vi"}, "unknown method 'vi'.*'value_iteration'"),
        ({"tol": 0}, "tol must be a positive"),
        ({"tol": np.nan}, "tol must be a positive"),
        ({"max_iterations": 0}, "max_iterations must be"),
        ({"horizon": -1}, "horizon must be"),
        ({"horizon": 10**10}, "needs more than"),
        ({"horizon": 2, "initial_values": [0, 0, 0]}, "starts from terminal_values"),
        ({"terminal_values": [0, 0, 0]}, "needs a horizon"),
        ({"temperature": -1}, "temperature must be"),
        ({"temperature": 1, "method": "linear_programming"}, "not a linear program"),
        ({"initial_values": [0, 0]}, r"must have shape \(3,\)"),
        ({"initial_values": [0, np.nan, 0]}, "state 1 has nan"),
        ({"initial_policy": [0, 2, 0]}, "state 1: action 2 is out of range"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        solve(forest(0.9), **options)


def test_an_environment_is_not_a_model():
    with pytest.raises(TypeError, match="from_env"):
        solve("GridWorld-v0")


def test_a_solution_predicts_and_shows_labels():
    labels = {"state_labels": [(0, 0), (0, 1)], "action_labels": ["stay", "move"]}
    solution = solve(moves_model([[0, 1], [1, 0]], [0, 1], 0.5, **labels))
    assert solution.predict(np.array(0)) == (1, None)
    assert_array_equal(solution.predict([1, 0, 0])[0], [0, 1, 1])
    assert_array_equal(solution.predict([0, 1], action_masks=[[1, 0], [1, 1]])[0], [0, 0])
    with pytest.raises(ValueError, match="state -1 is out of range"):
        solution.predict(-1)
    assert solution.to_frame().to_dict("list") == {
        "state": [(0, 0), (0, 1)],
        "action": ["move", "stay"],
        "value": [1, 2],
    }
    assert repr(solution).startswith("Solution(2 states, method='auto'")


@every_method
def test_the_last_iterate_is_the_result(method):
    iterates = []
    solution = solve(TabularMDP.from_env("GridWorld-v0"), method, callback=iterates.append)
    assert_array_equal(iterates[-1].values, solution.values)
    assert iterates[-1].error_bound == solution.error_bound


def test_value_iteration_goes_on_until_its_iterates_arrive():
    solution = solve(chain_model([[1]], [1], 0.5), "value_iteration", tol=0.01)
    assert (solution.iterations, solution.values[0]) == (8, 2 - 0.5**7)


@pytest.mark.parametrize("actions", [["stay", "move"], [7, 3], [(0, 0), (0, 1)]])
def test_a_frame_shows_no_action_in_a_terminal_state_and_is_still_a_policy(actions):
    mdp = moves_model([[0, 1], [1, 1]], [[0, 1], [0, 0]], 0.5, terminal_states=[1], action_labels=actions)
    frame = solve(mdp).to_frame()
    assert frame["action"].tolist() == [actions[1], None]
    assert evaluate(mdp, frame["action"]).value == evaluate(mdp, frame.set_index("state")["action"]).value == 1
    assert solve(mdp, horizon=2).to_frame()["action"].isna().tolist() == [False, True] * 2


def test_actions_by_time_need_a_horizon():
    with pytest.raises(ValueError, match="pass horizon=4"):
        evaluate(forest(0.9), solve(forest(0.9), horizon=4).policy)
