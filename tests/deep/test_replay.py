"""DQN, and the agents that learn from a log."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.callbacks import CheckpointCallback
from torch import nn

import gym_mdp
from agents import DQN, ActorCritic, BehaviorCloning, Exponential, FittedQIteration, Reinforce
from agents.deep.dqn import Transitions, td_loss
from agents.deep.memory import Memory
from gym_mdp import TabularMDP
from tests.agents.toys import random_env, random_model

GRID = TabularMDP.from_env(gym.make("GridWorld-v0"))


@pytest.mark.parametrize(
    ("double", "mask", "ahead"), [(False, None, 8), (True, None, 2), (False, [1, 1, 0], 4), (True, [0, 1, 1], 4)]
)
def test_the_target_worked_by_hand(double, mask, ahead):
    network, target = (nn.Embedding.from_pretrained(torch.tensor([row])) for row in ([9.0, 7, 1], [2.0, 4, 8]))
    state, masks = torch.tensor([0]), mask and torch.tensor([mask], dtype=bool)
    batch = Transitions(state, torch.tensor([[2]]), torch.tensor([[3.0]]), torch.tensor([[0.5]]), state, masks)
    assert td_loss(network, target, batch, double) == (3 + 0.5 * ahead - 1) ** 2


@pytest.mark.parametrize("settings", [{}, {"double": True, "n_envs": 4, "net_arch": []}])
def test_dqn_finds_the_optimal_values_despite_masks_ends_and_time_limits(settings):
    env = random_env(4, masked=True, limit=3)
    rate = Exponential(0.1, 0.005, 6_000) if settings else Exponential(2e-3, 2e-4, 6_000)
    agent = DQN(env, seed=0, learning_rate=rate, **settings).learn(6_000)
    assert_allclose(agent.q_values[:-1], gym_mdp.solve(env.unwrapped.mdp).q_values[:-1], atol=0.2)


def test_dqn_learns_the_mean_of_a_skewed_reward():
    def lottery(state, action):
        return [(0.1, "end", 50.0, True), (0.9, "end", 0.0, True)] if action else [(1.0, "end", 2.0, True)]

    mdp = TabularMDP.from_function(lottery, initial="start", actions=[0, 1], gamma=0.9)
    assert DQN(mdp, seed=0).learn(2_000).predict(mdp.state_index("start"), deterministic=True)[0] == 1


@given(st.integers(1, 200), st.integers(1, 300), st.integers(0, 300))
def test_a_memory_keeps_the_newest_also_when_restored(capacity, first, second):
    before, memory = (Memory(np.dtype([("number", int)]), capacity) for _ in range(2))
    for number in range(first):
        before.append((number,))
    memory.fill(before.records, before.n_added)
    for number in range(first, first + second):
        memory.append((number,))
    assert sorted(memory.records["number"]) == list(range(first + second))[-capacity:]


def test_fitted_q_iteration_solves_the_model_that_the_log_suggests():
    log = gym_mdp.simulate(GRID, np.full((9, 4), 0.25), episodes=30, seed=0)
    agent = FittedQIteration("GridWorld-v0", transitions=log, seed=0).learn(3_000)
    assert gym_mdp.evaluate(GRID, agent).regret < 1e-6
    assert_allclose(agent.q_values, gym_mdp.solve(TabularMDP.from_transitions(log, gamma=0.9)).q_values, atol=0.4)
    assert (agent.num_timesteps, len(agent.history)) == (3_000, 0)


def test_fitted_q_iteration_keeps_to_the_actions_that_were_tried(tmp_path):
    rows = [(0, 1, -1.0, 1, False), (1, 2, -4.0, 2, True)]
    pd.DataFrame(rows, columns=["State", "Action", "Reward", "Next state", "Done"]).to_csv(
        tmp_path / "log.csv", sep=";"
    )
    FittedQIteration("GridWorld-v0", tmp_path / "log.csv", seed=0).learn(400).save(tmp_path / "agent")
    agent = FittedQIteration.load(tmp_path / "agent").learn(100)
    assert agent.predict([0, 1])[0].tolist() == [1, 2]
    assert agent.q_values[0, 1] == pytest.approx(-1 - 0.9 * 4, abs=0.02)


def test_fitted_q_iteration_without_a_log_writes_its_own():
    agent = FittedQIteration("GridWorld-v0", seed=0).learn(1_500)
    assert gym_mdp.evaluate(GRID, agent).regret < 1e-6
    assert len(agent.history) == 15


@pytest.mark.parametrize("source", ["log", "expert", "function"])
def test_cloning_recovers_the_optimal_policy(source):
    solution = gym_mdp.solve(GRID)
    log = gym_mdp.simulate(GRID, solution, episodes=60, max_steps=5, seed=0)
    demonstrations = {"log": log, "expert": solution, "function": solution.policy.item}[source]
    clone = BehaviorCloning(gym.make("GridWorld-v0", max_episode_steps=5), demonstrations=demonstrations, seed=0)
    assert_array_equal(clone.learn(400).predict(np.arange(9), deterministic=True)[0], solution.policy)


def test_a_bare_learn_clones_the_frequencies_of_a_log():
    log = pd.DataFrame({"state": [0] * 4, "action": [1, 1, 1, 2]})
    clone = BehaviorCloning("GridWorld-v0", log, seed=0).learn()
    assert_allclose(clone.action_probabilities(0), [0, 0.75, 0.25, 0], atol=0.03)


def test_cloning_reads_arrays_as_states_and_continuous_actions():
    states = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    log = pd.DataFrame({"state": list(states), "action": states @ [1.0, -0.5, 0.2]})
    clone = BehaviorCloning("Pendulum-v1", log, net_arch=[], learning_rate=0.01, seed=0).learn(300)
    assert_allclose(clone.predict(np.eye(3), deterministic=True)[0][:, 0], [1.0, -0.5, 0.2], atol=0.05)


@pytest.mark.parametrize("kind", [Reinforce, ActorCritic])
def test_a_clone_starts_a_policy_gradient_agent_and_stays_as_it_was(kind, tmp_path):
    clone = BehaviorCloning("GridWorld-v0", gym_mdp.solve(GRID), net_arch=[8], seed=0).learn(50)
    before = clone.action_probabilities(np.arange(9))
    agent = kind("GridWorld-v0", initial_policy=clone, seed=1)
    assert_array_equal(agent.action_probabilities(np.arange(9)), before)
    agent.learn(200).save(tmp_path / "agent")
    assert (kind.load(tmp_path / "agent").action_probabilities(np.arange(9)) != before).any()
    assert_array_equal(clone.action_probabilities(np.arange(9)), before)
    with pytest.raises(ValueError, match="another network"):
        kind("GridWorld-v0", initial_policy=clone, net_arch=[9])


def test_sb3s_callbacks_watch_learning_from_a_log(tmp_path):
    BehaviorCloning("GridWorld-v0", {"state": [0], "action": [1]}).learn(4, CheckpointCallback(2, tmp_path))
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("log", "problem"),
    [
        ({"state": [9], "action": [0]}, "observation 9 is outside"),
        ({"state": [0], "action": [3]}, "action 3 is outside"),
        ({"state": [0], "action": [0.5]}, "action 0.5 is outside"),
        ({"state": ["home"], "action": [0]}, "not a label"),
        ({"state": [0]}, "lacks action"),
        (None, "nothing to clone"),
        (np.zeros(3), "a log is a DataFrame"),
    ],
)
def test_a_bad_log_is_named(log, problem):
    with pytest.raises(ValueError, match=problem):
        BehaviorCloning(random_env(0), log).learn()


def test_a_log_may_not_take_an_unavailable_action_or_be_counted_in_episodes():
    mdp = random_model(0, masked=True)
    state, action = np.argwhere(~mdp.action_mask)[0]
    with pytest.raises(ValueError, match="not available"):
        BehaviorCloning(mdp, {"state": [state], "action": [action]})
    with pytest.raises(ValueError, match="not episodes"):
        BehaviorCloning("GridWorld-v0", {"state": [0], "action": [1]}).learn(total_episodes=1)


def test_a_clone_lends_whatever_is_not_given_of_its_shape():
    clone = BehaviorCloning("Pendulum-v1", lambda state: state[1], net_arch=[8], activation_fn="ReLU", seed=0).learn(20)
    for settings in {"net_arch": [8]}, {"policy_kwargs": {"log_std_init": -1}}, {"policy_kwargs": {"net_arch": [8]}}:
        agent = ActorCritic("Pendulum-v1", initial_policy=clone, **settings)
        assert_array_equal(*(each.predict(np.eye(3), deterministic=True)[0] for each in (agent, clone)))
    with pytest.raises(ValueError, match="activation_fn='ReLU'"):
        ActorCritic("Pendulum-v1", initial_policy=clone, activation_fn="Tanh")


def test_a_clones_own_network_is_copied(tmp_path):
    clone = BehaviorCloning("GridWorld-v0", gym_mdp.solve(GRID), network=nn.Linear(9, 4), seed=0).learn(20)
    before = clone.action_probabilities(0)
    agent = ActorCritic("GridWorld-v0", initial_policy=clone, seed=0)
    assert_array_equal(agent.action_probabilities(0), before)
    agent.learn(50).save(tmp_path / "agent")
    loaded = ActorCritic.load(tmp_path / "agent", network=nn.Linear(9, 4))
    assert_array_equal(loaded.action_probabilities(0), agent.action_probabilities(0))
    assert_array_equal(clone.action_probabilities(0), before)


class Alternating(gym.Env):
    """Its one available action changes at each step, and nothing in the observation shows it."""

    observation_space, action_space, turn = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def action_masks(self):
        return np.arange(2) == self.turn

    def step(self, action):
        reward, self.turn = float(action == self.turn), 1 - self.turn
        return np.zeros(1, np.float32), reward, self.turn == 0, False, {}


def test_an_expert_is_told_the_masks():
    clone = BehaviorCloning(Alternating(), DQN(Alternating())).learn(4)
    assert_array_equal(clone.history.returns, [2, 2])
    with pytest.raises(ValueError, match="action 0 is not available"):
        BehaviorCloning(Alternating(), lambda state: 0).learn(4)


def test_an_expert_without_masks_is_cloned_as_the_environment_hears_it():
    rewards = [[0.0, -np.inf, 1.0, 2.0]]
    bandit = TabularMDP.from_arrays(np.ones((1, 4, 1)), rewards, gamma=0.5)
    assert BehaviorCloning(bandit, lambda state: 1).learn(100).action_probabilities(0)[0] > 0.8
    with pytest.raises(ValueError, match="action 4 is outside"):
        BehaviorCloning(bandit, lambda state: 4).learn(1)


def test_a_continuous_demonstration_must_be_finite():
    with pytest.raises(ValueError, match="action must be finite"):
        BehaviorCloning("Pendulum-v1", lambda state: np.nan).learn(1)


def test_dqn_reads_sb3s_ways_to_say_how_often_it_trains():
    common = {"learning_starts": 0, "n_envs": 2, "seed": 0}
    ours = DQN("GridWorld-v0", train_freq=3, gradient_steps=6, **common).learn(30)
    theirs = DQN("GridWorld-v0", train_freq=(3, "step"), gradient_steps=-1, **common).learn(30)
    assert ours.q_values.any()
    assert_array_equal(ours.q_values, theirs.q_values)
    with pytest.raises(ValueError, match="steps and not episodes"):
        DQN("GridWorld-v0", train_freq=(1, "episode"))


def test_arrays_that_a_csv_file_turned_into_text_are_named(tmp_path):
    pd.DataFrame({"state": list(np.eye(4)), "action": 0}).to_csv(tmp_path / "log.csv")
    with pytest.raises(ValueError, match="pass the DataFrame itself"):
        BehaviorCloning("CartPole-v1", tmp_path / "log.csv")
