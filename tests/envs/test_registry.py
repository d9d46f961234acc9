"""What holds for every environment that we register."""

import copy
import pickle
import subprocess
import sys
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.stats import binom

from gym_mdp import TabularMDP
from gym_mdp.envs.inspection import is_plain_table, time_limit
from gym_mdp.envs.registry import descriptions

every_id = pytest.mark.parametrize("env_id", descriptions())


def arguments(env_id):
    return {"mdp": TabularMDP.from_env("FrozenLake-v1")} if "TabularMDP" in env_id else {}


def make(env_id):
    return gym.make(env_id, **arguments(env_id))


def assert_drawn_from(outcomes, seen):
    """Each count is likelier than one in a billion."""
    chances = Counter()
    for probability, *result in outcomes:
        chances[tuple(result)] += probability
    assert set(seen) <= set(chances)
    counts, n, p = np.array([seen[result] for result in chances]), seen.total(), np.clip([*chances.values()], 0, 1)
    assert np.minimum(binom.cdf(counts, n, p), binom.sf(counts - 1, n, p)).min() > 1e-9


def test_every_id_is_described():
    ours = {spec.name for spec in gym.registry.values() if str(spec.entry_point).startswith("gym_mdp")}
    assert ours == {gym.spec(env_id).name for env_id in descriptions()}
    assert all(f"gym_mdp/{name}-v0" in gym.registry for name in ours)


@every_id
def test_checkers_pass_without_warnings(env_id):
    from stable_baselines3.common.env_checker import check_env as check_for_sb3

    check_env(make(env_id).unwrapped)
    check_for_sb3(make(env_id))


@every_id
def test_steps_agree_with_the_table(env_id):
    env, rng = make(env_id).unwrapped, np.random.default_rng(0)
    envs = gym.make_vec(env_id, 500, **arguments(env_id))
    env.reset(seed=0)
    envs.reset(seed=1)
    for state in rng.integers(env.mdp.n_states, size=8).tolist():
        action, seen = int(rng.integers(env.mdp.n_actions)), Counter()
        for _ in range(500):
            env.reset(options={"state": state})
            seen[env.step(action)[:3]] += 1
        assert_drawn_from(env.P[state][action], seen)
        envs.reset(options={"state": state})
        results = envs.step(np.full(500, action))[:3]
        assert_drawn_from(env.P[state][action], Counter(zip(*(column.tolist() for column in results), strict=True)))
    starts = [(chance, state) for state, chance in enumerate(env.mdp.initial) if chance]
    assert_drawn_from(starts, Counter((env.reset()[0],) for _ in range(500)))
    assert_drawn_from(starts, Counter(zip(envs.reset()[0].tolist())))


@every_id
def test_it_is_a_plain_table_under_its_models_limit(env_id):
    env = make(env_id)
    assert is_plain_table(env)
    assert time_limit(env) == env.spec.max_episode_steps == env.unwrapped.mdp.max_episode_steps > 0
    assert TabularMDP.from_env(env) is env.unwrapped.mdp
    assert gym.make(env.spec).unwrapped.mdp is env.unwrapped.mdp


@every_id
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_alike(env_id, clone):
    env = make(env_id)
    env.reset(seed=0)
    twin = clone(env)
    assert [twin.step(0)[:4] for _ in range(20)] == [env.step(0)[:4] for _ in range(20)]


def test_an_id_can_import_the_package_and_nothing_heavy():
    program = (
        "import sys, gymnasium; env = gymnasium.make('gym_mdp:GridWorld-v0'); env.reset(); env.step(0);"
        "print({'torch', 'pandas', 'matplotlib', 'stable_baselines3', 'agents'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("env_id", "size", "limit"),
    [
        ("GridWorld-v0", {}, 100),
        ("GridWorld-v0", {"layout": ["S.G"]}, 100),
        ("GridWorld-v0", {"layout": ["." * 20] * 20}, 1_600),
        ("GridWorld-v0", {"layout": ["." * 60] * 60}, 10_000),
        ("gym_mdp/CornerGrid-v0", {"size": 30}, 3_600),
        ("gym_mdp/RiverSwim-v0", {"n_states": 50}, 800),
        ("gym_mdp/Forest-v0", {"n_states": 50}, 200),
    ],
)
def test_the_limit_grows_with_the_world_unless_one_is_given(env_id, size, limit):
    usual = int(gym.spec(env_id).max_episode_steps)
    for given, expected in [({}, limit), ({"max_episode_steps": usual}, usual), ({"max_episode_steps": -1}, None)]:
        env = gym.make(env_id, **size, **given)
        assert time_limit(env) == TabularMDP.from_env(env).max_episode_steps == expected
        assert gym.make_vec(env_id, 2, **size, **given).unwrapped.mdp.max_episode_steps == expected
        assert time_limit(gym.make_vec(env_id, 1, "sync", **size, **given).envs[0]) == expected
        assert time_limit(gym.make(env.spec)) == expected
