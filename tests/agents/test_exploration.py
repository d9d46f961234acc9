import numpy as np
import pytest
from numpy.testing import assert_allclose

from agents import UCB, Boltzmann, EpsilonGreedy, Exponential, Linear, QLearning, VisitCount
from tests.agents.toys import Recorder, random_env

VALUES = np.array([2.0, 5, 5, 1])


def frozen_agent(exploration, values=VALUES):
    """It acts on the same values in its one live state, and never changes them."""
    env = Recorder(random_env(0, n_states=2, n_actions=4))
    return QLearning(env, seed=0, learning_rate=0, exploration=exploration, initial_values=[values, values])


@pytest.mark.parametrize(
    ("exploration", "expected"),
    [
        (EpsilonGreedy(0), [0, 0.5, 0.5, 0]),
        (EpsilonGreedy(0.4), [0.1, 0.4, 0.4, 0.1]),
        (EpsilonGreedy(1), [0.25] * 4),
        (Boltzmann(2), np.exp(VALUES / 2) / np.exp(VALUES / 2).sum()),
        (Boltzmann(0), [0, 0.5, 0.5, 0]),
        (Boltzmann(1e-9), [0, 0.5, 0.5, 0]),
    ],
)
def test_training_and_predict_follow_the_stated_probabilities(exploration, expected):
    agent = frozen_agent(exploration).learn(10_000)
    assert_allclose(agent.action_probabilities(0), expected)
    for actions in [step[1] for step in agent.env.steps], [agent.predict(0)[0] for _ in range(10_000)]:
        assert_allclose(np.bincount(actions, minlength=4) / 10_000, expected, atol=0.02)
    assert {agent.predict(0, deterministic=True)[0] for _ in range(20)} == {1}


def test_ucb_tries_each_action_and_then_takes_the_highest_bound():
    values, tries = np.array([2.0, 5, 4.5, 1]), np.ones(4)
    actions = [step[1] for step in frozen_agent(UCB(3), values).learn(200).env.steps]
    assert sorted(actions[:4]) == [0, 1, 2, 3]
    for action in actions[4:]:
        assert action == (values + 3 * np.sqrt(np.log(tries.sum()) / tries)).argmax()
        tries[action] += 1


@pytest.mark.parametrize(
    ("epsilon", "after_50", "after_400"),
    [
        (Linear(1, 0.2, 100), 0.6, 0.2),
        (Exponential(1, 0.25, 100), 0.5, 0.25),
        (VisitCount(50, 2, start=0.8, minimum=0.1), 0.2, 0.1),
    ],
)
def test_schedules_run_on_the_agents_lifetime(epsilon, after_50, after_400):
    agent = frozen_agent(EpsilonGreedy(epsilon))
    assert 4 * agent.learn(20).learn(30).action_probabilities(0)[0] == pytest.approx(after_50)
    assert 4 * agent.learn(350).action_probabilities(0)[0] == pytest.approx(after_400)


def test_a_setting_that_is_assigned_takes_effect_at_once():
    agent = frozen_agent(EpsilonGreedy(1)).learn(10)
    agent.exploration, agent.learning_rate, agent.gamma = EpsilonGreedy(0), 1, 0
    assert {agent.predict(0)[0] for _ in range(50)} == {1, 2}
    assert agent.update(0, 0, 7, 0) == 5
    assert agent.q_values[0, 0] == 7
    with pytest.raises(ValueError, match="gamma"):
        agent.gamma = 2


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda: EpsilonGreedy(1.5), "epsilon must be a number from 0 to 1"),
        (lambda: EpsilonGreedy(Linear(2, 0, 10)), "epsilon must be a number from 0 to 1"),
        (lambda: Boltzmann(-1), "temperature"),
        (lambda: UCB(np.nan), "c must be"),
        (lambda: Linear(1, 0, 0), "steps"),
        (lambda: Exponential(1, 0, 10), "above 0"),
        (lambda: VisitCount(scale=0), "scale"),
        (lambda: QLearning("GridWorld-v0", exploration=0.1), r"EpsilonGreedy\(epsilon\)"),
        (lambda: QLearning("GridWorld-v0", learning_rate=-1), "learning_rate"),
    ],
)
def test_bad_settings_are_named(build, problem):
    with pytest.raises(ValueError, match=problem):
        build()
