"""`replace` gives the model that a fresh build would, and leaves the old one alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from gym_mdp import TabularMDP, evaluate, solve
from tests.planning.oracle import models, moves_model


@pytest.fixture
def mdp():
    return moves_model([[0, 1], [1, 0]], [[0, 1], [2, 3]], 0.5, max_episode_steps=9, state_labels="xy")


@settings(max_examples=50)
@given(models(gammas=[0.5]))
def test_new_rewards_equal_a_fresh_build(model):
    mdp, (n_states, n_actions) = model.build(), model.mask.shape
    for shape in (n_states,), (n_states, n_actions), (n_states * n_actions, n_states):
        rewards = np.random.default_rng(0).normal(size=shape)
        replaced, fresh = mdp.replace(rewards=rewards), model._replace(rewards=rewards).build()
        assert replaced.table is mdp.table
        assert_array_equal(replaced.outcome_rewards, fresh.outcome_rewards)


def test_nothing_derived_is_carried_over(mdp):
    assert evaluate(mdp, [0, 0]).optimal_value == pytest.approx((10 / 3 + 14 / 3) / 2)
    assert evaluate(mdp.replace(gamma=0), [0, 0]).optimal_value == 2
    assert evaluate(mdp.replace(gamma=0, initial="x"), [0, 0]).optimal_value == 1
    assert evaluate(mdp.replace(rewards=[1, 1]), [0, 0]).optimal_value == 2
    assert (mdp.replace().max_episode_steps, mdp.replace(max_episode_steps=None).max_episode_steps) == (9, None)
    assert (mdp.gamma, mdp.pair_rewards.tolist(), mdp.initial.tolist()) == (0.5, [0, 1, 2, 3], [0.5, 0.5])


def test_the_new_rewards_are_copied(mdp):
    rewards = np.ones((2, 2))
    replaced = mdp.replace(rewards=rewards)
    rewards[:] = 0
    assert_allclose(solve(replaced).values, 2)


def test_minus_infinity_takes_an_action_away(mdp):
    replaced = mdp.replace(rewards=[[0, -np.inf], [2, 3]])
    assert_array_equal(replaced.action_mask, [[True, False], [True, True]])
    assert (replaced.state_labels, replaced.max_episode_steps, mdp.is_masked) == (("x", "y"), 9, False)


def test_rewards_in_the_order_of_from_pairs():
    mdp = TabularMDP.from_pairs([1, 0, 1, 0], [1, 1, 0, 0], np.eye(2)[[0] * 4], [0, 0, -np.inf, 0], gamma=0)
    assert_array_equal(solve(mdp.replace(rewards=[1, 2, 3, 4])).q_values, [[4, 2], [-np.inf, 1]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": [[0, 0], [np.nan, 0]]}, "state 'y', action 0: the reward is nan"),
        ({"rewards": [0, 0, 0]}, "rewards must have shape"),
        ({"rewards": np.zeros((2, 2, 2))}, r"two ways; give them as \(S\*A, S\)"),
        ({"gamma": -0.1}, "gamma must be"),
        ({"initial": [0.5, 0.6]}, "sum to 1.1"),
    ],
)
def test_bad_changes_are_named(mdp, changes, message):
    with pytest.raises(ValueError, match=message):
        mdp.replace(**changes)
