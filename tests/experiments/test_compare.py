import random
import time
from functools import partial

import gymnasium as gym
import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import agents
from agents import EpsilonGreedy, QLearning
from gym_mdp import TabularMDP, evaluate
from tests.experiments.helpers import Broken, Careless, Endless, Fixed, stay_or_leave

compare = partial(agents.compare, n_jobs=1, seeds=1)
GRID = "GridWorld-v0"


def test_each_checkpoint_is_the_exact_score_of_an_agent_trained_that_long():
    result = compare(GRID, ["QLearning"], total_timesteps=120, checkpoints=4, seeds=[7, 3])
    assert " ".join(result.runs) == "env agent seed timesteps seconds value regret episode_return exact"
    assert result.runs["seed"].tolist() == [7] * 4 + [3] * 4
    assert result.runs["timesteps"].tolist() == [30, 60, 90, 120] * 2
    for row in result.runs.itertuples():
        agent = QLearning(GRID, seed=row.seed).learn(row.timesteps)
        truth = evaluate(TabularMDP.from_env(GRID), agent)
        assert (row.value, row.regret, row.episode_return) == (truth.value, truth.regret, truth.episode_return)
        assert row.exact
    assert_array_equal(result.episodes.query("seed == 3")["episode_return"], agent.history.returns)


@settings(max_examples=25)
@given(total=st.integers(1, 200), checkpoints=st.integers(1, 30))
def test_checkpoints_rise_evenly_to_exactly_the_budget(total, checkpoints):
    runs = compare(GRID, "QLearning", total_timesteps=total, checkpoints=checkpoints).runs
    assert len(runs) == min(total, checkpoints)
    assert runs["timesteps"].iloc[-1] == total
    gaps = np.diff(runs["timesteps"], prepend=0)
    assert 0 < gaps.min() >= gaps.max() - 1
    assert runs["seconds"].is_monotonic_increasing


def test_a_budget_of_episodes():
    result = compare("FrozenLake-v1", "QLearning", total_episodes=30, checkpoints=3)
    assert result.episodes["episode"].tolist() == list(range(1, 31))
    assert_array_equal(result.runs["timesteps"], result.episodes["length"].cumsum()[9::10])


def test_every_form_of_environment_gives_the_same_scores(tmp_path):
    mdp = TabularMDP.from_env(GRID)
    mdp.save(tmp_path / "grid.npz")
    envs = {"id": GRID, "model": mdp, "file": tmp_path / "grid.npz", "env": gym.make(GRID), "f": lambda: gym.make(GRID)}
    runs = compare(envs, "QLearning", total_timesteps=150, gamma=0.5, seeds=2).runs
    assert list(runs["env"].unique()) == list(envs)
    assert (runs["value"].to_numpy().reshape(5, -1) == runs.query("env == 'id'")["value"].to_numpy()).all()


def test_every_form_of_algorithm_gives_the_same_scores():
    algorithms = {
        "name": "qlearning",
        "class": QLearning,
        "pair": ("QLearning", {}),
        "partial": partial(QLearning, verbose=0),
        "factory": lambda env, number: QLearning(env, seed=number),
        "by keyword": lambda env, verbose=0, *, seed: QLearning(env, seed=seed),
    }
    returns = compare(GRID, algorithms, total_timesteps=300).episodes["episode_return"].to_numpy().reshape(6, 3)
    assert (returns == returns[0]).all()


def test_settings_become_columns_and_labels():
    sweep = [("QLearning", {"learning_rate": rate, "exploration": EpsilonGreedy(0.3)}) for rate in (0.1, 0.5)]
    result = compare(GRID, [*sweep, "QLearning"], total_timesteps=10, checkpoints=1)
    for table in result.runs, result.summary():
        assert_array_equal(table["learning_rate"], [0.1, 0.5, np.nan])
        assert table["exploration"][0] == "EpsilonGreedy(epsilon=0.3)"
        assert table["agent"][1] == "QLearning(learning_rate=0.5, exploration=EpsilonGreedy(epsilon=0.3))"


