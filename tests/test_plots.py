from types import SimpleNamespace

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose

from gym_mdp import TabularMDP, evaluate, plots, solve, solve_average

WORLD = TabularMDP.from_env("GridWorld-v0")
BEST = "→  →  ↑→\n↑→ ↑  ↑\n↑→ ↑  ←"


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn_arrows(ax):
    """The cell and the heading of each arrow."""
    (quiver,) = (artist for artist in ax.collections if isinstance(artist, Quiver))
    headings = np.sign(np.round([quiver.U, quiver.V], 9))
    return {tuple(arrow) for arrow in np.round([quiver.X, quiver.Y, *headings]).T.tolist()}


def test_values_lie_in_their_cells(ax):
    assert plots.values(solve(WORLD), ax=ax) is ax
    assert_allclose(ax.images[-1].get_array(), [[8.1, 9, 10], [7.29, 8.1, -1.18], [6.561, 7.29, 6.561]], atol=1e-6)
    assert {text.get_position(): text.get_text() for text in ax.texts}[3, 2] == "-1.18"


def test_ties_are_shown(ax):
    found = drawn_arrows(plots.policy(WORLD, ax=ax))
    assert len(found) == 12
    assert {(3, 3, 0, 1), (3, 3, 1, 0), (3, 1, -1, 0)} <= found


def test_each_triangle_faces_its_action(ax):
    wedges = plots.q_values("CliffWalking-v1", ax=ax).collections[-1]
    centres = np.array([path.vertices[:4].mean(axis=0) for path in wedges.get_paths()])
    falls = centres[wedges.get_array() < -100].round(1).tolist()
    assert falls == [[x, 1.6] for x in range(2, 12)] + [[1.4, 1]]


def test_arrows_as_text():
    assert plots.arrows("gym_mdp/FourByThree-v0") == "→ → → G\n↑ # ↑ P\n↑ ← ← ←"
    assert plots.arrows("FrozenLake-v1", np.arange(16) % 4).splitlines()[:2] == ["← ↓ → ↑", "← P → P"]
    assert plots.arrows(solve(WORLD, horizon=2), time=1).split() == ["↑↓→←"] * 9
    with pytest.raises(ValueError, match="not a grid"):
        plots.arrows("gym_mdp/Forest-v0")


def test_whatever_holds_a_policy():
    solution, env = solve(WORLD), gym.make("GridWorld-v0")
    table_agent = SimpleNamespace(env=env, q_values=solution.q_values.round(4), predict=None)
    for arguments in [(solution,), (env,), (env, solution), (WORLD, table_agent.q_values), (table_agent,)]:
        assert plots.arrows(*arguments) == BEST
    south = np.ones(9, int)
    network = SimpleNamespace(predict=lambda observations, **_: (np.ones_like(observations), None))
    for arguments in [
        (env, south),
        (env, np.eye(4)[south]),
        (evaluate(WORLD, south),),
        (env, network),
        (env, lambda _: 1),
    ]:
        assert plots.arrows(*arguments).split() == ["↓"] * 9


def test_whatever_holds_values():
    solution = solve(WORLD)
    network = SimpleNamespace(predict=solution.predict)
    for subject in (
        solution.values,
        solution.values.reshape(3, 3),
        solution.q_values,
        network,
        evaluate(WORLD, solution),
    ):
        image = plots.values(WORLD, subject, ax=Figure().add_subplot()).images[-1]
        assert_allclose(image.get_array().ravel(), solution.values, atol=1e-5)


def test_models_that_are_not_grids():
    solution, (left, middle, right) = solve(TabularMDP.from_env("gym_mdp/Inventory-v0")), Figure().subplots(1, 3)
    assert_allclose([bar.get_height() for bar in plots.values(solution, ax=left).patches], solution.values)
    assert plots.policy(solution, ax=middle).collections[0].get_offsets().tolist() == [[0, 3], [1, 0], [2, 0], [3, 0]]
    assert (plots.q_values(solution, ax=right).images[0].get_array().mask == ~solution.mdp.action_mask.T).all()


@pytest.mark.parametrize("plot", [plots.values, plots.policy, plots.q_values])
def test_awkward_subjects_can_be_drawn(plot):
    cliff, wide = TabularMDP.from_env("gym_mdp/Cliff-v0"), gym.make("GridWorld-v0", layout=["S" + "." * 70 + "G"])
    subjects = [
        evaluate(cliff, np.full(48, 3)),  # worth -inf everywhere
        solve(WORLD, temperature=1, horizon=2),
        wide,
        gym.make("gym_mdp/WindyGrid-v0", king_moves=True),
        "gym_mdp/Gambler-v0",
    ]
    figure = Figure()
    for subject, ax in zip(subjects, figure.subplots(len(subjects)), strict=True):
        assert plot(subject, ax=ax).has_data()
    figure.draw_without_rendering()


