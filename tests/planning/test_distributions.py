"""`occupancy`, `stationary_distribution`, `policy_gradient` and `simulate`."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from gym_mdp import TabularMDP, evaluate, occupancy, policy_gradient, simulate, solve, stationary_distribution
from tests.planning.oracle import chain_model, models, moves_model, random_probabilities


@settings(max_examples=80)
@given(models())
def test_occupancy_is_the_value_of_being_in_each_state(model):
    mdp, chances = model.build(), random_probabilities(model.mask)
    payments = [model._replace(rewards=np.outer(row, np.ones(mdp.n_actions))) for row in np.eye(mdp.n_states)]
    truth = np.array([mdp.initial @ paid.values(chances) for paid in payments])
    going = ~model.terminal
    assert_allclose(occupancy(mdp, chances)[going], np.where(truth > 1e20, np.inf, truth)[going], rtol=1e-9, atol=1e-20)


@settings(max_examples=80)
@given(models())
def test_stationary_distribution_is_the_limit_with_restarts(model):
    mdp, chances = model.build(), random_probabilities(model.mask)
    matrix = model.chain(chances)[0]
    lazy = (np.eye(mdp.n_states) + matrix + np.outer(1 - matrix.sum(axis=1), mdp.initial)) / 2
    assert_allclose(stationary_distribution(mdp, chances), mdp.initial @ np.linalg.matrix_power(lazy, 2**20), atol=1e-8)


def test_a_queue_whose_far_end_is_hardly_ever_reached():
    transitions = 0.25 * np.eye(200, k=-1) + 0.75 * np.eye(200, k=1)
    transitions[0, 0], transitions[-1, -1] = 0.25, 0.75
    truth = 3.0 ** np.arange(-199, 1)
    shares = stationary_distribution(chain_model(transitions, np.zeros(200), 1), [0] * 200)
    assert_allclose(shares, truth / truth.sum(), atol=1e-14)


@pytest.mark.parametrize("size", [60, 200])
def test_two_wells_that_hardly_ever_exchange(size):
    rising = np.where(np.arange(size) < size // 2, 0.125, 0.875)
    transitions = np.diag(rising[:-1], 1) + np.diag(1 - rising[1:], -1)
    transitions[0, 0] = transitions[-1, -1] = 0.875
    truth = np.cumprod([1, *(rising[:-1] / (1 - rising[1:]))])
    shares = stationary_distribution(chain_model(transitions, np.zeros(size), 1), [0] * size)
    assert_allclose(shares, truth / truth.sum(), rtol=1e-10)


@pytest.mark.parametrize("horizon", [None, 4])
@settings(max_examples=30)
@given(models(gammas=(0, 0.5, 0.9, 1), rewards=(-3, -1, 0, 2)))
def test_policy_gradient_matches_finite_differences(horizon, model):
    mdp, logits = model.build(), np.random.default_rng(0).normal(size=model.mask.shape)

    def value(logits):
        return evaluate(mdp, softmax(np.where(mdp.action_mask, logits, -np.inf), axis=1), horizon=horizon).value

    if not np.isfinite(value(logits)):
        with pytest.raises(ValueError, match="pass a horizon"):
            policy_gradient(mdp, logits)
        return
    nudges = 1e-5 * np.eye(logits.size).reshape(-1, *logits.shape)
    slopes = [(value(logits + nudge) - value(logits - nudge)) / 2e-5 for nudge in nudges]
    assert_allclose(policy_gradient(mdp, logits, horizon=horizon).ravel(), slopes, rtol=1e-5, atol=1e-6)


def test_bad_logits_are_named():
    mdp = moves_model([[0, 0]], [1], 0.5)
    with pytest.raises(ValueError, match=r"shape \(1, 2\)"):
        policy_gradient(mdp, [0, 0])
    with pytest.raises(ValueError, match="state 0 has"):
        policy_gradient(mdp, [[0, np.nan]])


def test_a_log_agrees_with_the_exact_return_and_gives_the_model_back():
    world = TabularMDP.from_env("GridWorld-v0")
    chances = np.tile([0.4, 0.3, 0.2, 0.1], (9, 1))
    log = simulate(world, chances, episodes=2000, seed=0)
    returns = log.groupby("episode")["reward"].sum()
    assert returns.mean() == pytest.approx(evaluate(world, chances).episode_return, abs=4 * returns.sem())
    assert_array_equal(log["truncated"], log["step"] == 99)
    assert_array_equal(log["state"][log["step"] > 0], log["next_state"][~log["truncated"]])
    assert_allclose(solve(TabularMDP.from_transitions(log, gamma=0.9)).values, solve(world).values, atol=0.05)
    assert log.equals(simulate(world, chances, episodes=2000, seed=0))


def test_episodes_stop_at_an_ending_or_at_the_limit():
    mdp = moves_model([[0, 1], [1, 1]], [[-1, 5], [0, 0]], 1, terminal_states=[1])
    assert simulate(mdp, [1, 0], episodes=2).to_numpy().tolist() == [[n, 0, 0, 1, 5, 1, True, False] for n in (0, 1)]
    assert simulate(mdp, [0, 0], episodes=1, max_steps=3)["truncated"].tolist() == [False, False, True]
    with pytest.raises(ValueError, match=r"state 0 .* may never end.*max_steps"):
        simulate(mdp, [0, 0], episodes=1)
    with pytest.raises(ValueError, match="more than 100,000,000 rows"):
        simulate(mdp, [1, 0], episodes=10**9)


def test_a_policy_with_a_horizon_is_followed_through_time():
    mdp = moves_model([[0, 1], [1, 1]], [[1, 5], [0, 0]], 1, terminal_states=[1])
    assert simulate(mdp, solve(mdp, horizon=3), episodes=1)["action"].tolist() == [0, 0, 1]
