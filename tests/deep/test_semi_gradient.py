"""The semi-gradient agents against the table agents and against updates worked by hand."""

import gymnasium as gym
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import agents
from agents import UCB, Boltzmann, DivergenceError, EpsilonGreedy, Linear, SemiGradientQLearning, SemiGradientSarsa
from tests.agents.toys import chain, random_env

TWINS = [
    ("Sarsa", SemiGradientSarsa, {}),
    ("NStepSarsa", SemiGradientSarsa, {"n_steps": 3}),
    ("SarsaLambda", SemiGradientSarsa, {"lam": 0.7}),
    ("QLearning", SemiGradientQLearning, {}),
    ("QLambda", SemiGradientQLearning, {"lam": 0.7}),
]


def zeroed(module):
    for weight in module.parameters():
        nn.init.zeros_(weight)
    return module.double()


NETWORKS = {
    "linear": lambda: zeroed(nn.Linear(6, 3, bias=False)),
    "embedding": lambda: zeroed(nn.Embedding(6, 3)),
    "sparse": lambda: zeroed(nn.Embedding(6, 3, sparse=True)),
    "own": lambda: None,
}


@pytest.mark.parametrize(("name", "kind", "options"), TWINS, ids=[twin[0] for twin in TWINS])
@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    masked=st.booleans(),
    network=st.sampled_from(list(NETWORKS)),
    exploration=st.sampled_from([EpsilonGreedy(Linear(1.0, 0.2, 100)), Boltzmann(0.5)]),
)
def test_a_linear_module_learns_what_the_table_learns(name, kind, options, seed, masked, network, exploration):
    common = {"seed": seed, "learning_rate": Linear(0.3, 0.1, 100), "exploration": exploration, **options}
    table = getattr(agents, name)(random_env(seed, masked=masked, limit=7), **common)
    deep = kind(random_env(seed, masked=masked, limit=7), network=NETWORKS[network](), **common)
    for agent in table, deep:
        agent.learn(75).learn(75)  # the second call cuts an episode short
    assert_array_equal(deep.history.episodes, table.history.episodes)
    assert_allclose(deep.q_values, table.q_values, atol=1e-9)


def test_ucb_counts_visits_as_the_table_does():
    table, deep = (
        kind(random_env(1), seed=0, learning_rate=0.2, exploration=UCB(1.0)).learn(200)
        for kind in (agents.QLearning, SemiGradientQLearning)
    )
    assert_allclose(deep.q_values, table.q_values, atol=1e-12)


def test_an_update_follows_the_gradient_of_the_estimate_and_not_of_the_target():
    network = nn.Linear(4, 2)
    with torch.no_grad():
        network.weight[:], network.bias[:] = torch.tensor([[1.0, 0, 0, 0], [0, 2, 0, 0]]), 0.0
    agent = SemiGradientQLearning("CartPole-v1", network=network, gamma=0.5, learning_rate=0.1)
    assert agent.update([1, 0, 2, 0], 0, 3.0, [1, 2, 0, 0]) == 3 + 0.5 * 4 - 1
    assert_allclose(network.weight.detach(), [[1.4, 0, 0.8, 0], [0, 2, 0, 0]], rtol=1e-6)
    assert_allclose(network.bias.detach(), [0.4, 0], rtol=1e-6)


def test_sarsa_by_hand_needs_the_next_action_unless_the_episode_ends():
    agent = SemiGradientSarsa("GridWorld-v0", learning_rate=0.5)
    assert agent.update(2, 0, 4.0, 2, terminated=True) == 4
    assert agent.update(1, 2, 0.0, 2, next_action=0) == 0.9 * 2
    assert agent.update(0, 2, 0.0, 2, next_action=1) == 0
    with pytest.raises(ValueError, match="next_action"):
        agent.update(1, 2, 0.0, 2)
    with pytest.raises(ValueError, match="outside"):
        agent.update(1, 4, 0.0, 2, next_action=0)
    with pytest.raises(ValueError, match="lam=0"):
        SemiGradientSarsa("GridWorld-v0", lam=0.5).update(2, 0, 4.0, 2, terminated=True)


def test_an_episode_shorter_than_n_still_teaches():
    agent = SemiGradientSarsa(chain([1, 4], gamma=0.5), n_steps=5, learning_rate=1.0).learn(total_episodes=1)
    assert_array_equal(agent.q_values[:2, 0], [3, 4])


@pytest.mark.parametrize("options", [{"n_steps": 4}, {"lam": 0.9}])
def test_waiting_steps_and_traces_survive_saving(options, tmp_path):
    whole, half = (SemiGradientSarsa(random_env(2), seed=0, net_arch=[8], **options).learn(n) for n in (80, 41))
    half.save(tmp_path / "half")
    resumed = SemiGradientSarsa.load(tmp_path / "half", random_env(2)).learn(39, reset_num_timesteps=False)
    assert_array_equal(resumed.q_values, whole.q_values)


@pytest.mark.parametrize("env", ["GridWorld-v0", "CartPole-v1"])
def test_divergence_is_named_and_leaves_finite_weights(env):
    agent = SemiGradientQLearning(gym.make(env), learning_rate=50.0, seed=0)
    with pytest.raises(DivergenceError, match="learning_rate"):
        agent.learn(5_000)
    assert all(weight.isfinite().all() for weight in agent.network.parameters())


def test_n_steps_and_lam_exclude_each_other():
    with pytest.raises(ValueError, match="one of them"):
        SemiGradientSarsa("GridWorld-v0", n_steps=2, lam=0.5)
    with pytest.raises(TypeError, match="n_steps"):
        SemiGradientQLearning("GridWorld-v0", n_steps=2)
