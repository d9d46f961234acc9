from fractions import Fraction
from itertools import count, repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gym_mdp import TabularMDP


def build(outcomes, **options):
    return TabularMDP.from_function(outcomes, **{"initial": 0, "actions": ["go"], "gamma": 0.9} | options)


def walk(state, action):
    return [(Fraction(1, 2), state + 1, 1), (0.5, state - 1, 0)]


@given(st.integers(0, 2**32))
def test_it_equals_the_arrays_that_it_reads(by_label, seed):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet(np.ones(4), (4, 3)), rng.normal(size=(4, 3, 4))
    mask = (rng.random((4, 3)) < 0.5) | np.eye(4, 3, dtype=bool) | (np.arange(4) == 3)[:, None]
    mdp = build(
        lambda s, a: zip(transitions[s, a], range(4), rewards[s, a], strict=True),
        initial=int(rng.integers(4)),
        actions=lambda s: np.flatnonzero(mask[s])[::-1],
    )
    assert (mdp.state_labels, mdp.action_labels) == (range(4), range(3))
    assert by_label(mdp) == by_label(TabularMDP.from_arrays(transitions, rewards, gamma=0.9, action_mask=mask))


def test_it_explores_only_what_can_be_reached():
    def outcomes(state, action):
        assert state in ("home", "work")
        yield 0.0, "nowhere", 0
        yield 0.5, "work", 1, np.False_
        yield 0.5, "retired", 2, state == "work" or state == "home"

    mdp = build(outcomes, initial="home")
    assert mdp.state_labels == ("home", "work", "retired")
    assert mdp.table.terminal.tolist() == [False, False, True]
    assert mdp.outcomes("work", "go") == [(0.5, 1, 1, False), (0.5, 2, 2, True)]


def test_a_state_first_met_as_an_end_is_explored_when_entered_again():
    mdp = build(lambda state, _: [(0.5, 1, 0, True), (0.5, 1, 3, False)])
    assert mdp.outcomes(1, 0) == [(0.5, 1, 0, True), (0.5, 1, 3, False)]


@pytest.mark.parametrize("ends", [[-2, 2], (-2, 2), {2, -2}, np.array([-2, 2]), lambda state: abs(state) == 2])
def test_terminal_states(ends):
    mdp = build(walk, terminal_states=ends)
    assert mdp.state_labels == range(-2, 3)
    assert mdp.outcomes(mdp.state_index(1), 0) == [(0.5, 4, 1, True), (0.5, 2, 0, False)]


def test_a_tuple_is_one_state():
    mdp = build(lambda cell, _: [(1, (cell[0] + 1, 0), 1)], initial=(0, 0), terminal_states=(2, 0))
    assert mdp.state_labels == ((0, 0), (1, 0), (2, 0))


@pytest.mark.parametrize(
    ("initial", "expected"),
    [(1, [0, 0, 0, 1, 0]), ([1, -1], [0, 0.5, 0, 0.5, 0]), ({1: 0.9, 0: 0.1}, [0, 0, 0.1, 0.9, 0])],
)
def test_starts(initial, expected):
    assert_array_equal(build(walk, initial=initial, terminal_states=[-2, 2]).initial, expected)


def test_labels_fix_the_order():
    mdp = build(walk, terminal_states=[-1, 1], state_labels=[1, 0, -1], action_labels=["stop", "go"])
    assert mdp.outcomes(1, 1) == [(0.5, 0, 1, True), (0.5, 2, 0, True)]
    with pytest.raises(ValueError, match="unknown state -1"):
        build(walk, terminal_states=[-1, 1], state_labels=[1, 0])


def test_huge_integers_are_labels():
    mdp = build(lambda state, _: [(1, 10**30 if state == 10**12 else 10**12, 1)])
    assert mdp.state_labels == (0, 10**12, 10**30)


@pytest.mark.parametrize(
    ("outcomes", "options", "message"),
    [
        (walk, {"max_states": 1000}, "past max_states=1,000"),
        (walk, {"max_outcomes": 1000}, "past max_outcomes=1,000"),
        (lambda *_: ((1e-9, k, 0) for k in count()), {"max_states": 1000}, "past max_states"),
        (lambda state, _: [(1, state + "x" * 10**6, 0)], {"initial": ""}, "see that they do not keep growing"),
        (lambda *_: repeat((0.5, 0, 0)), {}, "more than 1,000,000 outcomes"),
        (lambda *_: repeat((0, 0, 0)), {}, "more than 1,000,000 outcomes"),
        (lambda *_: [(0.9, 0, 0)], {}, "state 0, action 'go': probabilities sum to 0.9"),
        (lambda *_: [(1, 0, np.nan)], {}, "state 0, action 'go': a reward is nan"),
        (lambda *_: [(1, [0], 0)], {}, "state 0, action 'go': an outcome is"),
        (lambda *_: [(1, 0)], {}, "an outcome is"),
        (lambda *_: [(1, 0, "much")], {}, "an outcome is"),
        (lambda *_: [(1, 0, 0, "no")], {}, "an outcome is"),
        (lambda *_: (1, 0, 0), {}, "an outcome is"),
        (lambda *_: None, {}, "outcomes must be listed"),
        (walk, {"actions": lambda state: ["go"] * (state == 0)}, "has no available action"),
        (walk, {"actions": 2}, "actions must be a list"),
        (walk, {"actions": ["go", "go"]}, "more than once"),
        (walk, {"initial": []}, "initial must be"),
    ],
)
def test_bad_functions(outcomes, options, message):
    with pytest.raises(ValueError, match=message):
        build(outcomes, **options)


def test_the_users_own_error_is_not_hidden():
    with pytest.raises(KeyError, match="stock"):
        build(lambda *_: ({}["stock"] for _ in range(1)))


def test_a_list_of_actions_keeps_its_order():
    mdp = build(lambda state, step: [(1, state, step)], actions=[1, -1, 0])
    assert [mdp.outcomes(0, action)[0].reward for action in range(3)] == [1, -1, 0]


@pytest.mark.parametrize("actions", [set("dcbafe"), lambda _: frozenset("dcbafe")])
def test_sets_are_numbered_alike_in_every_process(actions):
    mdp = build(lambda state, _: [(1, state, 0)], actions=actions, initial=set("zyxwvu"))
    assert (mdp.state_labels, mdp.action_labels) == (list("uvwxyz"), list("abcdef"))


def test_a_state_that_holds_its_history_is_refused_before_hashing_it_crashes():
    with pytest.raises(ValueError, match="nested over 100 deep"):
        build(lambda state, action: [(1, (state, action), 0)])


def test_too_many_listed_states_are_refused_before_they_are_explored():
    with pytest.raises(ValueError, match="100,000,000 states"):
        build(walk, state_labels=range(10**12))
