"""Each compiled rule against the textbook's, worked by hand or replayed in plain NumPy on recorded steps."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gym_mdp
from agents import (
    DivergenceError,
    DoubleQLearning,
    DynaQ,
    EpsilonGreedy,
    ExpectedSarsa,
    ModelBased,
    MonteCarlo,
    NStepSarsa,
    QLambda,
    QLearning,
    Sarsa,
    SarsaLambda,
    TDLambda,
    VisitCount,
)
from agents.td import n_step
from tests.agents.toys import Recorder, chain, random_env, random_model

LINEAR = [QLearning, Sarsa, ExpectedSarsa, DoubleQLearning, NStepSarsa, SarsaLambda, QLambda, MonteCarlo, TDLambda]
FIXED = {"learning_rate": 0.2, "exploration": EpsilonGreedy(0.3)}
GAMMA = 0.8
seeds = st.integers(0, 10_000)
few = settings(max_examples=15)


def recorded(kind, seed, **options):
    """An agent after some episodes, and their (s, a, r, s', a', terminated); only termination ends them."""
    env = Recorder(random_env(seed, limit=None))
    agent = kind(env, seed=seed, **FIXED, **options).learn(total_episodes=6)
    return agent, [
        [(*step[:4], after[1], step[4]) for step, after in zip(episode, episode[1:] + episode[:1], strict=True)]
        for episode in env.episodes()
    ]


@pytest.mark.parametrize(
    ("kind", "ahead"), [(QLearning, 8), (Sarsa, 2), (ExpectedSarsa, 0.7 * 8 + 0.3 * 4), (DoubleQLearning, 8)]
)
def test_one_step_by_hand(kind, ahead):
    agent = kind(random_env(0), gamma=0.5, **FIXED)
    agent.q_values[0, 1], agent.q_values[3] = 1, [2, 8, 2]
    error = agent.update(0, 1, 3, 3, next_action=2)
    assert error == pytest.approx(3 + 0.5 * ahead - 1)
    assert agent.q_values[0, 1] == pytest.approx(1 + 0.2 * error / (2 if kind is DoubleQLearning else 1))
    assert agent.update(1, 0, 3, 3, terminated=True) == 3


def test_update_names_bad_input():
    agent = Sarsa(random_env(0, masked=True))
    state, forbidden = np.argwhere(np.isinf(agent.q_values))[0]
    for arguments, problem in [
        ((5, 0, 1.0, 5), "next_action="),
        ((6, 0, 1.0, 0, True), "outside"),
        ((0, 3, 1.0, 0, True), "outside"),
        ((5, 0, np.nan, 0, True), "finite"),
        ((state, forbidden, 1.0, 0, True), "not available"),
    ]:
        with pytest.raises(ValueError, match=problem):
            agent.update(*arguments)


def test_visit_counts_give_each_pair_its_sample_average():
    agent = QLearning(random_env(0), learning_rate=VisitCount(scale=1, power=1))
    for action, reward in (0, 3), (1, 10), (0, 5), (0, 10):
        agent.update(0, action, reward, 0, terminated=True)
    assert_allclose(agent.q_values[0], [6, 10, 0])


@few
@given(seeds)
def test_double_q_learning_keeps_two_tables(seed):
    agent, tables = DoubleQLearning(random_env(0), seed=seed, **FIXED), np.zeros((2, 6, 3))
    rng, coin = np.random.default_rng(seed), np.random.default_rng()
    coin.bit_generator.state = agent.rng.bit_generator.state
    for state, action, following in rng.integers(3, size=(60, 3)):
        own, other = tables if coin.random() < 0.5 else tables[::-1]
        error = (reward := rng.normal()) + GAMMA * other[following, own[following].argmax()] - own[state, action]
        own[state, action] += 0.2 * error
        assert agent.update(state, action, reward, following) == pytest.approx(error)
    assert_allclose(agent.q_values, tables.mean(axis=0), atol=1e-12)


@few
@given(seeds, st.integers(1, 6) | st.none())
def test_n_step_returns_and_monte_carlo(seed, n):
    agent, episodes = recorded(MonteCarlo, seed) if n is None else recorded(NStepSarsa, seed, n_steps=n)
    q = np.zeros((6, 3))
    for episode in episodes:
        for time, (state, action, *_) in enumerate(episode):
            window = episode[time:][:n]
            *_, last_state, last_action, ended = window[-1]
            target = sum(GAMMA**k * step[2] for k, step in enumerate(window))
            target += 0 if ended else GAMMA ** len(window) * q[last_state, last_action]
            q[state, action] += 0.2 * (target - q[state, action])
    assert_allclose(agent.q_values, q, atol=1e-12)


@few
@given(seeds, st.floats(0, 1), st.sampled_from(["accumulating", "replacing"]), st.sampled_from([SarsaLambda, QLambda]))
def test_traces_equal_dense_ones(seed, lam, trace, kind):
    start = np.random.default_rng(seed).normal(size=(6, 3))
    agent, episodes = recorded(kind, seed, lam=lam, trace=trace, initial_values=start)
    q = start.copy()
    for episode in episodes:
        z = np.zeros((6, 3))
        for state, action, reward, following, next_action, ended in episode:
            z[state, action] = 1 + z[state, action] * (trace == "accumulating")
            ahead = q[following].max() if kind is QLambda else q[following, next_action]
            q += 0.2 * (reward + GAMMA * ahead * (not ended) - q[state, action]) * z
            z *= GAMMA * lam * (kind is SarsaLambda or q[following, next_action] == q[following].max())
    assert_allclose(agent.q_values, q, atol=1e-9)


@few
@given(seeds, st.floats(0, 1))
def test_true_online_traces_equal_the_online_lambda_return(seed, lam):
    x = np.random.default_rng(seed).normal(size=(6, 4)) / 2
    agent, episodes = recorded(SarsaLambda, seed, lam=lam, trace="true_online", features=x)
    weights = np.zeros((4, 3))
    for episode in episodes:
        start, aheads = weights, []
        for horizon, (*_, following, next_action, ended) in enumerate(episode, 1):
            aheads.append(0 if ended else x[following] @ weights[:, next_action])
            targets = [aheads[-1]]
            for time in reversed(range(horizon)):
                targets.insert(0, episode[time][2] + GAMMA * ((1 - lam) * aheads[time] + lam * targets[0]))
            weights = start.copy()  # every update of the episode is made again, towards the longer returns
            for (state, action, *_), target in zip(episode[:horizon], targets, strict=False):
                weights[:, action] += 0.2 * (target - x[state] @ weights[:, action]) * x[state]
    assert_allclose(agent.weights, weights, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "options", "simpler"),
    [
        (NStepSarsa, {"n_steps": 1}, Sarsa),
        (SarsaLambda, {"lam": 0, "trace": "accumulating"}, Sarsa),
        (SarsaLambda, {"lam": 0, "trace": "replacing"}, Sarsa),
        (SarsaLambda, {"lam": 0, "trace": "true_online"}, Sarsa),
        (NStepSarsa, {"n_steps": 12}, MonteCarlo),
        (QLambda, {"lam": 0}, QLearning),
        (DynaQ, {"planning_steps": 0}, QLearning),
    ],
)
@few
@given(seed=seeds, masked=st.booleans())
def test_one_rule_reduces_to_another(kind, options, simpler, seed, masked):
    common = {"seed": seed, "learning_rate": VisitCount(), "exploration": EpsilonGreedy(0.3)}
    first = kind(random_env(seed, masked=masked), **common, **options).learn(500)
    assert_array_equal(first.q_values, simpler(random_env(seed, masked=masked), **common).learn(500).q_values)


@pytest.mark.parametrize("kind", LINEAR)
def test_one_hot_features_equal_the_table(kind):
    table, linear = (kind(random_env(1, masked=True), seed=1, features=x).learn(2_000) for x in (None, np.eye(6)))
    name = "values" if kind is TDLambda else "q_values"
    assert_array_equal(getattr(linear, name), getattr(table, name))
    assert_array_equal(linear.action_probabilities(range(6)), table.action_probabilities(range(6)))


@pytest.mark.parametrize("kind", [*LINEAR, DynaQ, ModelBased])
@settings(max_examples=5)
@given(seed=seeds, masked=st.booleans())
def test_the_compiled_loop_and_the_python_loop_agree(kind, seed, masked):
    compiled, stepped = (
        kind(env, seed=seed).learn(700).learn(300)
        for env in (random_env(seed, masked=masked), Recorder(random_env(seed, masked=masked)))
    )
    assert len(stepped.env.steps) == 1_000
    assert_array_equal(compiled.weights, stepped.weights)
    assert_array_equal(compiled.history.episodes, stepped.history.episodes)


@pytest.mark.parametrize("kind", [QLearning, Sarsa, ExpectedSarsa, NStepSarsa, SarsaLambda, QLambda, MonteCarlo, DynaQ])
@pytest.mark.parametrize(("ends", "limit", "target"), [(False, 1, 2), (True, None, 0), (True, 1, 0)])
def test_a_time_limit_is_no_end(kind, ends, limit, target):
    agent = kind(chain([0], gamma=0.5, ends=ends, limit=limit), learning_rate=1, initial_values=[9, 4]).learn(1)
    assert agent.q_values[0, 0] == target


def test_an_episode_shorter_than_n_still_teaches():
    agent = NStepSarsa(chain([1, 4], gamma=0.5), n_steps=5, learning_rate=1).learn(2)
    assert agent.q_values[:2, 0].tolist() == [3, 4]


@pytest.mark.parametrize("kind", [NStepSarsa, MonteCarlo])
def test_a_new_learn_treats_the_unfinished_episode_as_truncated(kind):
    agent = kind(chain([1, 4, 0], gamma=0.5), learning_rate=1, initial_values=[0, 0, 8, 0]).learn(2)
    assert agent.q_values[:2, 0].tolist() == [0, 0]
    assert agent.learn(0).q_values[:2, 0].tolist() == [5, 8]


def test_monte_carlo_learns_an_endless_episode_in_pieces():
    env = gym.make("GridWorld-v0").unwrapped
    agent = MonteCarlo(env, seed=0).learn(50 * n_step.LONGEST_EPISODE)
    assert len(agent.history) == 0
    assert agent.q_values[2].max() == pytest.approx(10, abs=1)


@pytest.mark.parametrize("kind", [SarsaLambda, QLambda, TDLambda])
@pytest.mark.parametrize("limit", [1, None])
def test_traces_do_not_outlive_an_episode(kind, limit):
    class Restarts(gym.Wrapper):
        starts = iter([0, 2])

        def reset(self, **options):
            return self.env.reset(options={"state": next(self.starts)})

    agent = kind(Restarts(chain([0, 0, 1, 0], gamma=0.9, limit=limit)), lam=1, learning_rate=1).learn(1)
    assert agent.learn(1, reset_num_timesteps=limit is None).weights.ravel().tolist() == [0, 0, 1, 0, 0]


def test_divergence_is_an_error_and_leaves_finite_weights():
    """Tsitsiklis and Van Roy's two states, worth w and 2w: the step from the first alone drives w away."""
    agent = QLearning(chain([0], gamma=0.99, ends=False, limit=1), features=[[1], [2]], learning_rate=0.1)
    agent.weights = 1
    with pytest.raises(DivergenceError, match="learning_rate"):
        agent.learn(100_000)
    assert np.isfinite(agent.weights).all()
    assert 0 < agent.num_timesteps < 100_000