def test_objects_that_share_a_label_are_numbered():
    envs = [stay_or_leave(-1, 0.5), stay_or_leave(-0.5, 0.5), partial(gym.make, GRID)]
    summary = compare(iter(envs), [lambda env, seed: Fixed(env) for _ in "ab"], total_timesteps=1).summary()
    assert summary["env"].unique().tolist() == ["TabularMDP 1", "TabularMDP 2", GRID]
    assert summary["agent"].unique().tolist() == ["lambda 1", "lambda 2"]
    assert summary["return_median"][:4].tolist() == [-10, -10, -5, -5]


def test_a_table_among_the_settings_is_shown_by_its_shape():
    algorithm = lambda env, seed, log: Fixed(env), {"log": pd.DataFrame(np.eye(4))}
    assert compare(GRID, algorithm, total_timesteps=1).agents == ["lambda(log=array of shape (4, 4))"]


def test_a_factory_cannot_change_what_its_agent_sees():
    def mirrored(env):
        return gym.wrappers.TransformObservation(env, lambda state: 8 - state, None)

    result = compare(GRID, lambda env, seed: Fixed(mirrored(env)), total_timesteps=1)
    assert "TransformObservation: put that wrapper in `envs`" in result.failures["error"].item()
    assert compare(lambda: mirrored(gym.make(GRID)), lambda env, seed: Fixed(env), total_timesteps=1).failures.empty


def test_a_setting_cannot_replace_a_column_or_carry_one_seed_into_the_next():
    class Counting(Fixed):
        def __init__(self, env, value, **common):
            super().__init__(env, len(value), **common)
            value.append("used")

    runs = compare(stay_or_leave(gamma=0.5), (Counting, {"value": []}), total_timesteps=1, seeds=2).runs
    assert_allclose(runs["value"], [-2, -2])
    assert runs["setting_value"].tolist() == ["[]", "[]"]


def test_agents_train_with_the_discount_that_scores_them():
    # Staying is best at γ = 0.5, where it is worth -2, and leaving at the model's own γ = 0.9.
    algorithms = {"told": "ValueIteration", "overruled": ("ValueIteration", {"gamma": 0.9})}
    runs = compare(stay_or_leave(gamma=0.9), algorithms, total_timesteps=100, checkpoints=2, gamma=0.5).runs
    assert runs["timesteps"].tolist() == [50, 100] * 2
    assert_allclose(runs["regret"], [0, 0, 1, 1])


def test_stochastic_scores_use_the_action_probabilities():
    uniform = ("QLearning", {"exploration": EpsilonGreedy(1.0)})
    runs = compare(stay_or_leave(), uniform, total_timesteps=10, deterministic=False).runs
    assert_allclose(runs["value"], -4)  # V = (-1 + V) / 2 - 3 / 2


def test_a_failed_run_is_reported_and_the_others_finish(caplog):
    result = compare(GRID, [Broken, "QLearning"], total_timesteps=10, checkpoints=1, seeds=3)
    assert result.runs["seed"].tolist() == [0, 2, 0, 1, 2]
    ((env, agent, seed, error, traceback),) = result.failures.to_numpy()
    assert (env, agent, seed, error) == (GRID, "Broken", 1, "RuntimeError: <b>seed one</b> is unlucky")
    assert "in update" in traceback
    assert error in caplog.text
    assert result.summary()[["runs", "failed", "error"]].to_numpy().tolist() == [[2, 1, error], [3, 0, ""]]


def test_without_a_model_or_a_time_limit_scores_are_sampled_and_capped():
    result = compare(Endless, (Fixed, {"action": 1}), total_timesteps=4, checkpoints=2, gamma=0.5, max_eval_steps=3)
    assert result.runs[["value", "episode_return", "exact", "capped"]].to_numpy().tolist() == [[1.75, 3, False, 1]] * 2
    assert result.runs["regret"].isna().all()


def test_sampled_scores_go_through_wrappers_and_agree_with_the_model():
    def doubled():
        return gym.wrappers.TransformReward(gym.make("FrozenLake-v1", desc=["SG", "HF"]), lambda reward: 2 * reward)

    (row,) = compare(doubled, (Fixed, {"action": 2}), total_timesteps=1, n_eval_episodes=400).runs.itertuples()
    assert (row.exact, row.capped) == (False, 0)
    assert row.episode_return == pytest.approx(2 * 0.5, abs=0.2)  # four standard errors


def test_sampled_scores_tell_an_agent_its_masks():
    class Masked(Endless):
        def action_masks(self):
            return [False, True]

    class FirstAllowed(Fixed):
        def act(self, state):
            return int(np.argmax(self.action_mask))

    assert compare(Masked, FirstAllowed, total_timesteps=1, max_eval_steps=5).runs["episode_return"].item() == 5


