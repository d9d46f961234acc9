"""When the compiled loop may stand in for `env.step`, and what it leaves behind."""

import os
import signal
import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from numpy.testing import assert_array_equal

from agents import Callback, EpsilonGreedy, NStepSarsa, QLearning, Sarsa
from gym_mdp import TabularMDP
from tests.agents.toys import Quiz, Recorder, chain, random_env


@pytest.mark.parametrize("name", ["GridWorld-v0", "FrozenLake-v1", "Taxi-v4", "CliffWalking-v1"])
def test_a_plain_table_is_sampled_as_its_step_would_be(name, monkeypatch):
    stepped = Sarsa(Recorder(gym.make(name)), seed=0).learn(3_001)
    env = gym.make(name)
    monkeypatch.setattr(type(env.unwrapped), "step", None)
    compiled = Sarsa(env, seed=0).learn(3_001)
    assert_array_equal(compiled.q_values, stepped.q_values)
    monkeypatch.undo()
    for _ in range(100):  # the state, the generator and the clock have all been written back
        assert env.step(0)[:4] == stepped.env.step(0)[:4]


def test_nothing_that_changes_step_is_bypassed():
    class Generous(FrozenLakeEnv):
        def step(self, action):
            state, _, *rest = super().step(action)
            return state, 7, *rest

    patched = gym.make("FrozenLake-v1")
    patched.unwrapped.step = lambda action: (0, 7, True, False, {})
    for env in gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda _: 7), Generous(), patched:
        history = QLearning(env, seed=0).learn(200).history
        assert len(history) > 0
        assert_array_equal(history.returns, 7 * history.lengths)


def test_a_fickle_taxi_is_stepped_and_its_hint_is_ignored():
    plain, wrapped = (
        QLearning(wrap(gym.make("Taxi-v4", fickle_passenger=True)), seed=0).learn(5_000)
        for wrap in (lambda env: env, Recorder)
    )
    assert_array_equal(plain.q_values, wrapped.q_values)
    assert any(step[2] == -10 for step in wrapped.env.steps)


def test_an_edited_table_is_read_again():
    env = gym.make("FrozenLake-v1")
    agent = QLearning(env, seed=0).learn(100)
    env.unwrapped.P[0] = {action: [(1.0, 15, 3.0, True)] for action in range(4)}
    assert agent.learn(10).history.returns[-10:].tolist() == [3] * 10


def test_the_shortest_of_nested_time_limits_counts():
    env = gym.wrappers.TimeLimit(gym.make("GridWorld-v0", max_episode_steps=7), 50)
    assert set(QLearning(env).learn(100).history.lengths) == {7}


def test_two_agents_can_take_turns_in_one_environment():
    env = random_env(0)
    first, second = QLearning(env, seed=0), QLearning(env, seed=1)
    for _ in range(10):
        first.learn(7, reset_num_timesteps=False)
        second.learn(5, reset_num_timesteps=False)
    assert_array_equal(first.q_values, QLearning(random_env(0), seed=0).learn(70).q_values)


def test_an_episode_that_someone_else_has_reset_is_given_up():
    env = Recorder(gym.make("Taxi-v4", fickle_passenger=True))
    agent = QLearning(env, seed=0).learn(150)
    env.reset()
    assert agent.learn(total_episodes=1, reset_num_timesteps=False).history.lengths.tolist() == [200]
    assert agent.num_timesteps == 350


def test_masks_that_change_are_honoured_in_acting_and_in_targets():
    class Alternating(Recorder):
        def action_masks(self):
            return np.arange(3) != len(self.steps) % 3

    agent = QLearning(Alternating(random_env(0)), seed=0, exploration=EpsilonGreedy(1)).learn(500)
    assert all(step[1] != time % 3 for time, step in enumerate(agent.env.steps))
    assert not np.isnan(agent.q_values).any()

    mask = [[True, True], [False, True]]
    mdp = TabularMDP.from_arrays(np.tile([0.0, 1], (2, 2, 1)), [0, -1], gamma=0.5, order="sas", action_mask=mask)
    agent = QLearning(mdp.replace(initial=0, max_episode_steps=9), learning_rate=1, seed=0).learn(1_000)
    assert agent.q_values == pytest.approx(np.array([[-1, -1], [-np.inf, -2]]))


def test_a_budget_of_episodes_that_never_end_is_refused():
    with pytest.raises(ValueError, match="no episode ever ends"):
        QLearning(chain([1], gamma=0.5, ends=False)).learn(total_episodes=1)


def test_an_observation_outside_its_space_is_an_error():
    for start in 0, 5:
        with pytest.raises(ValueError, match="outside"):
            QLearning(Quiz(gym.spaces.Discrete(2, start=start), [9, 9])).learn(5)
    with pytest.raises(ValueError, match="outside"):
        QLearning(gym.wrappers.TransformObservation(random_env(0), lambda state: state - 9, None)).learn(5)


@pytest.mark.skipif(os.name == "nt", reason="signals")
@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["compiled", "python"])
def test_ctrl_c_leaves_a_usable_agent(wrap):
    agent = NStepSarsa(wrap(gym.make("GridWorld-v0")), seed=0).learn(10)
    press = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        agent.learn(
            10**15, Callback(lambda _: press.ident or press.start(), every=10**3 if wrap is gym.Wrapper else 10**5)
        )
    assert 0 <= agent.lifetime_steps - agent.history.timesteps[-1] <= 100
    taken = agent.num_timesteps
    assert agent.learn(500, reset_num_timesteps=False).num_timesteps == taken + 500


def test_the_first_program_imports_nothing_heavy():
    program = """
import sys
import gymnasium as gym
import gym_mdp
from agents import QLearning

env = gym.make("GridWorld-v0")
agent = QLearning(env, seed=0).learn(100_000)
agent.predict(env.reset(seed=0)[0], deterministic=True)
mdp = gym_mdp.TabularMDP.from_env(env)
gym_mdp.solve(mdp).values
print(gym_mdp.evaluate(mdp, agent).regret, {"torch", "stable_baselines3", "pandas", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0.0 set()\n"


@pytest.mark.skipif(os.name == "nt", reason="signals")
def test_interrupts_at_any_moment_neither_crash_nor_get_lost():
    program = """
import signal
from agents import Callback, SarsaLambda

signal.signal(signal.SIGALRM, signal.default_int_handler)
agent, caught = SarsaLambda("GridWorld-v0").learn(10), 0
for attempt in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001 + attempt * 1e-5)
        agent.learn(10**8, Callback(id, every=300))
    except KeyboardInterrupt:
        caught += 1
print(caught, agent.learn(1_000).num_timesteps)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "300 1000\n"
