import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gym_mdp import TabularMDP, load
from gym_mdp.model.files import delimited

HEADER = "state,action,next_state,probability,reward"
FIELDS = [*HEADER.split(","), "terminated"]
ROWS = [
    ("Café", "wait", "Café", 0.75, 1250.5, False),
    ("Café", "wait", "NA", 0.25, -2.0, False),
    ("Café", "sell, now", "007", 1.0, 10.0, True),
    ("NA", "wait", "NA", 0.875, 0.125, False),
    ("NA", "wait", "007", 0.125, 0.0, True),
]
EXPECTED = {}
for state, action, next_state, *rest in ROWS:
    EXPECTED.setdefault((state, action), []).append((rest[0], next_state, *rest[1:]))


@pytest.fixture(scope="session")
def read(written):
    return lambda text, **options: load(written(text), gamma=0.9, **options)


@st.composite
def saved_by_someone(draw):
    """`ROWS` as the bytes of a file."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    separator, order = pick(",", ";", "\t", "|"), draw(st.permutations(range(6)))
    marks = pick({}, str.maketrans(".,", ",."))
    chance, money = pick("{}", "{:.1%}", "{:.3e}", "{:.6f}"), pick("{}", "{:,.4f}", "{:+.5E}", "{:,.3f} €")
    flags, spell = pick(("0", "1"), ("FALSE", "TRUE"), ("no", "Yes"), ("", "x")), pick(str, str.upper, str.title)
    rows = [[spell(field.replace("_", pick("_", " ", ""))) for field in FIELDS]]
    for *labels, p, reward, end in ROWS:
        rows.append([*labels, chance.format(p).translate(marks), money.format(reward).translate(marks), flags[end]])
    pad, before, after = pick("{}", " {}", "{}  "), pick([], [""]), pick([], [""], ["", ""])
    rows = [[*before, *(pad.format(row[k]) for k in order), *after] for row in rows]
    for place in draw(st.lists(st.integers(0, len(rows)), max_size=3)):
        rows.insert(place, pick([], [""] * 6, ["  "]))
    rows = pick([], [["Our machine's state, by action"]], [["Model", "v2"], []]) + rows
    text = io.StringIO()
    quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    csv.writer(text, delimiter=separator, lineterminator=pick("\n", "\r\n", "\r"), quoting=quoting).writerows(rows)
    return text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))


@settings(max_examples=200)
@given(saved_by_someone())
def test_a_table_however_it_is_saved(read, by_label, data):
    mdp = read(data)
    assert mdp.state_labels == ("Café", "NA", "007")
    assert by_label(mdp) == EXPECTED


@settings(max_examples=200)
@given(
    saved_by_someone(),
    st.integers(0, 500),
    st.integers(0, 9),
    st.sampled_from([b"", *(bytes([b]) for b in b'",\n\0-\xff')]),
)
def test_a_damaged_table_gives_a_model_or_a_message(read, data, place, cut, inserted):
    place %= len(data)
    try:
        mdp = read(data[:place] + inserted + data[place + cut :])
    except ValueError as error:
        message = str(error)
        assert "table.csv: " in message
    else:
        assert np.add.reduceat(mdp.table.probabilities, mdp.table.outcome_starts[:-1]) == pytest.approx(1)


@pytest.mark.parametrize(
    "header",
    [
        HEADER,
        '"idstatefrom","idaction","idstateto","probability","reward"',
        "sn,a,sn1,prob,reward",
        "s,a,s',p,Reward ($)",
        "Current State,Decision,New State,Transition Probability,Immediate Reward",
    ],
)
def test_headers(read, header):
    mdp = read(f"{header}\n1,0,0,1,3\n0,1,1,0.5,2\n0,1,1,0.5,4\n")
    assert (mdp.state_labels, mdp.action_labels) == (range(2), range(2))
    assert mdp.outcomes(0, 1) == [(0.5, 1, 2, False), (0.5, 1, 4, False)]
    assert mdp.action_mask.tolist() == [[False, True], [True, False]]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["2", "1"], [1, 2]),
        (["10", "-3", "5.0"], [-3, 5, 10]),
        (["1000000000000", "0"], [0, 10**12]),
        (["12345678", "123456789"], [12345678, 123456789]),
        (["7", "007", "07"], ["7", "007", "07"]),
        (["NA", "nan", "None", "null", "1"], ["NA", "nan", "None", "null", "1"]),
        (["1.10", "1.1"], ["1.10", "1.1"]),
        (['"(1, 2)"', '"(0, 0)"'], [(1, 2), (0, 0)]),
        ([*map(str, range(300)), "0300"], [*map(str, range(300)), "0300"]),
    ],
)
def test_labels(read, cells, labels):
    mdp = read("\n".join([HEADER, *(f"{cell},0,{cells[0]},1,0" for cell in cells)]))
    assert list(mdp.state_labels) == labels


@pytest.mark.parametrize(
    ("separator", "cell", "value"),
    [
        (";", "1,125", 1.125),
        (";", "1.234,5", 1234.5),
        (";", "1 234,5", 1234.5),
        (";", "1'234.5", 1234.5),
        (";", "2.5", 2.5),
        (",", "1.125", 1.125),
        (",", '"1,234,567"', 1234567),
        (",", '"2,5"', 2.5),
        (",", "($5)", -5),
        (",", " $-   ", 0),
        (";", " -   € ", 0),
        (",", "−5", -5),
        (",", "-1/4", -0.25),
        (" ", "2.5", 2.5),
    ],
)
def test_numbers(read, separator, cell, value):
    assert read(f"{HEADER}\n0,0,0,1,".replace(",", separator) + cell).outcomes(0, 0)[0].reward == value


def test_costs_ends_and_options(read):
    text = "state,action,next_state,probability,cost\na,go,b,1,2\na,fly,b,1,inf\n"
    mdp = read(text, terminal_states=["b"], initial="b", max_episode_steps=7)
    assert mdp.outcomes("a", "go") == [(1, 1, -2, True)]
    assert (mdp.action_mask[0].tolist(), mdp.initial.tolist(), mdp.max_episode_steps) == ([True, False], [0, 1], 7)


TRANSITIONS = "stateFrom,action,stateTo,probability\n1,go,x,0.5\n1,go,1,0.5\nx,go,1,1\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("stateFrom,action,reward\nx,go,3\n1,go,2\n", [2, 2, 3]),
        ("state;cost\n1;0,5\nx;1\n", [-0.5, -0.5, -1]),
        ("state,action,next_state,reward\n1,go,1,5\n1,go,x,6\nx,go,1,7\nx,go,x,8\n", [6, 5, 7]),
    ],
)
def test_rewards_in_a_second_file(read, written, text, expected):
    assert read(TRANSITIONS, rewards=written(text, "rewards.csv")).outcome_rewards.tolist() == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,go,2", "state 'x', action 'go', from line 4 of the transitions, has no reward"),
        ("1,go,2\nx,go,1\n1,go,3", "line 4: state '1', action 'go' has a reward already"),
        ("1,go,2\nx,go,1\nx,stop,3", "line 4: state 'x', action 'stop' has no transitions"),
    ],
)
def test_a_second_file_that_does_not_fit(read, written, rows, message):
    with pytest.raises(ValueError, match=f"rewards.csv: {message}"):
        read(TRANSITIONS, rewards=written(f"state,action,reward\n{rows}", "rewards.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"Title\n\n{HEADER}\n\na,go,a,0.5,0\na,go,b,0.5,0", "line 6: the next state 'b' has no rows"),
        (f"{HEADER}\n0,0,1000000000000,1,0", "line 2: the next state 1000000000000 has no rows"),
        (f"{HEADER}\na,go,a,1,0\n\nb,go,a,0.9,0", "line 4: state 'b', action 'go': probabilities sum to 0.9"),
        (f"{HEADER}\na,go,a,1.5,0\na,go,a,-0.5,0", "line 3: state 'a', action 'go': a probability is -0.5"),
        (f"{HEADER}\na,go,a,1,NaN", "line 2: the reward 'NaN' is not a number"),
        (f"{HEADER}\na,go,a,1,TRUE", "line 2: the reward 'TRUE' is not a number"),
        (f"{HEADER}\na,go,a,1,", "line 2: the reward is missing"),
        (f"{HEADER},terminated\na,go,,1,0,no", "line 2: the next_state is missing"),
        (f"{HEADER}\n0,0,0,0.5,1\n,0,0,0.5,1", "line 3: the state is missing"),
        (f"{HEADER}\na,go,a,1,2,5", "line 2: there are more cells than the header has"),
        (f"{HEADER}\n" + "\n" * 300 + "a,go,a,1,2,5", "line 302"),
        (f'{HEADER}\na,go,a,1,"1,000"', "line 2: the reward '1,000' is ambiguous"),
        (f"{HEADER}\na,go,a,1,1.000".replace(",", ";"), "line 2: the reward '1.000' is ambiguous"),
        (f'{HEADER}\na,go,a,1.0,"2,5"', "line 2: the reward '2,5' has another decimal mark"),
        (f'{HEADER}\n"a,go,a,1,1', "do not fit the header"),
        (f"{HEADER},terminated\na,go,a,1,0,maybe", "line 2: the terminated 'maybe' is neither"),
        (f"{HEADER},termnated\na,go,a,1,0,1", "line 1: the column 'termnated' is unknown"),
        (f"{HEADER},cost\na,go,a,1,0,1", "both a reward and a cost"),
        (f"{HEADER},Reward\na,go,a,1,0,1", "'reward' and 'Reward' both give the reward"),
        (f"idoutcome,{HEADER}\n0,a,go,a,1,0\n1,a,go,a,1,2", "line 3: the idoutcome column lists alternative models"),
        (f"{HEADER},year\na,go,a,1,0,1\na,go,a,1,2,2", r"sum to 2, not 1 \(columns that were not read: 'year'"),
        ("state,action,next_state,reward\na,go,a,0", "lacks probability"),
        (TRANSITIONS, "no reward or cost column"),
        (HEADER, "no rows below the header"),
        ("\n", "the file is empty"),
        (HEADER + "," * 2000, "at most 1,000 columns"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_bad_tables(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_what_load_refuses_before_reading(written, monkeypatch):
    path = written(f"{HEADER}\na,go,a,1,0")
    with pytest.raises(ValueError, match="gamma is required"):
        load(path)
    with pytest.raises(ValueError, match=r"ends in \.npz, \.csv"):
        load(path.with_suffix(".xlsx"), gamma=0.9)
    monkeypatch.setattr(delimited, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="the limit is 10"):
        load(path, gamma=0.9)


def test_a_file_large_enough_for_pandas_to_read_in_parallel(read):
    rows = "".join(f"{k},0,{(k + 1) % 99_999},1,{k}.5,{'é' * 20}\n" for k in range(99_999))
    mdp = read('"A title\non two lines"\n' + f"{HEADER},note\n{rows}\n,,,,,\n")
    assert mdp.outcomes(99_998, 0) == [(1, 0, 99_998.5, False)]
    with pytest.raises(ValueError, match="line 100003: state 0, action 1: probabilities sum"):
        read(f"Title\n{HEADER},note\n{rows}\n0,1,0,0.5,0,\n")


def ring(labels):
    size = len(labels)
    transitions = np.roll(np.eye(size), 1, axis=1)[None].repeat(size, axis=0)
    rewards = np.random.default_rng(0).normal(size=(size, size))
    return TabularMDP.from_arrays(
        transitions, rewards, gamma=0.9, order="ass", state_labels=labels, action_labels=labels
    )


TEXTS = st.text("ab'\"=+-@,;1.0 (é\n日A", min_size=1, max_size=5).filter(lambda text: text == text.strip())


@given(st.lists(TEXTS | st.integers(-5, 5) | st.tuples(st.integers(), TEXTS), min_size=1, max_size=4, unique=True))
def test_a_saved_table_loads_back(by_label, written, labels):
    mdp, path = ring(labels), written("")
    mdp.save(path)
    loaded = load(path, gamma=0.9)
    assert by_label(loaded) == by_label(mdp)
    assert list(loaded.state_labels) == (sorted(labels) if {*map(type, labels)} == {int} else labels)


def test_formulas_stay_text(tmp_path):
    labels = ("=1+1", "+x", "-x", "@SUM(A1)", "'quoted", "007", "plain")
    ring(labels).save(tmp_path / "model.csv")
    cells = {
        cell for row in list(csv.reader(io.StringIO((tmp_path / "model.csv").read_text())))[1:] for cell in row[:3]
    }
    assert cells == {"'=1+1", "'+x", "'-x", "'@SUM(A1)", "''quoted", "007", "plain"}
    assert load(tmp_path / "model.csv", gamma=0.9).state_labels == labels


@pytest.mark.parametrize("label", ["padded ", None, frozenset([1])])
def test_a_label_that_would_be_lost_is_refused(tmp_path, label):
    with pytest.raises(ValueError, match=r"cannot keep the state label .* save the model as \.npz"):
        ring([label, "a"]).save(tmp_path / "model.csv")
    assert not list(tmp_path.iterdir())


def test_terminal_states_and_masks_load_back(by_label, tmp_path):
    for env_id in "gym_mdp/FourByThree-v0", "gym_mdp/Gambler-v0", "CliffWalking-v1":
        mdp = TabularMDP.from_env(env_id)
        mdp.save(tmp_path / "model.csv")
        assert by_label(load(tmp_path / "model.csv", gamma=1)) == by_label(mdp)


@pytest.mark.parametrize("labels", [[1, 2, 3], ["sell", "wait", "fix"], None])
@pytest.mark.parametrize("mask", [[[0, 1, 0], [1, 0, 1], [1, 1, 1]], [[0, 1, 1]] * 3, [[1, 1, 0]] * 3])
def test_masked_actions_keep_their_numbers(by_label, written, labels, mask):
    options = {"state_labels": labels, "action_labels": labels, "action_mask": mask}
    mdp = TabularMDP.from_arrays(np.full((9, 3), 1 / 3), np.arange(9).reshape(3, 3), gamma=0.9, **options)
    mdp.save(path := written(""))
    loaded = load(path, gamma=0.9)
    assert (loaded.state_labels, loaded.action_labels) == (mdp.state_labels, mdp.action_labels)
    assert (loaded.action_mask.tolist(), by_label(loaded)) == (mask, by_label(mdp))


@pytest.mark.parametrize("state", ["7", "old"])
def test_an_ending_needs_no_next_state(read, state):
    mdp = read(f"{HEADER},terminated\n{state},0,{state},0.5,1,\n{state},0,,0.5,3,TRUE")
    assert (mdp.n_states, mdp.outcomes(0, 0)) == (1, [(0.5, 0, 1, False), (0.5, 0, 3, True)])


def test_a_number_is_not_taken_for_the_index_of_another_state(read):
    text = f"{HEADER}\n1,go,end,1,5\n2,go,1,1,0"
    assert read(text, terminal_states="end", initial="1").initial.tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="an index or the label '1'"):
        read(text, terminal_states="end", initial=1)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_the_first_accent_may_come_late(read, encoding):
    for label in "a" + "é" * 140_000, "aa" + "é" * 140_000:  # one of the two has a character across any boundary
        text = "\n".join([HEADER, *(f"s{k},go,s0,1,0" for k in range(30_000)), f"{label},go,s0,1,0"])
        assert read(text.encode(encoding)).state_labels[-1] == label


@pytest.mark.parametrize("cells", [("25", "75"), ("25%", "75%"), ("0.25", "0.75")])
def test_a_column_in_percent(read, cells):
    mdp = read("state,action,next state,Probability (%),reward\na,go,a,{},1\na,go,a,{},2".format(*cells))
    assert mdp.table.probabilities.tolist() == [0.25, 0.75]