@pytest.mark.parametrize("env", [GRID, lambda: gym.wrappers.ClipReward(gym.make(GRID), -5, 5)])
def test_scoring_changes_neither_training_nor_the_global_generators(env):
    def generators():
        return random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002

    before = generators()
    once, often = (compare(env, Careless, total_timesteps=300, checkpoints=count).episodes for count in (1, 5))
    assert once.equals(often)
    assert generators() == before


def test_seconds_leave_out_scoring_and_compiling(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(numba.core.event, "timer", lambda: now[0])

    class Slow(Fixed):
        def update(self, *step):
            now[0] += 1
            with numba.core.compiler_lock.global_compiler_lock:  # as Numba holds it to compile or to read its cache
                now[0] += 100

        def predict(self, *arguments, **options):
            now[0] += 1000
            return super().predict(*arguments, **options)

    seconds = compare(GRID, Slow, total_timesteps=6, checkpoints=3).runs["seconds"].tolist()
    assert seconds == pytest.approx([2, 4, 6], abs=1e-9)  # torch's running total of compile time is subtracted


def test_seconds_leave_out_the_loading_of_torchs_compiler(monkeypatch):
    import torch

    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(torch, "compile", lambda function: now.__setitem__(0, 100.0))  # slow the first time only

    class Compiling(Fixed):
        def __init__(self, env, compile, **common):
            super().__init__(env, **common)

        def update(self, *step):
            torch.compile(abs)

    assert compare(GRID, (Compiling, {"compile": True}), total_timesteps=1).runs["seconds"].item() == 0


def test_an_agent_whose_own_learn_takes_no_callback_is_scored_at_its_end():
    class Plain(Fixed):
        def learn(self, total_timesteps):
            return super().learn(total_timesteps)

    assert compare(GRID, Plain, total_timesteps=50).runs["timesteps"].tolist() == [50]


def test_anything_with_learn_and_predict_is_scored_at_its_end():
    class Leaver:
        def learn(self, total_timesteps):
            self.action = 1

        def predict(self, observation, deterministic):
            return np.full(np.shape(observation), self.action), None

    runs = compare(stay_or_leave(), lambda env, seed: Leaver(), total_timesteps=50).runs
    assert runs[["timesteps", "regret"]].to_numpy().tolist() == [[50, 0]]


def _changing_models():
    rewards = iter(range(100))
    return lambda: gym.make("TabularMDP-v0", mdp=stay_or_leave(-1 - next(rewards)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"envs": []}, "envs is empty"),
        ({"envs": "Nowhere-v0"}, "Nowhere"),
        ({"envs": [3]}, "an environment is an id"),
        ({"envs": lambda: None}, "must return a Gymnasium environment"),
        ({"envs": lambda env=Endless(): env}, "a new environment at each call"),  # noqa: B008
        ({"envs": _changing_models()}, "another model at each call"),
        ({"algorithms": ["QLearnign"]}, "QLearning.*sb3:DQN"),
        ({"algorithms": ["sb3:Nope"]}, "unknown baseline"),
        ({"algorithms": ["Sarsa", "sarsa"]}, "two of the algorithms are called 'Sarsa'"),
        ({"algorithms": {"mine": Fixed(GRID)}}, "fresh agent"),
        ({"algorithms": [("Sarsa", {"seed": 1})]}, "seed cannot be a setting"),
        ({"total_timesteps": None}, "one budget"),
        ({"total_episodes": 5}, "one budget"),
        ({"total_timesteps": 0}, "total_timesteps"),
        ({"envs": gym.make(GRID).unwrapped, "total_timesteps": None, "total_episodes": 1}, "ever ends"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": [1, 1]}, "distinct"),
        ({"seeds": [-1]}, "each seed"),
        ({"seeds": 10**12}, "from 1 to 10,000,000 runs"),
        ({"checkpoints": 0}, "checkpoints"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"gamma": 1.5}, "gamma"),
        ({"envs": stay_or_leave(stay=1)}, "no optimum"),
    ],
)
def test_bad_input_is_refused_before_any_run(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"envs": GRID, "algorithms": ["QLearning"], "total_timesteps": 10} | arguments)
