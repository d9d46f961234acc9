import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from numpy.testing import assert_array_equal, assert_equal

import gym_mdp  # noqa: F401


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("GridWorld-v0", {"layout": ["S.", "PG"], "max_episode_steps": 3}),
        ("gym_mdp/Inventory-v0", {"demand": [0, 1], "max_episode_steps": 4}),
    ],
)
def test_without_chance_it_equals_gymnasiums_loop(env_id, options):
    native, looped = gym.make_vec(env_id, 5, **options), gym.make_vec(env_id, 5, "sync", **options)
    assert type(native).__name__ == "TabularVectorEnv"
    assert (native.observation_space, native.action_space) == (looped.observation_space, looped.action_space)
    assert_equal(native.reset(seed=0), looped.reset(seed=0))
    for actions in np.random.default_rng(0).integers(4, size=(60, 5)):
        (*ours, info), (*theirs, their_info) = native.step(actions), looped.step(actions)
        for mine, other in zip(ours, theirs, strict=True):
            assert_array_equal(mine, other, strict=True)
        assert_equal({key: info[key] for key in their_info}, their_info)


def test_one_copy_follows_the_single_environment():
    env, envs = gym.make("gym_mdp/FourByThree-v0"), gym.make_vec("gym_mdp/FourByThree-v0", 1)
    assert env.reset(seed=3)[0] == envs.reset(seed=3)[0][0]
    ended = False
    for action in np.random.default_rng(0).integers(4, size=500):
        expected = (env.reset()[0], 0, False, False) if ended else env.step(action)[:4]
        assert tuple(column[0] for column in envs.step([action])[:4]) == expected
        ended = any(expected[2:])


def test_chosen_starts_and_partial_resets():
    envs = gym.make_vec("GridWorld-v0", 3, render_mode="ansi")
    assert envs.reset(options={"state": [0, (3, 1), 4]})[0].tolist() == [0, 8, 4]
    assert envs.reset(options={"state": 2, "reset_mask": np.array([False, True, False])})[0].tolist() == [0, 2, 4]
    assert [frame[:5] for frame in envs.render()] == ["@ . .", ". . @", ". . ."]


def test_wrappers_and_pickling():
    envs = RecordEpisodeStatistics(gym.make_vec("gym_mdp/Forest-v0", 2, max_episode_steps=2, fire=0))
    envs.reset(seed=0)
    envs.step([0, 1])
    assert pickle.loads(pickle.dumps(envs)).step([1, 1])[4]["episode"]["r"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0], "2 integers"),
        ([0, 4], "from 0 to 3"),
        ([-1, 0], "from 0 to 3"),
        ([0.5, 0], "whole"),
        ([0, 1], "available"),
    ],
)
def test_bad_actions_change_nothing(actions, message):
    envs = gym.make_vec("gym_mdp/Inventory-v0", 2, invalid_action="raise", demand=[0, 1])
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(options={"state": 3})
    with pytest.raises(ValueError, match=message):
        envs.step(actions)
    assert envs.step([0, 0])[0].tolist() == [2, 2]


def test_a_list_of_seeds():
    envs = gym.make_vec("GridWorld-v0", 20)
    first, again, other = (envs.reset(seed=list(range(start, start + 20)))[0].tolist() for start in (0, 0, 1))
    assert first == again != other
