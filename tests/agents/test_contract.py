"""What every agent promises."""

import copy
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import agents
import gym_mdp
from agents import Agent, Callback
from tests.agents.toys import Quiz, Recorder, random_env

PLANNERS = "ValueIteration", "PolicyIteration"
OFFLINE = "FittedQIteration", "BehaviorCloning"
ALL = [name for name in agents.AGENT_NAMES if hasattr(agents, name)]
LEARNERS = [name for name in ALL if name not in PLANNERS]
ONLINE = [name for name in LEARNERS if name not in OFFLINE]
STATES = np.arange(6)


def logged(env):
    mdp = env.unwrapped.mdp
    return gym_mdp.simulate(mdp, mdp.action_mask / mdp.action_mask.sum(axis=1, keepdims=True), episodes=30, seed=0)


# What a class needs beyond its environment, or needs to start learning within a few steps.
SETTINGS = {
    "DQN": lambda env: {"learning_starts": 10},
    "FittedQIteration": lambda env: {"transitions": logged(env)},
    "BehaviorCloning": lambda env: {"demonstrations": logged(env)},
}


def masked_env():
    return random_env(0, masked=True)


def make(name, env=None, **settings):
    env = masked_env() if env is None else env
    return getattr(agents, name)(env, **{"seed": 0} | SETTINGS.get(name, lambda env: {})(env) | settings)


def assert_same(first, second):
    assert_array_equal(first.action_probabilities(STATES), second.action_probabilities(STATES))
    assert_array_equal(first.history.episodes, second.history.episodes)
    assert_array_equal(getattr(first, "weights", 0), getattr(second, "weights", 0))
    assert first.num_timesteps == second.num_timesteps


def test_every_name_is_a_class():
    assert [agents.agent_class(name.upper()).__name__ for name in agents.AGENT_NAMES] == list(agents.AGENT_NAMES)
    with pytest.raises(ValueError, match=r"unknown agent 'Sarsa2'.*QLearning"):
        agents.agent_class("Sarsa2")


@pytest.mark.parametrize("name", ONLINE)
def test_learn_takes_exactly_its_steps_and_records_each_episode(name):
    env = Recorder(masked_env())
    agent = make(name, env)
    assert agent.learn(83) is agent
    assert len(env.steps) == agent.num_timesteps == 83
    episodes = env.episodes()
    assert_array_equal(agent.history.lengths, [len(episode) for episode in episodes])
    assert_array_equal(agent.history.timesteps, np.cumsum(agent.history.lengths))
    assert_allclose(agent.history.returns, [sum(step[2] for step in episode) for episode in episodes])

    agent.learn(total_episodes=3)
    assert len(agent.history) == len(episodes) + 3
    assert agent.num_timesteps == agent.history.lengths[-3:].sum() == len(env.steps) - 83
    assert agent.history.timesteps[-1] == agent.lifetime_steps == len(env.steps)


@pytest.mark.parametrize("name", PLANNERS)
def test_a_planner_takes_no_steps_and_is_optimal(name):
    env = masked_env()
    agent = make(name, env).learn()
    assert agent.num_timesteps == len(agent.history) == 0
    assert gym_mdp.evaluate(env.unwrapped.mdp, agent).regret == 0
    assert_allclose(agent.q_values, gym_mdp.solve(env.unwrapped.mdp).q_values, atol=2e-6)


@pytest.mark.parametrize("name", LEARNERS)
def test_40_and_40_steps_equal_80_whatever_happens_in_between(name, tmp_path):
    whole, half = make(name).learn(80), make(name).learn(40)
    half.save(tmp_path / "half")
    copies = [type(half).load(tmp_path / "half", masked_env()), copy.deepcopy(half), pickle.loads(pickle.dumps(half))]
    half.predict(STATES)
    half.env.reset(seed=123)
    for agent in half, *copies:
        assert_same(agent.learn(40, reset_num_timesteps=False), whole)


@pytest.mark.parametrize("name", ONLINE)
def test_another_seed_gives_another_run(name):
    assert make(name, seed=1).learn(80).history.returns.tolist() != make(name).learn(80).history.returns.tolist()


@pytest.mark.parametrize("name", LEARNERS)
def test_watching_changes_nothing(name):
    seen = []

    def meddle(agent):
        seen.append(agent.num_timesteps)
        agent.env.reset()
        agent.env.step(agent.predict(agent.env.unwrapped.s)[0])

    assert_same(make(name).learn(60, [lambda *_: None, Callback(meddle, every=25)]), make(name).learn(60))
    assert seen == [25, 50]


