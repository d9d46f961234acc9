"""Networks, the optimizer, parallel environments, devices and files."""

import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import gym_mdp
from agents import DQN, UCB, ActorCritic, Agent, DivergenceError, Reinforce, SemiGradientSarsa, VisitCount
from agents.deep.optimizer import Adam, _compiled
from tests.agents.toys import Quiz, random_env

STATES = np.arange(6)
QUICK = {DQN: {"learning_starts": 8, "buffer_size": 30}, ActorCritic: {"n_steps": 3}}


def weights_of(network):
    return torch.cat([weight.detach().cpu().ravel() for weight in network.parameters()])


def squared_output(network, inputs):
    return network(inputs).square().sum()


@pytest.mark.parametrize("max_grad_norm", [None, 0.1])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_optimizer_takes_the_steps_of_torchs_adam(is_sparse, max_grad_norm):
    theirs = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 2)).double()
    ours, inputs = copy.deepcopy(theirs), torch.tensor([3, 0, 3])
    ours[0].sparse = is_sparse
    reference, optimizer = torch.optim.Adam(theirs.parameters(), 0.1), Adam(ours, squared_output, max_grad_norm, False)
    for _ in range(5):
        reference.zero_grad()
        squared_output(theirs, inputs).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), max_grad_norm or torch.inf)
        reference.step()
        with torch.no_grad():
            optimizer.step(0.1, inputs)
    assert_allclose(weights_of(ours), weights_of(theirs), atol=1e-5)


@pytest.mark.parametrize("kind", QUICK)
def test_several_environments_round_up_and_resume_exactly(kind, tmp_path):
    whole, half = (kind(random_env(0, masked=True), n_envs=4, seed=0, **QUICK[kind]).learn(n) for n in (80, 37))
    assert half.num_timesteps == 40
    half.save(tmp_path / "half")
    for agent in kind.load(tmp_path / "half", random_env(0, masked=True)), half:
        agent.learn(40, reset_num_timesteps=False)
        assert_array_equal(weights_of(agent.network), weights_of(whole.network))
        assert_array_equal(agent.history.episodes, whole.history.episodes)


def test_unseeded_copies_of_a_used_environment_differ():
    env = gym.make("CartPole-v1")
    env.reset(seed=0)
    agent = DQN(env, n_envs=3).learn(3)
    assert len(np.unique(agent._memory.records["inputs"], axis=0)) == 3


def test_an_environment_that_cannot_be_copied_is_named(tmp_path):
    with pytest.raises(ValueError, match="not a wrapped VecEnv"):
        DQN(VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")])), n_envs=2)
    with Monitor(gym.make("CartPole-v1"), str(tmp_path)) as env, pytest.raises(ValueError, match="cannot be copied"):
        DQN(env, n_envs=2)


@pytest.mark.parametrize("kind", QUICK)
def test_compiling_learns_the_same(kind, monkeypatch):
    """The backend is torch's tracer alone, since building kernels takes half a minute. The benchmark builds them."""
    graphs, compile = [], torch.compile

    def backend(graph, inputs, options):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda function, **options: compile(function, backend=backend, **options))
    _compiled.cache_clear()
    settings = {"net_arch": [8], "seed": 0, **QUICK[kind]}
    eager, compiled = (kind(random_env(0, masked=True), compile=flag, **settings).learn(60) for flag in (False, True))
    _compiled.cache_clear()
    assert len(graphs) == 1
    assert_allclose(weights_of(compiled.network), weights_of(eager.network), atol=1e-5)


@pytest.mark.parametrize("kind", [DQN, ActorCritic, SemiGradientSarsa])
def test_a_large_model_changes_only_the_rows_that_it_visits(kind):
    n = 100_000
    ring = sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)
    mdp = gym_mdp.TabularMDP.from_arrays([ring, ring], np.ones(n), gamma=0.9, initial=0)
    agent = kind(mdp, net_arch=[8], seed=0, **QUICK.get(kind, {}))
    before = agent.network.embedding.detach().clone()
    moved = (agent.learn(100).network.embedding != before).any(dim=1)
    assert moved[:100].any()
    assert not moved[100:].any()
    assert agent.predict(np.arange(n))[0].shape == (n,)


MIXED = Dict(cell=MultiDiscrete([2, 3], start=[1, -1]), flags=MultiBinary(2), place=Box(-1, 1, (2, 1)))
BLANK = {"cell": np.array([2, -1]), "flags": np.array([0, 1]), "place": np.zeros((2, 1))}
IMAGE = np.zeros((1, 3, 3), np.uint8)


@pytest.mark.parametrize(
    ("space", "questions", "network"),
    [
        (MIXED, [BLANK, BLANK | {"place": np.ones((2, 1))}], None),
        (MIXED, [BLANK, BLANK | {"cell": np.array([2, 1])}], None),
        (MIXED, [BLANK, BLANK | {"cell": np.array([2, 1])}], lambda: nn.Linear(2 + 3 + 2 + 2, 2)),
        (Box(0, 255, IMAGE.shape, np.uint8), [IMAGE, IMAGE + 255], None),
        (
            Box(0, 255, IMAGE.shape, np.uint8),
            [IMAGE, IMAGE + 255],
            lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten()),
        ),
        (Discrete(2, start=3), [3, 4], lambda: nn.Sequential(nn.Embedding(2, 4), nn.Dropout(), nn.Linear(4, 2))),
    ],
)
def test_every_kind_of_observation_reaches_the_network(space, questions, network):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        agent = DQN(Quiz(space, questions), network=network and network(), learning_rate=0.02, seed=0)
        before = torch.get_rng_state()
        assert agent.learn(600).predict(questions, deterministic=True)[0].tolist() == [5, 6]
        assert torch.equal(torch.get_rng_state(), before)


