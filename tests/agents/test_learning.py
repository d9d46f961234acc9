"""Published learning results, and what the defaults achieve."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import agents
from agents import (
    Callback,
    DoubleQLearning,
    DynaQ,
    EpsilonGreedy,
    ModelBased,
    NStepSarsa,
    QLearning,
    Sarsa,
    SarsaLambda,
    TDLambda,
    TileCoding,
)
from gym_mdp import TabularMDP, evaluate, solve
from tests.agents.toys import Recorder, chain, random_env

BOOK = {"exploration": EpsilonGreedy(0.1)}
SEEDS = range(5)
CONTROL = "Sarsa ExpectedSarsa DoubleQLearning NStepSarsa SarsaLambda QLambda ModelBased".split()  # noqa: SIM905


def shortfall(agent):
    score = evaluate(TabularMDP.from_env(agent.env), agent)
    return score.regret / abs(score.optimal_value)


def test_default_q_learning_is_optimal_on_the_lectures_grid():
    assert [shortfall(QLearning("GridWorld-v0", seed=seed).learn(100_000)) for seed in SEEDS] == [0] * 5


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1"])
def test_default_q_learning_on_gymnasiums_tables(name):
    assert max(shortfall(QLearning(name, seed=seed).learn(5_000_000)) for seed in SEEDS) < 0.01


@pytest.mark.parametrize("name", [*CONTROL, "MonteCarlo", "DynaQ"])
def test_every_default_learns_the_lectures_grid(name):
    kind = getattr(agents, name)
    assert np.median([shortfall(kind("GridWorld-v0", seed=seed).learn(1_000_000)) for seed in SEEDS]) < 0.03


def test_sarsa_crosses_the_windy_grid_in_about_17_steps():
    runs = [Sarsa("gym_mdp/WindyGrid-v0", learning_rate=0.5, seed=seed, **BOOK).learn(30_000) for seed in SEEDS]
    assert min(run.history.lengths.min() for run in runs) == 15
    assert 16 <= np.median([run.history.lengths[-500:] for run in runs]) <= 19


def test_q_learning_finds_the_cliffs_edge_and_sarsa_earns_more():
    def runs(kind):
        return [
            kind("gym_mdp/Cliff-v0", learning_rate=0.5, seed=s, **BOOK).learn(total_episodes=500) for s in range(20)
        ]

    edge, safe = runs(QLearning), runs(Sarsa)
    assert {shortfall(agent) for agent in edge} == {0}
    assert np.mean([agent.history.returns[200:] for agent in edge]) == pytest.approx(-50.8, abs=4)
    assert -32 < np.mean([agent.history.returns[200:] for agent in safe]) < -20.71


@pytest.mark.parametrize(
    ("kind", "name", "choices"), [(NStepSarsa, "n_steps", (1, 4, 512)), (TDLambda, "lam", (0, 0.8, 1))]
)
def test_an_intermediate_n_or_lambda_predicts_the_random_walk_best(kind, name, choices):
    env = gym.make("gym_mdp/RandomWalk-v0", n_states=19, left_reward=-1)
    mdp = env.unwrapped.mdp
    truth, inner = solve(mdp).values, ~mdp.table.terminal

    def error(choice, rate):
        errors = []
        watch = Callback(
            lambda a: errors.append(np.mean((a.weights.ravel() - truth)[inner] ** 2) ** 0.5), unit="episodes"
        )
        for seed in range(20):
            kind(env, learning_rate=rate, seed=seed, **{name: choice}).learn(total_episodes=10, callback=watch)
        return np.mean(errors)

    short, middle, long = (
        min(error(choice, rate) for rate in rates)
        for choice, rates in zip(choices, [(0.4, 0.8), (0.2, 0.4), (0.005, 0.02)], strict=True)
    )
    assert middle < min(short, long) - 0.03


def test_double_q_learning_avoids_the_maximization_bias():
    def share_going_left(kind):
        runs = (kind("gym_mdp/MaximizationBias-v0", learning_rate=0.1, seed=seed, **BOOK) for seed in range(500))
        return np.mean([agent.learn(total_episodes=300).history.lengths == 2 for agent in runs], axis=0)

    single, double = share_going_left(QLearning), share_going_left(DoubleQLearning)
    assert single[15:30].mean() > 0.85
    assert single[-30:].mean() == pytest.approx(0.12, abs=0.04)
    assert double.max() < 0.58
    assert double[-30:].mean() == pytest.approx(0.067, abs=0.02)


def test_planning_shortens_the_dyna_maze():
    def episodes_needed(planning_steps):
        runs = (
            DynaQ("gym_mdp/DynaMaze-v0", planning_steps=planning_steps, learning_rate=0.1, seed=s, **BOOK)
            for s in range(30)
        )
        lengths = np.mean([agent.learn(total_episodes=50).history.lengths for agent in runs], axis=0)
        return 1 + np.argmax(lengths < 30)

    assert 18 <= episodes_needed(0) <= 32
    assert 4 <= episodes_needed(5) <= 7
    assert episodes_needed(50) == 3


def test_sarsa_lambda_climbs_the_mountain():
    assert (
        SarsaLambda("MountainCar-v0", features=TileCoding(), seed=0).learn(200_000).history.returns[-100:].mean() > -130
    )


def test_untried_pairs_are_worth_the_largest_reward_for_ever():
    agent = ModelBased(chain([0, 1, 0], gamma=0.9))
    assert_allclose(agent.q_values, 10)
    assert_allclose(agent.learn(1).q_values[:, 0], [9, 10, 10, 10])
    assert_allclose(agent.learn(3).q_values[:3, 0], [0.9, 1, 0], atol=1e-6)
    assert_allclose(ModelBased(chain([0], gamma=0.9), max_reward=2).q_values, 20)
    assert_allclose(ModelBased(chain([0], gamma=0.9), initial_values=3).learn(0).q_values, 3)


@pytest.mark.parametrize("kind", [ModelBased, DynaQ])
def test_the_counted_model_is_that_of_from_transitions(kind):
    agent = kind(Recorder(random_env(0, masked=True)), seed=0).learn(2_000)
    columns = ["state", "action", "reward", "next_state", "terminated"]
    logged = TabularMDP.from_transitions(
        pd.DataFrame([step[:5] for step in agent.env.steps], columns=columns), gamma=0.8
    )
    assert_array_equal(agent.mdp.action_mask, logged.action_mask)
    assert_allclose(solve(agent.mdp).q_values, solve(logged).q_values, atol=2e-6)
    if kind is ModelBased:
        assert_allclose(agent.q_values[:5], solve(logged).q_values[:5], atol=2e-6)


def test_model_based_swims_the_river_and_crosses_the_lake_early():
    assert [shortfall(ModelBased("gym_mdp/RiverSwim-v0", seed=seed).learn(10_000)) for seed in SEEDS] == [0] * 5

    def steps_needed(kind, seed):
        stop = Callback(lambda agent: shortfall(agent) > 0.03, every=10_000)
        return kind("FrozenLake8x8-v1", seed=seed).learn(5_000_000, stop).num_timesteps

    counting, sampling = (np.median([steps_needed(kind, seed) for seed in SEEDS]) for kind in (ModelBased, QLearning))
    assert counting <= sampling / 5


def test_many_actions_and_no_discount_do_not_fool_the_default_q_learning():
    assert (
        np.median([shortfall(QLearning("gym_mdp/Gambler-v0", seed=seed).learn(5_000_000)) for seed in range(3)]) < 0.05
    )