def test_labels_stay_text(ax):
    labels = [r"$\nonsense{$", "<b>[red]", "a\x1b"]
    mdp = TabularMDP.from_arrays(np.eye(3), [1, 2, 3], gamma=0.5, state_labels=labels, action_labels=["$^$"])
    plots.policy(mdp, ax=ax).figure.draw_without_rendering()  # mathematics would fail to parse
    assert [tick.get_text() for tick in ax.get_xticklabels()] == [r"\$\nonsense{\$", "<b>[red]", r"a\x1b"]


def test_value_iteration_converges_at_the_rate_gamma():
    loop, iterates = TabularMDP.from_arrays([[[0, 1]], [[1, 0]]], [1, -1], gamma=0.5), []
    solution = solve(loop, "value_iteration", callback=iterates.append)
    for arguments in [(solution,), (iterates,), (loop, {"$^$": [iterate.values for iterate in iterates]})]:
        ax = plots.convergence(*arguments, ax=Figure().add_subplot())
        ax.figure.draw_without_rendering()
        assert_allclose(ax.lines[0].get_ydata()[:5], 2 / 3 * 0.5 ** np.arange(1, 6), rtol=1e-6)


def test_without_axes_it_makes_a_figure():
    ax = plots.convergence(WORLD, max_iterations=5)
    assert (len(ax.lines), ax.get_yscale(), plt.gca()) == (4, "log", ax)
    plt.close(ax.figure)


def test_bad_subjects(ax):
    with pytest.raises(ValueError, match="pass the model or environment first"):
        plots.values(np.zeros(9), ax=ax)
    with pytest.raises(ValueError, match=r"9 states and 4 actions, not shape \(5,\)"):
        plots.values(WORLD, np.zeros(5), ax=ax)
    with pytest.raises(ValueError, match="time must be from 0 to 1"):
        plots.policy(solve(WORLD, horizon=2), time=2, ax=ax)


def test_value_iteration_is_followed_until_it_arrives(ax):
    errors = plots.convergence(WORLD, methods="value_iteration", ax=ax).lines[0].get_ydata()
    assert_allclose(errors, 10 * 0.9 ** np.arange(1, 154), rtol=1e-4)


def test_an_average_reward_policy(ax):
    dots = plots.policy(solve_average(TabularMDP.from_env("gym_mdp/Forest-v0")), ax=ax).collections[0]
    assert dots.get_offsets().tolist() == [[0, 0], [1, 0], [2, 0]]


def test_without_a_discount_no_arrow_leads_in_circles():
    corridor = gym.make("GridWorld-v0", layout=["S..G"], gamma=1)
    assert plots.arrows(corridor) == "→ → → G"
    assert plots.arrows("gym_mdp/CornerGrid-v0").split()[3] == "↓←"


def test_cells_show_their_own_rewards(ax):
    plots.policy(gym.make("GridWorld-v0", layout=["S . -5 G10", ". . . ."], step_reward=-0.1), ax=ax)
    assert {text.get_text() for text in ax.texts} == {"S", "G", "-5", "+10"}
    assert {text.get_text() for text in plots.policy(WORLD, ax=Figure().add_subplot()).texts} == {"+1", "-10"}


def test_limits_fix_the_scale():
    left, right = Figure().subplots(1, 2)
    assert plots.values(WORLD, limits=(-20, 30), ax=left).images[-1].get_clim() == (-20, 30)
    assert plots.q_values(WORLD, limits=(-20, 30), ax=right).collections[-1].get_clim() == (-20, 30)


def test_values_on_shared_axes_all_fit_unless_limits_are_given(ax):
    forest = TabularMDP.from_env("gym_mdp/Forest-v0")
    for height in 1, 20:
        plots.values(forest, np.full(3, height), ax=ax)
    assert ax.get_ylim()[1] >= 20
    assert plots.values(forest, limits=(-1, 5), ax=ax).get_ylim() == (-1, 5)


@pytest.mark.parametrize("horizon", [None, 2])
def test_an_evaluation_on_a_reordered_model_is_drawn_by_its_labels(ax, horizon):
    rows = [("a", "stay", 1, "a"), ("a", "go", 0, "b"), ("b", "stay", 0, "b"), ("b", "go", 0, "a")]
    mdp, other = (TabularMDP.from_transitions(log, gamma=0.9) for log in (rows, rows[2:] + rows[:2]))
    dots = plots.policy(mdp, evaluate(other, solve(other, horizon=horizon)), ax=ax).collections[0]
    assert dots.get_offsets().tolist() == [[0, 0], [1, 1]]
