from functools import partial

import gymnasium as gym
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import agents
from agents.experiments.isolation import one_torch_thread
from gym_mdp import TabularMDP, evaluate
from tests.experiments.helpers import Endless

compare = partial(agents.compare, n_jobs=1, seeds=[3])
GRID = "GridWorld-v0"
SMALL = {"policy_kwargs": {"net_arch": [8]}, "learning_rate": 0.02}
SETTINGS = {A2C: SMALL, DQN: SMALL | {"learning_starts": 10}, PPO: SMALL | {"n_steps": 20, "batch_size": 20}}


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_baseline_learns_what_it_would_in_one_plain_call_of_learn(kind):
    algorithm, before = (f"sb3:{kind.__name__}", SETTINGS[kind]), (torch.get_rng_state(), torch.get_num_threads())
    runs = compare(GRID, algorithm, total_timesteps=120, checkpoints=3, deterministic=False).runs
    assert_array_equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]
    assert runs["timesteps"].tolist() == [40, 80, 120]
    for row in runs[-1 if kind is DQN else 0 :].itertuples():  # DQN's exploration depends on the whole budget
        with one_torch_thread():
            alone = kind("MlpPolicy", gym.make(GRID), gamma=0.9, seed=3, **SETTINGS[kind]).learn(row.timesteps)
        assert_allclose(row.value, evaluate(TabularMDP.from_env(GRID), alone, deterministic=False).value, rtol=1e-5)


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_baseline_never_overshoots_the_budget(kind):
    steps = []

    def counted():
        return gym.wrappers.TransformReward(Endless(), lambda reward: steps.append(reward) or reward)

    scoring = {"checkpoints": 1, "n_eval_episodes": 1, "max_eval_steps": 1}
    assert compare(counted, (kind, SETTINGS[kind]), total_timesteps=33, **scoring).runs["timesteps"].item() == 33
    assert len(steps) == 33 + 1


@pytest.mark.parametrize("kind", [A2C, DQN])
def test_sampling_stochastic_scores_does_not_change_training(kind):
    options = {"total_timesteps": 200, "deterministic": False, "n_eval_episodes": 2}
    once, often = (compare("CartPole-v1", (kind, SETTINGS[kind]), checkpoints=count, **options) for count in (1, 10))
    assert len(once.episodes) > 3
    assert once.episodes.equals(often.episodes)
    assert once.runs["value"].iloc[-1] == often.runs["value"].iloc[-1]


def test_with_a_budget_of_episodes_exploration_decays_over_the_episodes():
    made = []

    def factory(env, seed):
        made.append(DQN("MlpPolicy", env, seed=seed, exploration_fraction=0.5, **SETTINGS[DQN]))
        return made[0]

    result = compare("FrozenLake-v1", factory, total_episodes=8, checkpoints=2)
    assert len(result.episodes) == 8
    assert_array_equal(result.runs["timesteps"], result.episodes["timesteps"][3::4])
    assert made[0].exploration_rate == pytest.approx(made[0].exploration_final_eps)


def test_a_partial_gets_the_seed_as_its_seed():
    result = compare(GRID, partial(A2C, "MlpPolicy"), total_timesteps=1)
    assert result.finished(GRID, "A2C")[3].settings["learning_rate"] == "0.0007"


def test_episodes_are_recorded_without_a_monitor_and_before_normalising():
    def factory(env, seed):
        return A2C("MlpPolicy", VecNormalize(DummyVecEnv([lambda: env])), seed=seed, **SMALL)

    episodes = compare("CartPole-v1", factory, total_episodes=3, checkpoints=1, n_eval_episodes=1).episodes
    assert len(episodes) == 3
    assert_array_equal(episodes["episode_return"], episodes["length"])  # CartPole pays 1 a step
    assert_array_equal(episodes["timesteps"], episodes["length"].cumsum())


def test_a_baseline_is_not_scored_without_the_wrapper_that_it_learned_behind():
    def factory(env, seed):
        return A2C("MlpPolicy", gym.wrappers.NormalizeObservation(env))

    assert "NormalizeObservation" in compare("CartPole-v1", factory, total_timesteps=1).failures["error"].item()


def test_a_baseline_without_masks_is_scored_by_the_environments_rule_and_its_settings_are_kept():
    result = compare("gym_mdp/Inventory-v0", ("sb3:A2C", SMALL), total_timesteps=10, checkpoints=1)
    (run,) = result.finished("gym_mdp/Inventory-v0", result.agents[0]).values()
    assert 0 <= run.checkpoints["regret"].item() < 100
    assert {"gamma": "0.9", "n_steps": "5", "learning_rate": "0.02", "net_arch": "[8]"}.items() <= run.settings.items()