@pytest.mark.parametrize("kind", [QLearning, NStepSarsa, SarsaLambda, ModelBased])
def test_a_reward_that_is_not_a_number_is_an_error(kind):
    agent = kind(gym.wrappers.TransformReward(random_env(0), lambda reward: np.nan))
    with pytest.raises(DivergenceError, match="reward is not finite"):
        agent.learn(100)
    assert not np.isnan(agent.weights).any()


@pytest.mark.parametrize("kind", [QLearning, DoubleQLearning, QLambda, DynaQ, ModelBased])
def test_off_policy_tables_converge_to_the_optimum(kind):
    mdp = random_model(2, masked=True)
    agent = kind(mdp, seed=0, exploration=EpsilonGreedy(1)).learn(1_000_000 if kind is DynaQ else 10_000_000)
    assert_allclose(agent.q_values, gym_mdp.solve(mdp).q_values, atol=0.05)


@pytest.mark.parametrize("kind", [Sarsa, ExpectedSarsa, NStepSarsa, SarsaLambda, MonteCarlo, TDLambda])
def test_a_given_policy_is_evaluated(kind):
    mdp, policy = random_model(3), np.random.default_rng(0).dirichlet(np.full(3, 9), 6)
    agent, truth = kind(mdp, policy=policy, seed=0).learn(2_000_000), gym_mdp.evaluate(mdp, policy)
    name = "values" if kind is TDLambda else "q_values"
    assert_allclose(getattr(agent, name), getattr(truth, name), atol=0.1)
    assert_allclose(agent.action_probabilities(range(6)), policy)


