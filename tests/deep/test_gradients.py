"""Policy gradients against exact ones."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from torch import nn

import gym_mdp
from agents import ActorCritic, Reinforce, VanillaPolicyGradient
from agents.deep.critic import sums_ahead
from tests.agents.toys import chain, random_model

LIMIT = 5
MODEL = random_model(3, n_states=4, masked=True, gamma=0.7, limit=LIMIT)
MODEL = MODEL.replace(rewards=np.random.default_rng(0).normal(3, 1, (4, 3)))  # far from 0, where baselines matter
LOGITS = np.random.default_rng(1).normal(size=(4, 3))


def samples(n, **settings):
    agent = Reinforce(MODEL, net_arch=[], seed=0, **settings)
    agent.logits = LOGITS
    return agent.gradient_samples(n)


def standard_errors(estimates):
    return estimates.std(axis=0) / len(estimates) ** 0.5


@pytest.mark.parametrize("episodes", [1, 2, 8])
@pytest.mark.parametrize("reward_to_go", [False, True])
@pytest.mark.parametrize("baseline", [None, "mean", "optimal", "value"])
def test_every_estimator_is_unbiased(baseline, reward_to_go, episodes):
    estimates = samples(8_000 // episodes, baseline=baseline, reward_to_go=reward_to_go, episodes_per_update=episodes)
    exact = gym_mdp.policy_gradient(MODEL, LOGITS, horizon=LIMIT)
    assert (abs(estimates.mean(axis=0) - exact) <= 4.5 * standard_errors(estimates) + 1e-12).all()
    assert (abs(exact) > 4.5 * standard_errors(estimates)).any()  # or the test could not tell


def test_reward_to_go_and_each_baseline_lower_the_variance():
    variance = {
        (baseline, to_go): samples(400, baseline=baseline, reward_to_go=to_go, episodes_per_update=8).var(axis=0).sum()
        for baseline in (None, "mean", "optimal", "value")
        for to_go in (False, True)
    }
    assert variance[None, True] < 0.7 * variance[None, False]
    assert all(size < 0.7 * variance[None, to_go] for (baseline, to_go), size in variance.items() if baseline)


@pytest.mark.parametrize("baseline", ["mean", "optimal"])
def test_a_baseline_from_other_episodes_works_with_the_default_batch(baseline):
    spreads = [
        samples(400, baseline=baseline).var(axis=0),
        samples(400, baseline=None, episodes_per_update=4).var(axis=0),
    ]
    assert spreads[0].sum() < 0.7 * spreads[1].sum()


def test_a_network_gets_the_same_estimates_as_a_table():
    settings = {"baseline": "optimal", "episodes_per_update": 3}
    module = nn.Embedding.from_pretrained(torch.tensor(LOGITS), freeze=False)
    by_module = Reinforce(MODEL, network=module, seed=0, **settings).gradient_samples(20)
    assert_allclose(by_module, samples(20, **settings).reshape(20, -1), atol=1e-10)


def test_sampling_gradients_changes_no_training_and_gives_fresh_draws():
    agent = Reinforce(MODEL, seed=0).learn(41)
    twin = copy.deepcopy(agent)
    assert (agent.gradient_samples(5) != agent.gradient_samples(5)).any()
    for each in agent, twin:
        each.learn(40, reset_num_timesteps=False)
    assert_array_equal(agent.logits, twin.logits)


@pytest.mark.parametrize("baseline", [None, "mean", "optimal", "value"])
def test_one_rewarded_pull_moves_the_logits_and_no_reward_moves_nothing(baseline):
    for reward in 1.0, 0.0:
        bandit = gym_mdp.TabularMDP.from_arrays(np.ones((1, 2, 1)), [[reward] * 2], gamma=0.9, max_episode_steps=1)
        agent = Reinforce(bandit, baseline=baseline, episodes_per_update=1, learning_rate=0.1).learn(1)
        assert_allclose(np.sort(agent.logits[0]), [-0.1 * reward, 0.1 * reward], atol=1e-6)  # Adam's first step


class Lever(gym.Env):
    """Pays the action, once."""

    observation_space, action_space = Discrete(1), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 0, float(action[0]), True, False, {}


def test_clipping_a_gaussian_leaves_its_gradient_unbiased():
    agent = Reinforce(Lever(), baseline=None, seed=0)
    agent.network.embedding.detach().fill_(mean := 0.8)
    estimates = agent.gradient_samples(20_000)
    by_log_std, by_mean = norm.pdf(-1 - mean) - norm.pdf(1 - mean), norm.cdf(1 - mean) - norm.cdf(-1 - mean)
    assert (abs(estimates.mean(axis=0) - [by_log_std, by_mean]) < 4 * standard_errors(estimates)).all()


@given(st.lists(st.tuples(st.floats(-9, 9), st.booleans(), st.integers(0, 2)), min_size=1), st.floats(0, 1))
def test_sums_run_to_the_end_of_each_streams_episode(steps, decay):
    records = np.array(steps, [("terms", float), ("ends", bool), ("streams", np.int32)])
    for first, total in enumerate(sums_ahead(records, records["terms"], decay)):
        own = [step for step in steps[first:] if step[2] == steps[first][2]]
        length = next((k + 1 for k, step in enumerate(own) if step[1]), len(own))
        assert total == pytest.approx(sum(decay**k * own[k][0] for k in range(length)), abs=1e-9)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (VanillaPolicyGradient, {"value_target": "return", "net_arch": []}),
        (VanillaPolicyGradient, {"value_target": "td", "net_arch": []}),
        (ActorCritic, {"n_steps": 3, "learning_rate": 0.02}),
        (ActorCritic, {"n_steps": 1, "n_envs": 3, "learning_rate": 0.02}),
    ],
)
def test_the_critic_stops_at_an_end_and_bootstraps_at_a_time_limit(kind, settings):
    ending = kind(chain([100, 400], gamma=0.5), seed=0, **settings).learn(600)
    assert_allclose(ending.state_values([0, 1]), [300, 400], rtol=0.05)
    loop = gym_mdp.TabularMDP.from_arrays([[[1.0]]], [1.0], gamma=0.5, order="sas", max_episode_steps=2)
    assert kind(loop, seed=0, **settings).learn(600).state_values(0) == pytest.approx(2, rel=0.05)


def test_the_td_target_looks_one_step_ahead_and_the_return_to_the_end():
    settings = {"net_arch": [], "value_steps": 300, "value_learning_rate": 0.02}
    for target, values in ("td", [1, 4]), ("return", [3, 4]):
        agent = VanillaPolicyGradient(chain([1, 4], gamma=0.5), value_target=target, **settings).learn(2)
        assert_allclose(agent.state_values([0, 1]), values, rtol=1e-3)


def test_the_entropy_bonus_leads_to_the_soft_optimum():
    bandit = gym_mdp.TabularMDP.from_arrays(np.ones((1, 2, 1)), [[0.0, 1.0]], gamma=0.0, max_episode_steps=1)
    agent = ActorCritic(bandit, ent_coef=1.0, seed=0).learn(6_000)
    assert_allclose(
        agent.action_probabilities(0), gym_mdp.solve(bandit, temperature=1).action_probabilities[0], atol=0.05
    )


def test_whole_episodes_need_an_end():
    with pytest.raises(ValueError, match="max_episode_steps"):
        Reinforce(chain([1], gamma=0.5, ends=False)).learn(10)


def test_logits_belong_to_a_table_and_are_checked():
    agent = Reinforce("GridWorld-v0")
    agent.logits[0] = np.log([1, 1, 2, 4])
    assert_allclose(agent.action_probabilities(0), np.array([1, 1, 2, 4]) / 8)
    with pytest.raises(ValueError, match=r"shape \(9, 4\)"):
        agent.logits = np.zeros((4, 9))
    with pytest.raises(AttributeError, match=r"net_arch=\[\]"):
        Reinforce("GridWorld-v0", net_arch=[8]).logits = np.zeros((9, 4))


def test_logits_that_were_read_stay_as_they_were():
    agent = Reinforce(MODEL, seed=0)
    first = agent.logits
    agent.logits = LOGITS
    second = agent.logits
    agent.learn(50)
    assert_array_equal(first, 0)
    assert_array_equal(second, LOGITS)
    assert (agent.logits != LOGITS).any()


def test_logits_may_be_a_tensor_or_the_log_of_a_policy_with_zeros():
    agent = ActorCritic("GridWorld-v0", ent_coef=0.1, seed=0)
    agent.logits = torch.tensor([[0.5, 0.5, 0, 0]] * 9, requires_grad=True).log()
    assert_array_equal(agent.action_probabilities(0), [0.5, 0.5, 0, 0])
    assert_array_equal(agent.learn(100).action_probabilities(np.arange(9))[:, 2:], 0)
    with pytest.raises(ValueError, match="NaN"):
        agent.logits = np.full((9, 4), np.nan)


def test_vf_coef_weighs_the_critics_loss():
    frozen, fitted = (ActorCritic(MODEL, vf_coef=weight, seed=0).learn(100) for weight in (0.0, 0.5))
    assert_array_equal(frozen.state_values(np.arange(4)), 0)
    assert (fitted.state_values(np.arange(3)) > 0).all()  # the last state is terminal
