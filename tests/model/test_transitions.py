from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gym_mdp import TabularMDP, evaluate, simulate, solve
from gym_mdp.model.counts import estimate
from gym_mdp.model.files.logs import read_log

COLUMNS = ["state", "action", "reward", "next_state", "terminated"]
LOG = pd.DataFrame(
    [
        ("a", "go", 1.0, "b", False),
        ("b", "go", 0.0, "a", False),
        ("a", "go", 1.0, "b", False),
        ("a", "go", 4.5, "b", False),
        ("b", "stop", 2.0, "end", True),
        ("a", "go", 0.0, "a", False),
    ],
    columns=COLUMNS,
)


def estimated(log, **options):
    return TabularMDP.from_transitions(log, gamma=0.9, **options)


def test_counts_by_hand(by_label):
    assert by_label(estimated(LOG)) == {
        ("a", "go"): [(0.25, "a", 0, False), (0.5, "b", 1, False), (0.25, "b", 4.5, False)],
        ("b", "go"): [(1, "a", 0, False)],
        ("b", "stop"): [(1, "end", 2, True)],
    }


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4, st.booleans(), st.integers(1, 5)), min_size=1, max_size=30))
def test_weights_count_as_repeats(rows):
    seen, visits = Counter(), Counter()
    for *transition, weight in rows:
        seen[tuple(transition)] += weight
        visits[tuple(transition[:2])] += weight
    draft = estimate(*map(np.array, zip(*rows, strict=True)))
    pairs = np.repeat(np.column_stack([draft.states, draft.actions]), np.diff(draft.starts), axis=0)
    keys = zip(*pairs.T, draft.next_states, draft.outcome_rewards, draft.terminated, strict=True)
    expected = {transition: weight / visits[transition[:2]] for transition, weight in seen.items()}
    assert dict(zip(keys, draft.probabilities, strict=True)) == pytest.approx(expected)


def test_a_long_log_gives_back_its_model():
    mdp = TabularMDP.from_env("gym_mdp/FourByThree-v0", gamma=0.9)
    log = simulate(mdp, np.full((12, 4), 0.25), episodes=10_000, seed=0)
    assert 5 not in estimated(log).state_labels  # the wall
    assert_allclose(solve(estimated(log, state_labels=range(12))).values, solve(mdp).values, atol=0.03)


def test_dead_ends():
    log = LOG.drop(columns="terminated")
    with pytest.raises(ValueError, match="row 4: state 'end' is entered but never left"):
        estimated(log)
    for options in {"dead_ends": "terminal"}, {"terminal_states": ["end"]}:
        assert estimated(log, **options).outcomes("b", "stop") == [(1, 2, 2, True)]


@given(
    order=st.permutations(COLUMNS),
    separator=st.sampled_from([",", ";", "\t"]),
    spell=st.sampled_from([str, str.upper, lambda name: name.replace("_", " ").title()]),
    flags=st.sampled_from([(False, True), (0, 1), ("FALSE", "TRUE"), ("", "x"), (0.0, 1.0)]),
    title=st.sampled_from(["", "Run 7\n\n"]),
    index=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_log_however_it_is_saved(by_label, written, order, separator, spell, flags, title, index, encoding):
    log = LOG.assign(terminated=[flags[end] for end in LOG.terminated])[order].rename(columns=spell)
    text = title + log.to_csv(sep=separator, decimal="," if separator == ";" else ".", index=index) + "\n"
    assert by_label(estimated(written(text, encoding=encoding))) == by_label(estimated(LOG)) == by_label(estimated(log))


def test_what_pandas_does_to_columns(by_label):
    log = pd.DataFrame(
        {"obs": [3, 1], "action": pd.Categorical([(0, 1)] * 2), "cost": ["1", "2.5"], "next_obs": [1.0, 3.0]}
    )
    expected = {(1, (0, 1)): [(1, 3, -2.5, False)], (3, (0, 1)): [(1, 1, -1, False)]}
    assert by_label(estimated(log)) == expected
    assert by_label(estimated(log.convert_dtypes())) == expected
    assert by_label(estimated(pd.concat([log, pd.DataFrame([{}])]))) == expected


def test_agents_read_the_same_logs(written):
    columns = read_log(written("Action;State;Next state;Reward\n1;5;7.0;0,5\n0;7;5;2\n"))
    assert {name: column.tolist() for name, column in columns.items()} == dict(
        zip(COLUMNS, [[5, 7], [1, 0], [0.5, 2], [7, 5], [False, False]], strict=True)
    )
    assert columns["state"].dtype.kind == columns["action"].dtype.kind == "i"
    observed = read_log(pd.DataFrame({"state": list(np.eye(2)), "action": [0, 1]}), ["state", "action"])
    assert_array_equal(np.stack(observed["state"]), np.eye(2))


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.drop(columns="action"), "lacks action"),
        (LOG.drop(columns="reward"), "no reward or cost column"),
        (LOG[:0], "no rows"),
        (LOG.replace(4.5, np.nan), "row 3: the reward is missing"),
        (LOG.replace(4.5, -np.inf), "row 3: the reward is -inf"),
        (LOG.replace("end", None).assign(terminated=False), "row 4: the next_state is missing"),
        (LOG.assign(terminated=2), "row 0: the terminated 2 is neither true nor false"),
        (LOG.assign(state=[[0]] * 6), "must be hashable"),
        (np.zeros((3, 4)), "a log is a DataFrame"),
    ],
)
def test_bad_logs(log, message):
    with pytest.raises(ValueError, match=message):
        estimated(log)