def test_a_policy_may_be_given_in_any_form():
    mdp = random_model(4, masked=True)
    solution = gym_mdp.solve(mdp)
    forms = solution, solution.policy, np.eye(3)[solution.policy], lambda state: solution.policy[state]
    first, *others = (TDLambda(mdp, policy=policy, seed=0).learn(200_000).values for policy in forms)
    assert_allclose(first, solution.values, atol=0.1)
    assert all((values == first).all() for values in others)
    for policy, problem in [([0, 1], "shape"), ([3] * 6, "no action"), (np.full((6, 3), 1 / 3), "not available")]:
        with pytest.raises(ValueError, match=problem):
            TDLambda(mdp, policy=policy)


def test_a_given_policy_follows_masks_that_change_and_is_not_worn_down_by_them():
    class Alternating(Recorder):
        def action_masks(self):
            return np.arange(3) != len(self.steps) % 3

    agent = TDLambda(Alternating(random_env(0)), seed=0).learn(500)
    assert all(step[1] != time % 3 for time, step in enumerate(agent.env.steps))
    assert_allclose(agent.action_probabilities(range(6), action_masks=[1, 1, 1]), 1 / 3)


def test_state_values_have_one_weight_a_feature():
    assert (TDLambda(random_env(0, masked=True), initial_values=0.5).values == 0.5).all()
    agent = TDLambda(random_env(0), features=np.tile(np.eye(3), (2, 1)))
    agent.weights = [1, 2, 3]
    assert agent.values.tolist() == [1, 2, 3, 1, 2, 3]


def test_assigned_values_replace_all_that_was_learned():
    agent = DoubleQLearning(random_env(0, masked=True), seed=0).learn(500)
    agent.q_values = 0
    assert agent.update(0, agent.predict(0)[0], 0, 1) == 0
    agent.q_values[:] = 0
    masks = agent.env.unwrapped.mdp.action_mask
    assert all(masks[state, agent.predict(state, deterministic=True)[0]] for state in range(6))


def test_dyna_replays_a_transition_that_is_given_by_hand():
    agent = DynaQ(random_env(0), planning_steps=2, learning_rate=0.5)
    assert agent.update(0, 1, 8, None, terminated=True) == 8
    assert agent.q_values[0, 1] == 7


def test_no_trace_survives_a_divergence():
    env = chain([0, 0, 1e70], gamma=0.9)
    agent = SarsaLambda(env, lam=1, learning_rate=1, initial_values=[0, 1, 1, 0])
    with pytest.raises(DivergenceError):
        agent.learn(3)
    before = agent.q_values.copy()
    agent.q_values[0] = 5
    assert_allclose(agent.learn(1).q_values[1:], before[1:])
