"""The agents really learn, and the examples make their points. `benchmarks/deep_learning.py` has the long runs."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from scipy.linalg import solve_discrete_are

import agents
from benchmarks.deep_learning import exact_value, mean_return, share_of_optimum
from examples import cloning, gradient_estimators, pendulum, short_corridor


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "env", "steps", "score", "least"),
    [
        ("SemiGradientSarsa", "GridWorld-v0", 25_000, share_of_optimum, 0.9),
        ("SemiGradientQLearning", "GridWorld-v0", 5_000, share_of_optimum, 0.99),
        ("DQN", "GridWorld-v0", 3_000, share_of_optimum, 0.99),
        ("Reinforce", "GridWorld-v0", 40_000, share_of_optimum, 0.9),
        ("VanillaPolicyGradient", "GridWorld-v0", 50_000, share_of_optimum, 0.99),
        ("ActorCritic", "GridWorld-v0", 20_000, share_of_optimum, 0.9),
        ("DQN", "FrozenLake-v1", 15_000, exact_value, 0.4),
        ("ActorCritic", "FrozenLake-v1", 40_000, exact_value, 0.4),
        *((name, "CartPole-v1", 15_000, mean_return, 100) for name in ("DQN", "Reinforce", "VanillaPolicyGradient")),
        ("ActorCritic", "CartPole-v1", 25_000, mean_return, 100),
    ],
)
def test_default_settings_learn(name, env, steps, score, least):
    assert score(getattr(agents, name)(env, seed=0).learn(steps), env) >= least


class Regulator(gym.Env):
    """x' = x + u, at a cost of x² + u²."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Box(-10, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-3, 3, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        cost, self.x = (self.x**2 + action**2).item(), self.x + action
        return self.x, -cost, False, False, {}


@pytest.mark.parametrize("kind", [agents.Reinforce, agents.ActorCritic])
def test_a_gaussian_policy_finds_the_gain_of_a_linear_quadratic_problem(kind):
    gamma, steps = 0.9, 30_000
    cost_to_go = solve_discrete_are([[gamma**0.5]], [[gamma**0.5]], [[1]], [[1]]).item()
    env, rate = gym.wrappers.TimeLimit(Regulator(), 10), agents.Exponential(0.01, 0.0005, steps)
    agent = kind(env, gamma=gamma, net_arch={"pi": [], "vf": [32]}, learning_rate=rate, seed=0).learn(steps)
    left, right = agent.predict([[-1.0], [1.0]], deterministic=True)[0][:, 0]
    assert (left - right) / 2 == pytest.approx(gamma * cost_to_go / (1 + gamma * cost_to_go), rel=0.1)


def test_the_estimators_example_shows_no_bias_and_less_variance():
    table = gradient_estimators.main(quick=True)
    assert (table.bias < 3 * table.standard_error).all()
    variance = table.set_index(["reward_to_go", "baseline"]).variance
    assert variance[True, "none"] < variance[False, "none"] / 2
    for reward_to_go in False, True:
        assert (variance[reward_to_go].drop("none") < 0.7 * variance[reward_to_go, "none"]).all()


def test_reinforce_finds_the_best_probability_in_the_short_corridor():
    found = short_corridor.main(quick=True)
    assert found["probability"] == pytest.approx(2 - 2**0.5, abs=0.03)
    assert found["value"] == pytest.approx(-11.657, abs=0.05)


def test_a_clone_matches_its_teacher_and_a_policy_gradient_beats_both():
    values = cloning.main(quick=True)
    assert values["clone"] == pytest.approx(values["teacher"], rel=0.25)
    assert values["from the clone"] > 1.5 * max(values["teacher"], values["from scratch"])


def test_the_pendulum_swings_up():
    assert pendulum.main(quick=True) > -400