@pytest.mark.parametrize("name", ALL)
def test_predict_takes_one_observation_or_a_batch_and_keeps_to_the_masks(name):
    agent = make(name).learn(60)
    masks = agent.env.unwrapped.mdp.action_mask
    actions, state = agent.predict(STATES, deterministic=True)
    assert state is None
    for kind in int, np.int64, np.array:
        singles = [agent.predict(kind(state), deterministic=True)[0] for state in STATES]
        assert singles == actions.tolist()
        assert {type(action) for action in singles} == {int}
    assert masks[STATES, actions].all()
    assert all(masks[state, agent.predict(state)[0]] for state in STATES.tolist() * 10)

    probabilities = agent.action_probabilities(STATES)
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
    assert not probabilities[~masks].any()
    assert_allclose(agent.action_probabilities(2), probabilities[2], atol=1e-6)
    draws = agent.predict(np.tile(STATES, 2000))[0].reshape(-1, 6)
    assert_allclose((draws[..., None] == np.arange(3)).mean(axis=0), probabilities, atol=0.05)

    last = 2 - masks[:, ::-1].argmax(axis=1)
    for deterministic in True, False:
        only = np.eye(3, dtype=bool)[last]
        assert_array_equal(agent.predict(STATES, deterministic=deterministic, action_masks=only)[0], last)
        assert agent.predict(0, deterministic=deterministic, action_masks=only[0])[0] == last[0]


@pytest.mark.parametrize("name", ALL)
def test_predict_names_what_is_wrong_with_its_input(name):
    agent = make(name)
    for observation, problem in (6, "outside"), (-1, "outside"), ([0, 9], "outside"), ((0, {}), "first item"):
        with pytest.raises(ValueError, match=problem):
            agent.predict(observation)
    with pytest.raises(ValueError, match="no action"):
        agent.predict(0, action_masks=[0, 0, 0])


@pytest.mark.parametrize("name", ALL)
def test_a_saved_agent_predicts_alone_and_no_global_state_is_touched(name, tmp_path):
    def global_state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((random.getstate(), numpy_state, torch.get_rng_state().numpy(), torch.get_num_threads()))

    before = global_state()
    agent = make(name).learn(60)
    agent.save(tmp_path / "agent.zip")
    loaded = Agent.load(tmp_path / "agent.zip")
    assert type(loaded) is type(agent)
    assert_same(loaded, agent)
    assert_array_equal(loaded.predict(np.tile(STATES, 9))[0], agent.predict(np.tile(STATES, 9))[0])
    assert global_state() == before
    with np.load(tmp_path / "agent.zip", allow_pickle=False) as file:
        assert all(file[member].dtype != object for member in file)
    with pytest.raises(TypeError, match=rf"agent = {name}\.load"):
        agent.load(tmp_path / "agent.zip")


@pytest.mark.parametrize("name", ALL)
def test_sb3_measures_the_exact_episode_return(name):
    agent = make(name).learn(60)
    env = Monitor(masked_env())
    env.reset(seed=0)
    mean, spread = evaluate_policy(agent, env, n_eval_episodes=150)
    assert abs(mean - gym_mdp.evaluate(env.unwrapped.mdp, agent).episode_return) < 4 * spread / 150**0.5


@pytest.mark.parametrize("name", [name for name in ONLINE if name != "TDLambda"])
@pytest.mark.parametrize(
    ("space", "questions"),
    [
        (Discrete(2, start=5), [5, 6]),
        (Tuple([Discrete(3), Discrete(2, start=-1)]), [(2, -1), (2, 0)]),
        (MultiDiscrete([2, 3]), [np.array([0, 2]), np.array([1, 0])]),
        (Dict(b=Discrete(2), a=MultiDiscrete([2])), [{"a": np.array([k]), "b": 1} for k in (0, 1)]),
    ],
    ids=["start", "tuple", "multi", "dict"],
)
def test_any_finite_space_is_learned(name, space, questions):
    agent = make(name, Quiz(space, questions)).learn(400)
    assert [agent.predict(question, deterministic=True)[0] for question in questions] == [5, 6]
    assert agent.predict(questions * 2, deterministic=True)[0].tolist() == [5, 6, 5, 6]


@pytest.mark.parametrize("name", ALL)
def test_gamma_is_the_environments_and_bad_settings_are_named(name):
    assert (make(name).gamma, make(name, gamma=0.5).gamma) == (0.8, 0.5)
    with pytest.raises(ValueError, match="gamma must be a number from 0 to 1"):
        make(name, gamma=1.5)
    with pytest.raises(ValueError, match=r"Linear\(start"):
        make(name, learning_rate=lambda progress: 0.1 * progress)
    with pytest.raises(ValueError, match=rf"call {name}\(env\)"):
        getattr(agents, name)("MlpPolicy", gym.make("GridWorld-v0"))
    with pytest.raises(TypeError, match="'colour'"):
        make(name, colour=1)