def test_an_action_in_two_spellings_is_not_counted_as_two(written):
    with pytest.raises(ValueError, match="line 3: the action 'Left' looks like 'left'"):
        estimated(written("state,action,reward,next_state\n0,left,1,0\n0,Left,1,0\n"))


@pytest.mark.parametrize("state", [4, "old", (1, 2)])
def test_an_ending_needs_no_next_state(state):
    log = pd.DataFrame({"state": [state] * 2, "action": 0, "reward": [1, 3], "next_state": [state, None]})
    mdp = TabularMDP.from_transitions(log.assign(terminated=[False, True]), gamma=0.9)
    assert (list(mdp.state_labels), mdp.outcomes(0, 0)) == ([state], [(0.5, 0, 1, False), (0.5, 0, 3, True)])
    assert log["next_state"].isna().any()


def test_a_log_may_be_a_list_of_tuples():
    mdp = TabularMDP.from_transitions([("a", "go", 2.0, "b", False), ("b", "go", 1.0, "b", True)], gamma=0.5)
    assert mdp.outcomes("a", "go") == [(1, mdp.state_index("b"), 2, False)]
    assert mdp.outcomes("b", "go")[0].terminated


def test_actions_that_a_log_lacks_keep_their_numbers():
    world = TabularMDP.from_env("GridWorld-v0")
    log = simulate(world, np.tile([0, 0.5, 0, 0.5], (9, 1)), episodes=200, max_steps=3, seed=0)
    estimate = TabularMDP.from_transitions(log, gamma=0.9)
    assert estimate.action_mask.tolist() == [[False, True, False, True]] * 9


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("horizon", [None, 3])
def test_the_solution_of_an_estimate_is_scored_by_its_labels(temperature, horizon):
    truth = TabularMDP.from_transitions(LOG, gamma=0.9)
    reordered = TabularMDP.from_transitions(
        LOG, gamma=0.9, state_labels=["end", "b", "a"], action_labels=["stop", "go"]
    )
    own, other = (
        evaluate(truth, solve(mdp, temperature=temperature, horizon=horizon), deterministic=False).values
        for mdp in (truth, reordered)
    )
    assert_allclose(other, own)


def test_a_log_of_indices_may_skip_terminal_states_but_no_others():
    maze = TabularMDP.from_env("gym_mdp/FourByThree-v0")  # nobody enters its wall
    log = simulate(maze, np.full((12, 4), 0.25), episodes=2_000, seed=0)
    estimate = TabularMDP.from_transitions(log, gamma=1)
    assert estimate.n_states == 11
    assert evaluate(maze, solve(estimate)).regret < 0.02
    with pytest.raises(ValueError, match=r"lacks the state \(1, 3\)"):
        evaluate(maze, solve(TabularMDP.from_transitions(log.query("state > 0 and next_state > 0"), gamma=1)))


def numbered(action_labels):
    rewards = [[1, 0, -5], [0, 1, -5]]
    return TabularMDP.from_arrays(np.full((2, 3, 2), 0.5), rewards, gamma=0.9, order="sas", action_labels=action_labels)


def estimate_from(mdp, chances, first_action=0):
    log = simulate(mdp, [chances] * 2, episodes=5, max_steps=100, seed=0)
    return solve(TabularMDP.from_transitions(log.assign(action=log["action"] + first_action), gamma=0.9))


@pytest.mark.parametrize("first_action", [0, 1])
def test_actions_from_1_may_be_logged_by_index_or_by_label(first_action):
    mdp = numbered([1, 2, 3])
    assert evaluate(mdp, estimate_from(mdp, [0.4, 0.4, 0.2], first_action)).regret == 0


def test_labels_that_do_not_settle_the_match_are_refused():
    for mdp, chances, first_action in (numbered([1, 2, 3]), [0.5, 0.5, 0], 1), (numbered([1, 0, 2]), [1 / 3] * 3, 0):
        with pytest.raises(ValueError, match="labels or its indices"):
            evaluate(mdp, estimate_from(mdp, chances, first_action))
    with pytest.raises(ValueError, match="action 'B' is not one of"):
        evaluate(numbered("abc"), solve(numbered("BAC")))
