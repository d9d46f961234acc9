"""γ = 1, where policies that never end get in the way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import eye_array

from gym_mdp import ConvergenceError, TabularMDP, evaluate, solve
from tests.planning.oracle import METHODS, chain_model, moves_model

every_method = pytest.mark.parametrize("method", METHODS)


def stay_or_exit(stay, leave, **options):
    return moves_model([[0, 1], [1, 1]], [[stay, leave], [0, 0]], 1, state_labels=["here", "out"], **options)


@every_method
@pytest.mark.parametrize("marked", [["out"], None])
@pytest.mark.parametrize(("stay", "leave", "value", "action"), [(-1, -3, -3, 1), (0, 1, 1, 1), (0, -1, 0, 0)])
def test_staying_or_leaving(method, marked, stay, leave, value, action):
    solution = solve(stay_or_exit(stay, leave, terminal_states=marked), method, initial_policy=[0, 0])
    assert_allclose(solution.values, [value, 0], atol=1e-12)
    assert solution.policy[0] == action


@every_method
def test_a_chain_of_costs(method):
    mdp = chain_model(np.eye(4, k=1), [-2, -2, -2, 0], 1, terminal_states=[3])
    assert_allclose(solve(mdp, method).values, [-6, -4, -2, 0], atol=1e-12)


@every_method
def test_frozen_lake_is_crossed_surely(method):
    mdp = TabularMDP.from_env("FrozenLake8x8-v1", gamma=1)
    solution = solve(mdp, method)
    assert abs(solution.values[0] - 1) <= solution.error_bound <= 1e-6
    assert evaluate(mdp, solution).value == pytest.approx(1, abs=1e-9)


@every_method
def test_a_loop_that_pays_is_refused_by_name(method):
    with pytest.raises(ConvergenceError, match=r"state 'here' is unbounded.*collect reward for ever"):
        solve(stay_or_exit(1, 5), method)


def test_a_tiny_reward_on_a_long_way_counts():
    transitions = [[[0, 1], [1 - 1e-7, 1e-7]], [[0, 1], [0, 1]]]
    mdp = TabularMDP.from_arrays(transitions, [[0, 1e-10], [0, 0]], gamma=1, order="sas", terminal_states=[1])
    assert solve(mdp, initial_policy=[0, 0]).values[0] == pytest.approx(1e-3)


@every_method
@pytest.mark.parametrize("start", [None, [0] * 41])
def test_ties_go_to_the_quick_way(method, start):
    """Both ways are sure to reach the goal, but drifting away from it takes 1e19 steps."""
    up, down = np.eye(41, k=1), np.eye(41, k=-1)
    up[-1, -1] = 1
    transitions = np.array([0.75 * up + 0.25 * down, 0.25 * up + 0.75 * down])
    mdp = TabularMDP.from_arrays(transitions, transitions[:, :, 0].T, gamma=1, terminal_states=[0])
    solution = solve(mdp, method, initial_policy=start)
    assert np.abs(solution.values[1:] - 1).max() <= solution.error_bound <= 1e-6


def test_a_long_random_walk_is_within_the_tolerance():
    """Rounding over its 375,000 steps could add up to 1e-3. Thirds do not even sum to 1 in float64."""
    steps = sum(eye_array(1001, k=offset) for offset in (-1, 0, 1)) / 3
    solution = solve(TabularMDP.from_arrays(steps, np.full(1001, -2), gamma=1, terminal_states=[0, 1000]))
    truth = -3 * np.arange(1001) * np.arange(1001)[::-1]
    assert np.abs(solution.values - truth).max() <= solution.error_bound <= 1e-6


def test_gains_and_losses_that_cancel_are_refused_only_where_they_matter():
    def swing(leave):
        return moves_model([[1, 2], [0, 2], [2, 2]], [[1, leave], [-1, leave], [0, 0]], 1)

    assert_allclose(solve(swing(5)).values, [6, 5, 0])
    with pytest.raises(ValueError, match="cancel for ever"):
        solve(swing(-5))


def test_a_trap_is_an_error_to_solve_but_leaves_regret_defined():
    mdp = moves_model([[1, 2], [1, 1], [2, 2]], [[0, -4], [-1, -1], [0, 0]], 1, initial=0)
    with pytest.raises(ValueError, match=r"state 1 .* no policy is sure to end"):
        solve(mdp)
    assert (evaluate(mdp, [1, 0, 0]).optimal_value, evaluate(mdp, [1, 0, 0]).regret) == (-4, 0)
    assert evaluate(mdp, [0, 0, 0]).regret == np.inf
    assert evaluate(mdp.replace(initial=1), [0, 0, 0]).regret == 0


def test_policies_that_never_end():
    cliff = evaluate(TabularMDP.from_env("CliffWalking-v1", gamma=1), np.full(48, 3))
    assert (cliff.value, cliff.episode_return, cliff.regret) == (-np.inf, -np.inf, np.inf)
    assert not np.isnan(cliff.q_values).any()
    assert cliff.q_values[35, 2] == -1  # stepping into the goal ends, whatever the policy would do there
    lake = evaluate(TabularMDP.from_env("FrozenLake-v1", gamma=1), np.full(16, 3))
    assert (lake.value, lake.regret) == (0, pytest.approx(0.8235, abs=1e-4))


def test_endless_gains_and_losses_never_make_nan():
    mdp = chain_model([[0, 0.5, 0.5, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0]], [0, 1, -1, 0], 1)
    evaluation = evaluate(mdp, [0, 0, 0, 0])
    assert_array_equal(evaluation.values, [-np.inf, np.inf, -np.inf, np.inf])
    assert_array_equal(evaluation.q_values[:, 0], evaluation.values)
    assert evaluation.value == -np.inf


@pytest.mark.parametrize("length", [40, 120])
def test_a_walk_against_the_drift_takes_its_exact_time(length):
    transitions = 0.75 * np.eye(length + 1, k=1) + 0.25 * np.eye(length + 1, k=-1)
    transitions[-1, -1] = 0.75
    mdp = chain_model(transitions, -np.ones(length + 1), 1, terminal_states=[0])
    assert evaluate(mdp, lambda state: 0).values[1] == pytest.approx(-2.0 * (3**length - 1), rel=1e-12)
