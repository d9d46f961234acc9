import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gym_mdp import TabularMDP
from gym_mdp.envs.inspection import time_limit
from gym_mdp.model.sampling import array_sampler, draw_outcome, draw_start, nearest_pair

# Only actions 1, 3 and 6 are available, and each pays its index.
GAPS = TabularMDP.from_pairs([0] * 3, [1, 3, 6], [[1]] * 3, [1, 3, 6], gamma=0.5, action_labels="abcdefgh")


def started(env_id="TabularMDP-v0", **options):
    env = gym.make(env_id, **options)
    env.reset(seed=0)
    return env


def test_an_unavailable_action_becomes_the_nearest():
    env = started(mdp=GAPS)
    steps = [env.step(action) for action in range(8)]
    assert [step[1] for step in steps] == [1, 1, 1, 3, 3, 6, 6, 6]
    assert [step[4]["invalid_action"] for step in steps] == [action not in (1, 3, 6) for action in range(8)]
    assert [outcomes[0].reward for outcomes in env.unwrapped.P[0].values()] == [step[1] for step in steps]


def test_an_unavailable_action_can_be_refused():
    with pytest.raises(ValueError, match="state 0, action 'c': the action is not available"):
        started(mdp=GAPS, invalid_action="raise").step(2)


@pytest.mark.parametrize(
    ("options", "mask"), [({"mdp": GAPS}, [0, 1, 0, 1, 0, 0, 1, 0]), ({"env_id": "GridWorld-v0"}, [1] * 4)]
)
def test_masks_are_fresh_arrays(options, mask):
    env = started(**options)
    env.step(1)[4]["action_mask"][:] = 0
    info = env.step(1)[4]
    assert_array_equal(info["action_mask"], np.array(mask, np.int8), strict=True)
    assert_array_equal(env.get_wrapper_attr("action_masks")(), np.array(mask, bool), strict=True)


@pytest.mark.parametrize("action", [2, np.int64(2), np.uint8(2), np.array(2)])
def test_any_integer_is_an_action(action):
    env = started("GridWorld-v0")
    env.reset(options={"state": (1, 1)})
    assert env.step(action)[0] == 7


@pytest.mark.parametrize("action", [-1, 4, 1.5, "North", None])
def test_anything_else_is_refused(action):
    with pytest.raises(ValueError, match="an action is an integer from 0 to 3"):
        started("GridWorld-v0").step(action)


@pytest.mark.parametrize(("state", "message"), [(9, "out of range"), (-1, "out of range"), ((0, 0), "unknown state")])
def test_a_bad_start_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        gym.make("GridWorld-v0").reset(options={"state": state})


@pytest.mark.parametrize("env_id", ["gym_mdp/FourByThree-v0", "gym_mdp/JobSearch-v0"])
def test_each_step_takes_one_number_and_draws_as_compiled_loops_do(env_id):
    env, rng = gym.make(env_id).unwrapped, np.random.default_rng(5)
    sampler = env.mdp.cached(array_sampler)
    state = env.reset(seed=5)[0]
    assert state == draw_start(sampler, rng.random())
    for _ in range(300):
        state = int(sampler.next_states[draw_outcome(sampler, nearest_pair(sampler, state, 0), rng.random())])
        assert env.step(0)[0] == state


def test_a_row_just_short_of_one_survives_the_largest_draw():
    class Largest:
        def random(self):
            return 0.9999999

    env = started(mdp=TabularMDP.from_arrays([[[0, 0.4, 0.5999995]]] * 3, [0, 0, 0], gamma=0.9))
    env.unwrapped.np_random = Largest()
    assert env.step(0)[0] == 2


def test_the_table_view_reads_like_a_dictionary():
    table = gym.make("GridWorld-v0").unwrapped.P
    assert (len(table), list(table[0]), 9 in table) == (9, [0, 1, 2, 3], False)
    assert table[np.int64(5)][0] == [(0.8, 2, -10, False), (0.2, 1, -10, False)]


