"""The agents really learn, and the examples make their points. `benchmarks/deep_learning.py` has the long runs."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_are
from scipy.special import softmax

import agents
import gym_mdp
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


def exact_variance(mdp, logits, horizon, reward_to_go, values):
    """Of one episode's estimate Y with the baseline `values`, summed over the logits.

    With S the score so far and G the return so far, a step maps (1, S, G, Y) linearly, and so too their second moments.
    """
    policy = softmax(logits, axis=1)
    moments = np.zeros((mdp.n_states + 1, logits.size, 4, 4))  # by state; the last holds the episodes that have ended
    moments[:-1, :, 0, 0] = mdp.initial[:, None]
    for discount in mdp.gamma ** np.arange(horizon):
        before, moments = moments, np.zeros_like(moments)
        moments[-1] = before[-1]
        for state, action in np.argwhere(mdp.action_mask):
            score = np.outer(np.eye(mdp.n_states)[state], np.eye(mdp.n_actions)[action] - policy[state]).ravel()
            for chance, next_state, reward, terminated in mdp.outcomes(state, action):
                step = np.tile(np.eye(4), (logits.size, 1, 1))
                step[:, 1, 0], step[:, 2, 0], step[:, 3, 1] = score, discount * reward, discount * reward
                step[:, 3, 0], step[:, 3, 2] = score * discount * (reward - values[state]), score * (not reward_to_go)
                moments[-1 if terminated else next_state] += (
                    policy[state, action] * chance * step @ before[state] @ step.mT
                )
    total = moments.sum(axis=0)
    assert_allclose(total[:, 3, 0], gym_mdp.policy_gradient(mdp, logits, horizon=horizon).ravel(), atol=1e-12)
    return (total[:, 3, 3] - total[:, 3, 0] ** 2).sum()


def test_the_estimators_example_shows_no_bias_and_less_variance():
    table = gradient_estimators.main(quick=True)
    assert (table.bias < 3 * table.standard_error).all()
    variance = table.set_index(["reward_to_go", "baseline"]).variance
    assert variance[True, "none"] < variance[False, "none"] / 2
    assert (variance[True].drop("none") < variance[True, "none"] / 2).all()
    assert (variance[False][["mean", "optimal"]] < variance[False, "none"] / 2).all()

    mdp, logits = gradient_estimators.problem()
    baselines = {"none": np.zeros(mdp.n_states), "value": gym_mdp.evaluate(mdp, softmax(logits, axis=1)).values}
    for reward_to_go, (name, values) in itertools.product([False, True], baselines.items()):
        exact = exact_variance(mdp, logits, gradient_estimators.HORIZON, reward_to_go, values) / 8
        assert variance[reward_to_go, name] == pytest.approx(exact, rel=0.25)  # the error of 500 heavy-tailed draws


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
