"""Observation spaces and linear features."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gym_mdp
from agents import DynaQ, EpsilonGreedy, NStepSarsa, QLearning, Sarsa, SarsaLambda, TDLambda, TileCoding
from agents.spaces import StateIndex, as_batch, unbatch
from agents.td.features import MAX_TILES, TileCoder
from tests.agents.toys import Quiz, Recorder, random_model

simple_spaces = (
    st.builds(Discrete, st.integers(1, 3), start=st.integers(-2, 2))
    | st.builds(MultiDiscrete, st.lists(st.integers(1, 3), min_size=1, max_size=2))
    | st.builds(MultiBinary, st.integers(1, 2))
)
finite_spaces = st.recursive(
    simple_spaces,
    lambda parts: (
        st.builds(Tuple, st.lists(parts, min_size=1, max_size=2))
        | st.builds(Dict, st.dictionaries(st.sampled_from("ab"), parts, min_size=1))
    ),
    max_leaves=3,
)


@given(finite_spaces)
def test_each_observation_has_its_own_row(space):
    index = StateIndex(space)
    observations = list(unbatch(space, index.all_observations()))
    assert all(map(space.contains, observations))
    assert [index.of_one(observation) for observation in observations] == list(range(index.n_states))
    batch, single = as_batch(space, index.all_observations())
    assert not single
    assert_array_equal(index.of_batch(batch), range(index.n_states))
    batch, single = as_batch(space, observations[-1])
    assert (single, index.of_batch(batch).tolist()) == (True, [index.n_states - 1])


def test_blackjack_is_learned():
    agent = QLearning("Blackjack-v1", gamma=1, seed=0).learn(30_000)
    assert agent.q_values.shape == (32 * 11 * 2, 2)
    assert agent.predict([(20, 10, 0), (21, 5, 0), (8, 10, 0)], deterministic=True)[0].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda: QLearning("MountainCar-v0"), r"QLearning\(env, features=TileCoding\(\)\)"),
        (lambda: QLearning("Pendulum-v1", features=TileCoding()), "Discrete actions"),
        (lambda: QLearning(Quiz(Text(3), [])), "not Text"),
        (lambda: QLearning(Quiz(MultiDiscrete([1000] * 4), [])), "the limit is"),
        (lambda: QLearning("GridWorld-v0", features=TileCoding()), "needs Box"),
        (lambda: QLearning("GridWorld-v0", features=np.eye(8)), "each of 9 states"),
        (lambda: QLearning("GridWorld-v0", features=np.full((9, 2), np.nan)), "finite"),
        (lambda: QLearning("GridWorld-v0", initial_values=[1, 2]), "initial_values"),
        (lambda: QLearning("GridWorld-v0", initial_values=np.nan), "finite"),
        (lambda: DynaQ("GridWorld-v0", features=np.eye(9)), "no features"),
        (lambda: QLearning("GridWrld-v0"), "GridWorld"),
        (lambda: QLearning(gym.make_vec("GridWorld-v0", 2)), "one Gymnasium environment"),
    ],
)
def test_what_cannot_be_learned_is_named(build, problem):
    with pytest.raises(ValueError, match=problem):
        build()


def tiles_of(coder, point):
    coder.state_of(np.array(point, float), -1)
    return set(coder.features.columns[: coder.n_tilings].tolist())


@given(st.floats(0, 7), st.integers(0, 8))
def test_each_quarter_tile_of_distance_changes_one_of_four_tilings(x, quarters):
    coder, x = TileCoder(Box(0, 10, (1,)), TileCoding(4, 10), 1), round(x * 4) / 4 + 0.1
    assert len(tiles_of(coder, [x]) & tiles_of(coder, [x + quarters / 4])) == max(0, 4 - quarters)


def test_unbounded_and_many_dimensions_are_tiled():
    coder = TileCoder(Box(-np.inf, np.inf, (30,)), TileCoding(), 1)
    points = np.random.default_rng(0).normal(size=(200, 30)) * 100
    tiles = set().union(*(tiles_of(coder, point) for point in points))
    assert len(tiles) > 0.99 * 200 * 8
    assert 0 <= min(tiles) <= max(tiles) < MAX_TILES
    with pytest.raises(ValueError, match="not finite"):
        tiles_of(coder, [np.nan] * 30)


@pytest.mark.parametrize("kind", [QLearning, NStepSarsa, SarsaLambda])
def test_tiles_equal_their_matrix(kind):
    mdp, space = random_model(0, masked=True), Box(0, 5, (1,), np.float64)
    env = gym.wrappers.TransformObservation(gym.make("TabularMDP-v0", mdp=mdp), lambda s: np.array([s], float), space)
    coder = TileCoder(space, tiling := TileCoding(4, 2), 1)
    matrix = [np.isin(range(coder.n_features), list(tiles_of(coder, [state]))) for state in range(6)]
    common = {"seed": 0, "learning_rate": 0.02, "exploration": EpsilonGreedy(1)}
    tiled, listed = kind(env, features=tiling, **common).learn(500), kind(mdp, features=matrix, **common).learn(500)
    assert_allclose(tiled.weights, listed.weights, atol=1e-12)


def test_an_update_by_hand_on_tiles_leaves_the_episode_alone():
    def agent():
        return Sarsa(Recorder(gym.make("MountainCar-v0")), features=TileCoding(), learning_rate=0.5 / 8, seed=0)

    first, far_away = agent().learn(10), [0.5, 0.06]
    assert first.update(far_away, 1, 4, far_away, terminated=True) == 4
    assert first.action_values(far_away).tolist() == [0, 2, 0]
    start = first.learn(10, reset_num_timesteps=False).env.steps[10][0]
    assert_array_equal(first.action_values(start), agent().learn(20).action_values(start))


def test_linear_td_finds_its_fixed_point():
    """Φᵀ D (r + γ P Φ w - Φ w) = 0, for the chain's stationary distribution D."""
    rng = np.random.default_rng(0)
    chain, rewards, x = rng.dirichlet(np.ones(6), 6), rng.normal(size=6), rng.normal(size=(6, 3))
    mdp = gym_mdp.TabularMDP.from_arrays(chain[:, None], rewards, gamma=0.8)
    weighed = x.T * np.linalg.matrix_power(chain, 100)[0]
    fixed_point = np.linalg.solve(weighed @ (x - 0.8 * chain @ x), weighed @ rewards)
    assert_allclose(TDLambda(mdp, lam=0, features=x, seed=0).learn(1_000_000).values, x @ fixed_point, atol=0.03)