def test_time_limits():
    limited = GAPS.replace(max_episode_steps=3)
    env = started(mdp=limited)
    assert [env.step(1)[3] for _ in range(3)] == [False, False, True]
    assert time_limit(started(mdp=limited, max_episode_steps=2)) == 2
    assert time_limit(started(mdp=limited, max_episode_steps=5)) == 5
    assert time_limit(started(started(mdp=limited, max_episode_steps=5).spec)) == 5
    assert time_limit(started(mdp=limited, max_episode_steps=-1)) is None
    assert time_limit(gym.make_vec("TabularMDP-v0", 1, "sync", mdp=limited, max_episode_steps=5).envs[0]) == 5
    assert time_limit(started(mdp=GAPS)) is None
    assert TabularMDP.from_env("GridWorld-v0", max_episode_steps=7).max_episode_steps == 7
    assert TabularMDP.from_env(started("GridWorld-v0", max_episode_steps=500)).max_episode_steps == 500
    assert TabularMDP.from_env(started("GridWorld-v0", max_episode_steps=-1)).max_episode_steps is None


def test_a_model_may_be_a_file(tmp_path):
    for name in "model.npz", "model.csv":
        GAPS.save(tmp_path / name)
        env = started(mdp=str(tmp_path / name), gamma=0.25)
        assert (env.unwrapped.mdp.gamma, env.step(env.action_space.n - 1)[1]) == (0.25, 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs mdp="), ({"mdp": [[1]]}, "needs mdp="), ({"mdp": GAPS, "invalid_action": "skip"}, "must be one of")],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("TabularMDP-v0", **options)


def test_text_rendering(capsys):
    env = started("gym_mdp/FourByThree-v0", render_mode="ansi", slip=0)
    env.step(0)
    assert env.render() == ". . . G\n@ # . P\nS . . .\nstate (1, 2), after action North\n"
    started("gym_mdp/Forest-v0", render_mode="human").step(1)
    assert capsys.readouterr().out == "state 0\n\nstate 0, after action cut\n\n"


@pytest.mark.parametrize("env_id", ["GridWorld-v0", "gym_mdp/Forest-v0"])
def test_pictures_show_the_state(env_id):
    env, frames = started(env_id, render_mode="rgb_array_list"), []
    for state in 0, 2, 0:
        env.reset(options={"state": state})
        frames += env.render()
    first, second = (np.nonzero((frame == (0, 0x72, 0xB2)).all(axis=2))[1].mean() for frame in frames[:2])
    assert first + 100 < second
    assert_array_equal(frames[0], frames[2])


def test_labels_stay_text_when_rendered():
    mdp = TabularMDP.from_arrays([[[1]]], [0], gamma=0.5, state_labels=["$\\bad{$ \x1b[2J"])
    assert started(mdp=mdp, render_mode="ansi").render() == "state $\\bad{$ \\x1b[2J\n"
    assert started(mdp=mdp, render_mode="rgb_array").render().dtype == np.uint8


def test_stable_baselines_trains_on_it():
    from stable_baselines3 import A2C, DQN

    for algorithm in A2C, DQN:
        assert algorithm("MlpPolicy", gym.make("GridWorld-v0"), seed=0).learn(120).ep_info_buffer[0]["l"] == 100


@pytest.mark.parametrize("size", [8, 9, 10, 300])
def test_a_guided_draw_is_the_plain_one_even_at_the_borders(size):
    skewed = np.random.default_rng(0).dirichlet([0.2] * size, size - 1)
    sampler = TabularMDP.from_arrays([[1 / size] * size, *skewed], [0] * size, gamma=0.9).cached(array_sampler)
    for pair in range(3):
        first, end = sampler.outcome_starts[pair : pair + 2]
        sums = sampler.cumulative[first : end - 1]
        borders = np.concatenate([sums, np.arange(size + 1) / size])
        draws = np.concatenate([borders, np.nextafter(borders, 0)]).clip(max=np.nextafter(1, 0))
        found = [draw_outcome(sampler, pair, draw) for draw in draws]
        assert_array_equal(found, first + np.searchsorted(sums, draws, side="right"))
