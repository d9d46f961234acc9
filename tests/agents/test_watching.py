"""Callbacks, logs and SB3's own tools, used with our agents."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common import callbacks as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import Callback, QLearning
from tests.agents.toys import Recorder, random_env


def grid_agent(**settings):
    return QLearning("GridWorld-v0", seed=0, **settings)


def test_callbacks_are_called_on_time():
    every_step, steps, episodes = [], [], []
    grid_agent().learn(3, lambda agent: every_step.append(agent.num_timesteps))
    watchers = [
        Callback(lambda agent: steps.append(agent.num_timesteps), every=150),
        Callback(lambda agent: episodes.append(len(agent.history)), every=2, unit="episodes"),
    ]
    grid_agent().learn(350, watchers).learn(250, watchers, reset_num_timesteps=False)
    assert (every_step, steps, episodes) == ([1, 2, 3], [150, 300, 450, 600], [2, 4, 6])


@pytest.mark.parametrize(("answer", "steps"), [(False, 1), (np.False_, 1), (None, 9), (0, 9), (True, 9)])
def test_only_false_stops_training(answer, steps):
    assert grid_agent().learn(9, lambda agent: answer).num_timesteps == steps


def test_bad_calls_of_learn_are_named():
    for arguments, problem in [
        ((), "needs a budget"),
        ((-1,), "total_timesteps"),
        ((2.5,), "total_timesteps"),
        ((5, lambda locals_, globals_: True), "function of the agent alone"),
        ((5, "plot"), "function of the agent alone"),
    ]:
        with pytest.raises(ValueError, match=problem):
            grid_agent().learn(*arguments)
    with pytest.raises(ValueError, match="unit"):
        Callback(print, unit="days")


def test_eval_callback_stops_at_a_reward_threshold_and_keeps_the_best_model(tmp_path):
    stop = sb3.StopTrainingOnRewardThreshold(90)
    judge = sb3.EvalCallback(Monitor(gym.make("GridWorld-v0")), stop, eval_freq=500, best_model_save_path=tmp_path)
    agent = grid_agent().learn(50_000, judge)
    assert agent.num_timesteps < 50_000
    assert judge.best_mean_reward >= 90
    assert_array_equal(QLearning.load(tmp_path / "best_model").q_values, agent.q_values)
    assert_array_equal(grid_agent().learn(agent.num_timesteps).q_values, agent.q_values)


def test_checkpoints_resume_exactly_and_max_episodes_stops(tmp_path):
    both = sb3.CallbackList([sb3.CheckpointCallback(130, tmp_path), sb3.StopTrainingOnMaxEpisodes(3)])
    agent = grid_agent().learn(10_000, both)
    assert agent.num_timesteps == 300
    resumed = QLearning.load(tmp_path / "rl_model_130_steps.zip", "GridWorld-v0")
    assert_array_equal(resumed.learn(170, reset_num_timesteps=False).q_values, agent.q_values)


def test_an_sb3_callback_sees_each_step():
    seen = []

    def note(local, _):
        seen.append((local["actions"][0], local["rewards"][0], local["new_obs"][0], local["dones"][0]))
        return True

    agent = QLearning(Recorder(random_env(0)), seed=0).learn(50, sb3.ConvertCallback(note))
    assert seen == [(*step[1:4], step[4] or step[5]) for step in agent.env.steps]


def test_monitor_agrees_with_history():
    agent = QLearning(Monitor(random_env(0)), seed=0).learn(200).learn(200)
    assert_allclose(agent.env.get_episode_rewards(), agent.history.returns, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda env: env, VecMonitor])
def test_a_vec_env_of_one_learns_the_same(wrap):
    vector = wrap(DummyVecEnv([lambda: random_env(1, masked=True)]))
    agent, plain = (QLearning(env, seed=0).learn(500) for env in (vector, random_env(1, masked=True)))
    assert agent.gamma == plain.gamma
    assert_allclose(agent.q_values, plain.q_values, atol=1e-5)  # a VecEnv's rewards are float32
    assert agent.get_env().num_envs == 1


def test_a_vec_wrapper_is_not_bypassed_and_several_environments_are_refused():
    vector = VecNormalize(make_vec_env("GridWorld-v0"), norm_obs=False, clip_reward=0.5)
    agent = QLearning(vector, gamma=0, seed=0).learn(500)
    assert 0 < np.abs(agent.q_values).max() <= 0.5
    assert agent.get_vec_normalize_env() is vector
    with pytest.raises(ValueError, match="n_envs=1"):
        QLearning(make_vec_env("GridWorld-v0", n_envs=2))


def test_logs_and_the_progress_bar(tmp_path, capsys):
    agent = grid_agent(verbose=1, tensorboard_log=tmp_path).learn(2_000, progress_bar=True)
    output = capsys.readouterr()
    assert output.out.count("ep_rew_mean") == 10
    assert "2000/2000" in output.err
    events = EventAccumulator(str(tmp_path / "QLearning_1")).Reload().Scalars("rollout/ep_rew_mean")
    assert (events[-1].step, events[-1].value) == (2_000, pytest.approx(agent.history.returns.mean()))
    assert_array_equal(agent.q_values, grid_agent().learn(2_000).q_values)
    assert capsys.readouterr() == ("", "")