def test_a_users_network_is_passed_again_to_load(tmp_path):
    agent = DQN(random_env(0), network=nn.Linear(6, 3), **QUICK[DQN]).learn(40)
    agent.save(tmp_path / "agent")
    assert_array_equal(DQN.load(tmp_path / "agent", network=nn.Linear(6, 3)).q_values, agent.q_values)
    with pytest.raises(ValueError, match=r"network=\.\.\."):
        DQN.load(tmp_path / "agent")
    with pytest.raises(ValueError, match="2 tensors, not 1"):
        DQN.load(tmp_path / "agent", network=nn.Linear(6, 3, bias=False))


def test_policy_kwargs_shape_the_networks_and_are_saved(tmp_path):
    policy_kwargs = {"net_arch": {"pi": [5], "vf": [7, 2]}, "activation_fn": nn.ELU, "log_std_init": -3.0}
    agent = ActorCritic("Pendulum-v1", policy_kwargs=policy_kwargs, seed=0).learn(64)
    agent.save(tmp_path / "agent")
    loaded, observations = Agent.load(tmp_path / "agent"), np.ones((500, 3))
    assert len(weights_of(loaded.network)) == 4 * 5 + 6
    assert_array_equal(loaded.state_values(observations), agent.state_values(observations))
    assert loaded.predict(observations)[0].std() == pytest.approx(np.exp(-3), rel=0.2)


def test_a_version_1_file_still_loads():
    """It is `DQN("GridWorld-v0", net_arch=[8], buffer_size=100, learning_rate=0.02, seed=0).learn(6_000)`."""
    env = gym.make("GridWorld-v0")
    agent = DQN.load(Path(__file__).parents[1] / "fixtures" / "deep-dqn-v1.zip", env)
    assert gym_mdp.evaluate(env.unwrapped.mdp, agent).regret < 1e-6
    assert agent.learn(10, reset_num_timesteps=False).num_timesteps == 6_010


def test_gaussian_actions_keep_to_the_box():
    env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(10.0), np.float32(10.5))
    agent = ActorCritic(env, seed=0).learn(64)
    actions = agent.predict(np.zeros((300, 3)))[0]
    assert all(map(env.action_space.contains, actions))
    assert 0.2 < np.isin(actions, [10, 10.5]).mean() < 0.5
    assert env.action_space.contains(agent.predict(np.zeros(3), deterministic=True)[0])


@pytest.mark.parametrize(
    ("kind", "env"), [(DQN, "CartPole-v1"), (ActorCritic, "Pendulum-v1"), (Reinforce, "Pendulum-v1")]
)
def test_divergence_is_named_and_leaves_finite_weights_and_the_threads(kind, env):
    agent, threads = kind(env, learning_rate=1e9, seed=0), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with pytest.raises(DivergenceError, match="learning_rate"):
            agent.learn(2_000)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    assert weights_of(agent.network).isfinite().all()
    assert torch.is_grad_enabled()


@pytest.mark.parametrize(
    ("kind", "env", "settings", "problem"),
    [
        (DQN, "Pendulum-v1", {}, "needs Discrete actions"),
        (DQN, "CartPole-v1", {"exploration": UCB()}, "counts visits"),
        (DQN, "CartPole-v1", {"learning_rate": VisitCount()}, "no visits to count"),
        (DQN, "CartPole-v1", {"net_arch": 64}, "list of layer widths"),
        (DQN, "CartPole-v1", {"net_arch": [0]}, "each width"),
        (DQN, "CartPole-v1", {"net_arch": [10**5] * 2}, "the limit is"),
        (DQN, "CartPole-v1", {"buffer_size": 10**12}, "lower buffer_size"),
        (DQN, "CartPole-v1", {"policy_kwargs": {"ortho_init": True}}, "'ortho_init'"),
        (DQN, "CartPole-v1", {"network": nn.Linear(4, 3)}, r"\(n, 2\).*gave \(3, 3\)"),
        (DQN, "CartPole-v1", {"network": nn.Linear}, "torch.nn.Module"),
        (DQN, "CartPole-v1", {"network": nn.Linear(4, 2), "net_arch": [8]}, "not both"),
        (DQN, "CartPole-v1", {"device": "gpu"}, "device must be"),
        (DQN, "CartPole-v1", {"device": "cuda:99"}, "GPUs"),
        (ActorCritic, "CartPole-v1", {"n_envs": 0}, "n_envs"),
        (Reinforce, "CartPole-v1", {"baseline": "median"}, "'optimal'"),
    ],
)
def test_bad_settings_are_named(kind, env, settings, problem):
    with pytest.raises(ValueError, match=problem):
        kind(env, **settings)


def test_an_observation_must_be_finite():
    with pytest.raises(ValueError, match="finite"):
        DQN("CartPole-v1").predict([0, np.nan, 0, 0])


def test_auto_keeps_a_small_network_on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert DQN("CartPole-v1").device.type == "cpu"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", [DQN, ActorCritic, Reinforce, SemiGradientSarsa])
def test_what_a_gpu_learns_loads_on_a_cpu(kind, tmp_path):
    agent = kind(random_env(0, masked=True), net_arch=[8], device="cuda", seed=0).learn(300)
    assert next(agent.network.parameters()).is_cuda
    agent.save(tmp_path / "agent")
    loaded = kind.load(tmp_path / "agent", random_env(0, masked=True), device="cpu")
    assert_allclose(loaded.action_probabilities(STATES), agent.action_probabilities(STATES), atol=1e-5)
    assert loaded.learn(50).device.type == "cpu"
