import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward

from gym_mdp import TabularMDP, solve
from gym_mdp.envs.inspection import is_plain_table


class Coin(gym.Env):
    """Somebody else's class with a table, which `step` follows if it pays 1."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)

    def __init__(self, pays=1.0):
        self.pays, self.P = pays, {0: {0: [(1.0, 1, 1.0, True)]}, 1: {0: [(1.0, 1, 0.0, True)]}}

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, self.pays, True, False, {}


class GenerousLake(FrozenLakeEnv):
    def step(self, action):
        return 0, 1.0, False, False, {}


def test_it_keeps_the_start_and_the_shortest_limit():
    mdp = TabularMDP.from_env(RecordEpisodeStatistics(TimeLimit(gym.make("FrozenLake-v1"), 500)))
    assert (mdp.gamma, mdp.max_episode_steps, mdp.initial[0]) == (0.99, 100, 1)
    assert np.flatnonzero(mdp.table.terminal).tolist() == [5, 7, 11, 12, 15]
    assert mdp.grid.rows == ("S...", ".P.P", "...P", "P..G")


def test_termination_belongs_to_the_outcome():
    assert solve(TabularMDP.from_env("CliffWalking-v1", gamma=0.9)).values[36] == pytest.approx(-7.458, abs=5e-4)


def test_one_successor_keeps_two_rewards():
    outcomes = TabularMDP.from_env(gym.make("CliffWalking-v1", is_slippery=True)).outcomes(36, 0)
    assert {outcome.reward for outcome in outcomes if outcome.next_state == 36} == {-1, -100}


def test_an_edited_table_is_read_again():
    env = gym.make("FrozenLake-v1")
    TabularMDP.from_env(env)
    env.unwrapped.P[0][0][:] = [(1.0, 1, 7.0, False)]
    assert TabularMDP.from_env(env).outcomes(0, 0) == [(1, 1, 7, False)]


def test_an_unknown_class_that_follows_its_table():
    mdp = TabularMDP.from_env(Coin())
    assert (mdp.initial.tolist(), solve(mdp).values.tolist()) == ([1, 0], [1, 0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (lambda: TransformReward(gym.make("GridWorld-v0"), abs), "the wrapper TransformReward"),
        (lambda: gym.make("CartPole-v1"), "no transition table"),
        (GenerousLake, "replaces `step`"),
        (lambda: Coin(pays=2.0), "does not list"),
    ],
)
def test_it_refuses_where_step_may_differ(make, message):
    env = make()
    assert not is_plain_table(env)
    with pytest.raises(ValueError, match=message):
        TabularMDP.from_env(env)


def test_a_class_that_is_only_a_table():
    class Bare(Coin):
        reset, step = gym.Env.reset, gym.Env.step

    assert solve(TabularMDP.from_env(Bare())).values.tolist() == [1, 0]
