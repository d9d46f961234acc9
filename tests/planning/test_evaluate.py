"""`evaluate` for every form of policy, and `bellman`."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import eye_array

from gym_mdp import TabularMDP, bellman, evaluate, solve
from tests.planning.oracle import HUGE, models, moves_model, random_probabilities

CROOKED = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])  # square, so a wrong axis gives the right shape


@pytest.fixture
def mdp():
    labels = {"state_labels": "xyz", "action_labels": "abc"}
    return moves_model([[0, 1, 2]] * 3, np.arange(9).reshape(3, 3) ** 2, 0.5, **labels)


@pytest.fixture
def masked():
    return moves_model([[0] * 5], [[-np.inf, 1, -np.inf, 3, -np.inf]], 0)


@settings(max_examples=150)
@given(models(rewards=(-3, -1, 0, 0, 0.5, 1, 250)))
def test_values_against_exact_arithmetic(model):
    mdp, chances = model.build(), random_probabilities(model.mask)
    for policy in chances, chances.argmax(axis=1):
        truth, evaluation = model.values(policy), evaluate(mdp, policy)
        finite = np.isfinite(evaluation.values)
        assert_allclose(evaluation.values[finite], truth[finite], rtol=1e-10, atol=1e-9)
        assert (evaluation.values[truth < -HUGE] == -np.inf).all()
        assert (truth[evaluation.values == np.inf] > HUGE).all()
        if np.abs(truth).max() < HUGE and finite.all():
            assert_allclose(evaluation.q_values, model.q_values(truth), rtol=1e-10, atol=1e-9)
            assert evaluation.value == pytest.approx(mdp.initial @ truth, abs=1e-9)


@settings(max_examples=60)
@given(models(rewards=(-3, -0.1, -0.2, -0.3, 0, 0)))
def test_regret_is_exactly_zero_for_every_optimal_policy(model):
    mdp = model.build()
    values = {tuple(policy): mdp.initial @ model.values(policy) for policy in model.policies()}
    best = max(values.values())
    for policy, value in values.items():
        regret = evaluate(mdp, policy).regret
        if value == best or best < -HUGE:
            assert regret == 0
        else:
            assert regret == (np.inf if value < -HUGE else pytest.approx(best - value, abs=1e-6))


@settings(max_examples=40)
@given(models())
def test_horizons_and_episode_returns(model):
    mdp, chances = model.build(max_episode_steps=7), random_probabilities(model.mask)
    matrix, rewards = model.chain(chances)

    def total(steps, gamma):
        return sum(np.linalg.matrix_power(gamma * matrix, time) @ rewards for time in range(steps))

    short = evaluate(mdp, chances, horizon=3)
    assert_allclose(short.values[:3], [total(steps, model.gamma) for steps in (3, 2, 1)], atol=1e-9)
    assert short.optimal_value == pytest.approx(mdp.initial @ solve(mdp, horizon=3).values[0], abs=1e-9)
    assert short.episode_return == pytest.approx(mdp.initial @ total(3, 1), abs=1e-9)
    assert evaluate(mdp, chances).episode_return == pytest.approx(mdp.initial @ total(7, 1), abs=1e-9)


@settings(max_examples=40)
@given(models())
def test_bellman_operators(model):
    mdp, chances = model.build(), random_probabilities(model.mask)
    q_values = np.random.default_rng(0).normal(size=model.mask.shape)
    values, actions = q_values[:, 0], chances.argmax(axis=1)
    ahead = model.q_values(values)
    assert_allclose(bellman(mdp, values), ahead.max(axis=1), atol=1e-12)
    assert_allclose(bellman(mdp, values, chances), (chances * np.where(model.mask, ahead, 0)).sum(axis=1), atol=1e-12)
    assert_allclose(bellman(mdp, q_values), model.q_values(np.where(model.mask, q_values, -9).max(axis=1)), atol=1e-12)
    assert_allclose(bellman(mdp, q_values, actions), model.q_values(q_values[range(len(values)), actions]), atol=1e-12)


def test_bellman_refuses_bad_input(mdp):
    with pytest.raises(ValueError, match=r"shape \(3,\) or \(3, 3\)"):
        bellman(mdp, [0, 0])
    with pytest.raises(ValueError, match="NaN"):
        bellman(mdp, [0, 0, np.nan])


def test_the_lectures_always_north():
    world = TabularMDP.from_env("GridWorld-v0")
    column = [world.state_index(cell) for cell in [(3, 3), (3, 2), (3, 1)]]
    assert_allclose(evaluate(world, lambda state: "North").values[column], [10, -2.8, -2.52])
    assert_allclose(evaluate(world, [0] * 9, horizon=2).values[0, column], [1.9, -9.28, -9])


def test_frozen_lake_within_its_time_limit():
    lake = TabularMDP.from_env("FrozenLake-v1", gamma=1)
    solution = solve(lake, horizon=100)
    assert evaluate(lake, solution).episode_return == pytest.approx(0.7442, abs=1e-4)
    assert_allclose(evaluate(lake, solution.policy, horizon=100).values, solution.values, atol=1e-12)


class Batched:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        return CROOKED[observation].argmax(axis=-1), None

    def action_probabilities(self, observation):
        return CROOKED[observation]


def agent(predict):
    return type("HandWritten", (), {"predict": staticmethod(predict)})()


@pytest.mark.parametrize(
    "policy",
    [
        np.array([1.0, 2.0, 0.0]),
        CROOKED,
        ["b", "c", "a"],
        {"z": "a", "x": "b", "y": "c"},
        pd.Series({"z": "a", "x": "b", "y": "c"}),
        pd.Series([1, 2, 0]),
        lambda state: (state + 1) % 3,
        lambda state: CROOKED[state],
        Batched(),
        agent(lambda observation, **options: (CROOKED[observation].argmax(), None)),
        agent(lambda observation, deterministic: (CROOKED[observation].argmax(axis=0), None)),
        agent(lambda observation: {0: 1, 1: 2, 2: 0}[observation]),
    ],
)
def test_every_form_of_a_policy_scores_alike(mdp, policy):
    assert_allclose(evaluate(mdp, policy).values, evaluate(mdp, [1, 2, 0]).values)


def test_probabilities_of_an_agent(mdp):
    assert evaluate(mdp, Batched(), deterministic=False).value == evaluate(mdp, CROOKED).value
    with pytest.raises(ValueError, match="no action_probabilities"):
        evaluate(mdp, agent(lambda observation: 0), deterministic=False)


def test_observations_stand_in_for_states(mdp):
    truth = evaluate(mdp, [1, 2, 0]).value
    reader = agent(lambda observation: (observation.argmax(axis=-1), None))
    assert evaluate(mdp, reader, observations=CROOKED).value == truth
    assert evaluate(mdp, agent(lambda seen: seen["hint"]), observations={"hint": [1, 2, 0]}).value == truth
    assert evaluate(mdp, "zxy".index, observations=mdp.state_labels).value == truth


def test_the_policy_is_read_at_once(mdp):
    actions, chances = np.array([1, 2, 0]), CROOKED.copy()
    evaluations = evaluate(mdp, actions), evaluate(mdp, chances)
    actions[:], chances[:] = 0, 1 / 3
    assert evaluations[0].value == evaluations[1].value == evaluate(mdp, [1, 2, 0]).value


def test_agents_without_masks_get_the_nearest_available_action(masked):
    scores = [evaluate(masked, agent(lambda observation, a=action: a)).value for action in range(5)]
    assert scores == [1, 1, 1, 3, 3]
    assert evaluate(masked, lambda state: np.full(5, 0.2)).value == pytest.approx(1.8)


def test_agents_that_take_masks_get_them_where_there_are_any(mdp, masked):
    def last_allowed(observation, action_masks=None):
        return 0 * observation if action_masks is None else 4 - action_masks[..., ::-1].argmax(axis=-1)

    assert evaluate(masked, agent(last_allowed)).value == 3
    assert_array_equal(evaluate(mdp, agent(last_allowed)).values, evaluate(mdp, [0, 0, 0]).values)


@pytest.mark.parametrize("policy", [[2], [[0, 0.5, 0.5, 0, 0]]])
def test_arrays_may_not_name_unavailable_actions(masked, policy):
    with pytest.raises(ValueError, match="state 0: action 2 is not available"):
        evaluate(masked, policy)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], "an action for each of 3 states"),
        ([0, -1, 0], "state 'y': action -1 is out of range"),
        ([0, 0.5, 0], "whole numbers"),
        (["a", "b", "q"], "unknown action 'q'"),
        ({"x": "a"}, "no action for state 'y'"),
        (np.ones((3, 2)), r"\(3, 3\) for probabilities"),
        (0.9 * CROOKED, "state 'x': probabilities must"),
        (2 * CROOKED - 1 / 3, "state 'x': probabilities must"),
        (np.full((3, 3), np.nan), "state 'x': probabilities must"),
        (None, "a policy is an array"),
    ],
)
def test_bad_policies_are_named(mdp, policy, message):
    with pytest.raises(ValueError, match=message):
        evaluate(mdp, policy)


def test_an_agent_of_another_problem_is_refused(mdp):
    stranger = Batched()
    stranger.observation_space = gym.spaces.Discrete(4)
    with pytest.raises(ValueError, match=r"observes Discrete\(4\).*observations="):
        evaluate(mdp, stranger)


def test_a_network_is_asked_in_small_batches():
    sizes = []
    network = agent(lambda observation: sizes.append(len(observation)) or 0 * observation)
    network.observation_space = gym.spaces.Discrete(20_000)
    assert evaluate(TabularMDP.from_arrays(eye_array(20_000), np.ones(20_000), gamma=0.5), network).value > 1.99
    assert (sum(sizes), max(sizes) * 20_000 * 16 < 2**26) == (20_000, True)


def test_stable_baselines3_models_score_as_they_play():
    import torch
    from stable_baselines3 import A2C, DQN
    from stable_baselines3.common.evaluation import evaluate_policy

    env = gym.make("GridWorld-v0", max_episode_steps=5)
    world = TabularMDP.from_env(env)
    dqn = DQN("MlpPolicy", env, buffer_size=10, seed=0)
    dqn.exploration_rate = 0.5
    for model, deterministic in (dqn, True), (dqn, False), (A2C("MlpPolicy", env, seed=0), False):
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1:3]  # noqa: NPY002
        exact = evaluate(world, model, deterministic=deterministic).episode_return
        np.testing.assert_equal((torch.get_rng_state().tolist(), np.random.get_state()[1:3]), generators)  # noqa: NPY002
        mean, spread = evaluate_policy(model, model.get_env(), 600, deterministic)
        assert mean == pytest.approx(exact, abs=4 * spread / 600**0.5)
