import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gym_mdp import TabularMDP, solve
from gym_mdp.envs import maps
from gym_mdp.envs.maps import read_map


def world(layout, **options):
    return gym.make("GridWorld-v0", layout=layout, **options).unwrapped.mdp


@st.composite
def layouts(draw, symbols="...#SGP"):
    width = draw(st.integers(2, 5))
    rows = draw(st.lists(st.text(symbols, min_size=width, max_size=width), min_size=1, max_size=5))
    return ["S" + rows[0][1:], *rows[1:]]


def test_what_each_cell_does():
    mdp = world(["S # G", "5 . P", "C G9 ."], step_reward=-0.5, rewards={"P": -7, (3, 1): 2})
    assert mdp.outcomes((1, 3), "East") == mdp.outcomes((1, 3), "North") == [(1, 0, -0.5, False)]
    assert mdp.outcomes((1, 3), "South") == [(1, 3, 5, False)]
    assert mdp.outcomes((1, 2), "South") == [(1, 0, -100, False)]
    assert mdp.outcomes((2, 2), "South") == [(1, 7, 9, True)]
    assert mdp.outcomes((2, 2), "East") == [(1, 5, -7, True)]
    assert mdp.outcomes((3, 1), "East") == [(1, 8, 2, False)]


def test_starts():
    assert_array_equal(world("S.S#").initial, [0.5, 0, 0.5, 0])
    assert_array_equal(world(".G.#").initial, [0.5, 0, 0.5, 0])


def test_wind_stops_at_walls():
    mdp = world(["...", "#..", "...", "..#"], wind=[5, 1, -5])
    assert [mdp.outcomes(cell, "West")[0].next_state for cell in [(1, 1), (2, 1), (3, 4)]] == [6, 6, 10]


def test_slipping_as_in_frozen_lake():
    lake = gym.make("FrozenLake8x8-v1")
    mdp = world(lake.unwrapped.desc, slip=2 / 3, rewards={"H": 0}, gamma=0.99)
    assert_allclose(solve(mdp).values, solve(TabularMDP.from_env(lake)).values, atol=2e-6)


@given(layouts(), st.booleans())
def test_a_rotated_map_has_rotated_values(rows, king_moves):
    cells = np.array(list(map(list, rows)))

    def values(cells):
        return solve(world(cells, slip=0.3, step_reward=-0.1, king_moves=king_moves)).values.reshape(cells.shape)

    assert_allclose(values(np.rot90(cells)), np.rot90(values(cells)), atol=2e-6)


def test_the_lectures_world_takes_options():
    mdp = world(None, slip=0.2, step_reward=-1, gamma=0.5)
    assert_allclose(mdp.outcomes((1, 1), "North"), [(0.8, 3, -1, False), (0.1, 6, -1, False), (0.1, 7, -1, False)])
    reached = {outcome.next_state: outcome.probability for outcome in mdp.outcomes((3, 2), "North")}
    assert reached == pytest.approx({2: 0.64, 1: 0.16, 4: 0.1, 5: 0.1})


@given(
    rows=layouts(),
    separator=st.sampled_from(["", " ", "  ", ",", ", ", ";", "\t"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n"]),
    title=st.sampled_from(["", "\n", "My little maze\n", "Übung 3, Labyrinth\n\n"]),
    indent=st.sampled_from(["", "    "]),
    floor=st.sampled_from([".", "F", "_", ""]),
    case=st.sampled_from([str.upper, str.lower]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_map_however_it_is_saved(tmp_path_factory, rows, separator, newline, title, indent, floor, case, encoding):
    floor = floor or ("" if separator.strip(" ") else ".")
    lines = [indent + case(separator.join(floor if cell == "." else cell for cell in row)) for row in rows]
    path = tmp_path_factory.getbasetemp() / "map.txt"
    path.write_bytes((title + newline.join(lines) + newline).encode(encoding))
    assert_array_equal(read_map(path).kinds, list(map(list, rows)))


@given(st.text('.#SGPC1-,; \t\n"x', max_size=20))
def test_any_text_gives_a_world_or_a_message(text):
    try:
        mdp = world(text)
    except ValueError as error:
        message = str(error)
        assert "map" in message
    else:
        assert mdp.n_states == mdp.grid.kinds.size


def test_other_ways_to_draw():
    assert world("#####\n#S G#\n#####").grid.rows == ("#####", "#S.G#", "#####")
    assert world(",,,\n,S,.,\n,.,G,\n,,,").grid.rows == ("S.", ".G")
    assert_array_equal(read_map("S;-1,5;G+2\n;1e2;P").rewards, [[np.nan, -1.5, 2], [np.nan, 100, np.nan]])
    assert_array_equal(read_map([["S", 2.5]]).rewards, [[np.nan, 2.5]])


def test_a_changed_file_is_read_again(tmp_path):
    for text in "SG", "S.G":
        (tmp_path / "maze").write_text(text)
        assert world(str(tmp_path / "maze")).grid.rows == (text,)


@pytest.mark.parametrize(
    ("layout", "options", "message"),
    [
        (["S..", ".G", "..."], {}, "line 2 of the map has 2 cells, but others have 3"),
        (["S.X", "..G"], {}, "line 1 of the map has the unknown cell 'X'"),
        (["S01", "00G"], {}, "unknown cell '0'"),
        (["S;1,000"], {}, "thousands or decimals"),
        ([], {}, "from 1 to"),
        (7, {}, "layout must be"),
        (["#G"], {}, "no floor or start"),
        ([".CG"], {}, "needs one S"),
        (["SG"], {"slip": 1.5}, "slip must be a number from 0 to 1"),
        (["SG"], {"step_reward": np.nan}, "step_reward must be a finite number"),
        (["SG"], {"wind": [1, 2, 3]}, "each of the 2 columns"),
        (["SG"], {"rewards": {(0, 0): 1}}, r"nor a cell \(1, 1\) to \(2, 1\)"),
    ],
)
def test_bad_maps(layout, options, message):
    with pytest.raises(ValueError, match=message):
        world(layout, **options)


def test_limits_and_missing_files(monkeypatch):
    with pytest.raises(FileNotFoundError):
        world("no-such-maze.txt")
    monkeypatch.setattr(maps, "MAX_CELLS", 3)
    with pytest.raises(ValueError, match="from 1 to 3 cells, not 4"):
        world("S..G")
