import base64
import csv
import math
from functools import partial
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import agents
from agents.experiments.statistics import estimates
from tests.experiments.helpers import Broken, Endless, Fixed, stay_or_leave

compare = partial(agents.compare, n_jobs=1)
LABELS = "<script>alert(1)</script>", "=1+1", r"_$\frac$", "λ = ½"


class Late(Fixed):
    """Switches to the right action after 10 steps for each unit of its seed."""

    def act(self, state):
        return int(self.num_timesteps >= 10 * self.seed)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def late():
    return compare(stay_or_leave(), [Late, Fixed], total_timesteps=40, checkpoints=4, seeds=[1, 2, 3, 4, 9])


def test_the_summary_worked_by_hand(late):
    switching, stuck = late.summary().to_dict("records")
    assert (switching["regret_median"], switching["regret_iqm"], switching["regret_median_high"]) == (0, 0, math.inf)
    assert (switching["return_median"], switching["share_optimal"], switching["steps_to_target"]) == (-3, 0.8, 30)
    assert switching["target_regret"] == pytest.approx(0.03)
    assert 0 < switching["seconds_to_target"] < math.inf
    assert {stuck[name] for name in stuck if name.startswith("regret") or name.endswith("to_target")} == {math.inf}
    assert (stuck["return_iqm"], stuck["share_optimal"]) == (-10, 0)
    assert not late.summary().isna().any(axis=None)


def test_the_target_regret_can_be_chosen():
    result = compare(stay_or_leave(gamma=0.75), Late, total_timesteps=40, checkpoints=4, seeds=[3])
    assert [result.summary(target)["steps_to_target"].item() for target in (0.9, 1.1)] == [30, 10]
    with pytest.raises(ValueError, match="confidence"):
        result.summary(confidence=95)


def test_intervals_have_the_width_that_theory_gives():
    sample = np.random.default_rng(0).normal(size=1000)
    found = estimates("x", sample, 0.95)
    assert found["x_iqm"] == pytest.approx(np.sort(sample)[250:750].mean())
    for name, variance in ("median", math.pi / 2), ("iqm", 1.195):  # asymptotic, for a standard normal
        width = found[f"x_{name}_high"] - found[f"x_{name}_low"]
        assert width == pytest.approx(2 * 1.96 * math.sqrt(variance / 1000), rel=0.3)


@settings(max_examples=30)
@given(st.lists(st.floats(0, 100) | st.just(math.inf), min_size=2, max_size=9))
def test_intervals_are_ordered_and_never_nan(sample):
    found = estimates("x", np.array(sample), 0.95)
    assert min(sample) <= found["x_median_low"] <= found["x_median"] <= found["x_median_high"] <= max(sample)
    assert found["x_iqm_low"] <= found["x_iqm_high"]
    assert found == estimates("x", np.array(sample[::-1]), 0.95)


def test_curves_show_medians_and_mark_infinite_regret(late):
    figure = late.plot()
    by_steps, by_seconds, by_episodes = figure.axes
    assert_array_equal(by_steps.lines[0].get_data(), [[10, 20, 30, 40], [math.inf, math.inf, 0, 0]])
    assert_array_equal(by_steps.lines[1].get_xdata(), [10, 20])
    seconds = late.runs.query("agent == 'Late'").groupby("timesteps")["seconds"].median()
    assert_allclose(by_seconds.lines[0].get_xdata(), seconds)
    assert_array_equal(by_episodes.lines[1].get_data(), [[1, 2, 3, 4], [-10] * 4])
    plt.close(figure)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    algorithms = dict(zip(LABELS, ["QLearning", Broken, Fixed, Fixed], strict=True))
    envs = {"</title><i>grid": "GridWorld-v0", "@endless": Endless}
    compare(envs, algorithms, total_timesteps=200, checkpoints=2, seeds=2, max_eval_steps=7).export(folder)
    return folder


def test_the_report_is_self_contained_and_says_what_was_done(exported):
    page = Page(exported / "report.html")
    pictures = [link.removeprefix("data:image/svg+xml;base64,") for link in page.links if link != "#failures"]
    assert len(pictures) == 2 * 3 + 1 + len(LABELS)  # curves, the optimal policy and the learned ones
    assert all(ElementTree.fromstring(base64.b64decode(picture)).tag.endswith("svg") for picture in pictures)
    for fact in "6.858", "sampled", "cut off after 7 steps", "gamma 0.9", f"numpy {np.__version__}", "(1 failed)":
        assert fact in page.text


def test_labels_and_errors_stay_text_in_the_report(exported):
    page = Page(exported / "report.html")
    assert page.tags.isdisjoint({"script", "i"})
    assert all(text in page.text for text in (*LABELS, "<b>seed one</b> is unlucky"))


@pytest.mark.parametrize("name", ["runs.csv", "summary.csv"])
def test_labels_stay_text_in_exported_tables(exported, name):
    rows = list(csv.DictReader((exported / name).read_text("utf-8-sig").splitlines()))
    assert {row["agent"] for row in rows} == {LABELS[0], "'=1+1", *LABELS[2:]}
    assert rows[-1]["env"] == "'@endless"


def test_a_comparison_in_which_every_run_failed_can_still_be_read(tmp_path):
    result = compare("GridWorld-v0", ("QLearning", {"no_such_setting": 1}), total_timesteps=10, seeds=2)
    assert result.runs.empty
    assert result.episodes.empty
    assert result.summary()[["runs", "failed"]].to_numpy().tolist() == [[0, 2]]
    assert "no_such_setting" in Page(result.report(tmp_path / "report.html")).text
