import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from agents import AGENT_NAMES, Agent, EpsilonGreedy, Linear, QLearning
from agents.cli import main
from agents.cli.reading import read_call, split_list
from gym_mdp.envs.registry import PROBLEMS

# At gamma 0.5, working for ever is worth 2, and staying in bed 0.5.
MODEL = """state,action,next_state,probability,reward
=1+1,[red]work,=1+1,1,1
=1+1,rest,\x1b[2Jbed,1,0
\x1b[2Jbed,rest,\x1b[2Jbed,1,0.25
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder with one model, and return its output and its errors."""
    monkeypatch.chdir(tmp_path)
    Path("model.csv").write_text(MODEL)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        captured = capsys.readouterr()
        assert stop.value.code == status, captured.err
        return captured

    return run


def figure(output, name):
    return float(re.search(rf"^{name} +(\S+)$", output, re.MULTILINE)[1])


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "agents.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in ("compare", "solve", "train", "evaluate", "list"))
    assert not re.search("numpy|gymnasium|numba", done.stderr)


def test_list_names_every_environment_and_agent(run):
    assert {f"{name}-v0" for name in PROBLEMS} | {*AGENT_NAMES, "sb3:DQN"} <= set(re.split(r"[\s,/]+", run("list").out))


def test_solve_prints_writes_and_draws_the_known_answer(run):
    out = run("solve GridWorld-v0 --out new/values.csv --plot values.png").out
    assert re.search(r"^\(3, 2\) +North +-1\.180000$", out, re.MULTILINE)
    assert "↑→ ↑  ←" in out
    assert_allclose(pd.read_csv("new/values.csv")["value"], [8.1, 9, 10, 7.29, 8.1, -1.18, 6.561, 7.29, 6.561])
    assert Path("values.png").read_bytes().startswith(b"\x89PNG")


def test_solve_keeps_labels_as_text(run):
    out = run("solve model.csv --gamma 0.5 --out solved.csv").out
    assert [line.split() for line in out.splitlines()[-2:]] == [
        ["=1+1", "[red]work", "2.000000"],
        [r"\x1b[2Jbed", "rest", "0.500000"],
    ]
    assert pd.read_csv("solved.csv")["state"][0] == "'=1+1"


def test_solve_takes_a_horizon_parameters_and_a_file_of_rewards(run):
    assert "start: 4.187500" in run("solve gym_mdp/Inventory-v0 --horizon 3 --gamma 1").out
    assert "start: 0.900000" in run("""solve 'GridWorld-v0(layout=["S.G"], step_reward=0)'""").out
    Path("moves.csv").write_text("state,action,next_state,probability\na,go,a,1\n")
    Path("pay.csv").write_text("state,action,reward\na,go,3\n")
    assert "start: 6.000000" in run("solve moves.csv --rewards pay.csv --gamma 0.5").out


def test_train_equals_the_library_and_evaluate_repeats_its_score(run):
    settings = "--set learning_rate=0.5 'exploration=EpsilonGreedy(Linear(1, 0.2, steps=500))' --set initial_values=1"
    trained = run(f"train qlearning GridWorld-v0 --timesteps 1e3 --seed 4 {settings} --out agent")
    exploration = EpsilonGreedy(Linear(1, 0.2, 500))
    same = QLearning("GridWorld-v0", learning_rate=0.5, exploration=exploration, initial_values=1, seed=4).learn(1000)
    assert_array_equal(Agent.load("agent.zip").q_values, same.q_values)
    assert run("evaluate agent.zip GridWorld-v0").out == trained.out
    assert figure(trained.out, "value") + figure(trained.out, "regret") == pytest.approx(6.858)
    assert figure(run("evaluate agent GridWorld-v0 --stochastic").out, "regret") > figure(trained.out, "regret")


def test_a_csv_model_is_scored_with_the_agents_discount_unless_one_is_given(run):
    run("train ValueIteration model.csv --set gamma=0.5 --out agent.zip")
    assert figure(run("evaluate agent.zip model.csv").out, "value") == (2 + 0.5) / 2
    assert figure(run("evaluate agent.zip model.csv --gamma 0").out, "value") == (1 + 0.25) / 2


def test_an_environment_without_a_model_gets_a_sampled_score(run):
    out = run("train QLearning Blackjack-v1 --episodes 10").out
    assert "sampled" in out
    assert -1 <= figure(out, "episode return") <= 1


def test_compare_shows_progress_and_results_and_never_writes_over_an_earlier_folder(run):
    out, err = run("compare --timesteps 20 --checkpoints 1 --seeds 1 --jobs 1")
    assert "↑→ ↑  ←" in out
    dqn = "sb3:DQN(target_update_interval=250)"
    assert re.findall(r"^(\S+) +1 ", out, re.MULTILINE) == ["QLearning", "Sarsa", dqn, "sb3:A2C"]
    assert "4/4" in err
    run("compare model.csv --gamma 0.5 --agents ValueIteration --jobs 1")
    for name in "report.html", "curves.png", "summary.csv", "runs.csv":
        assert len(list(Path("results").glob(f"*/{name}"))) == 2


def test_a_failed_run_makes_the_status_non_zero_after_the_others_finish(run):
    out, err = run("compare --agents QLearning(alpha=1) --agents Sarsa --seeds 2 --jobs 1 --out out", status=1)
    assert "(2 failed)" in out
    assert "2 of 4 runs failed" in err
    assert pd.read_csv("out/summary.csv")["runs"].tolist() == [0, 2]


def test_compare_never_writes_its_tables_over_a_model(run):
    Path("runs.csv").write_text(MODEL)
    assert "overwritten" in run("compare runs.csv --gamma 0.5 --agents Sarsa --out .", status=1).err
    assert Path("runs.csv").read_text() == MODEL


def test_a_killed_command_leaves_no_workers_and_resumes_to_the_same_table(run):
    line = "compare FrozenLake8x8-v1 --agents QLearning --timesteps 1e6 --checkpoints 2 --seeds 20"
    command = [sys.executable, "-m", "agents.cli", *line.split(), "--jobs", "2", "--out", "killed"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(Path("killed").rglob("seed-*.npz")):
            time.sleep(0.005)
        process.kill()
        process.communicate(timeout=30)  # the pipes stay open for as long as a worker lives
    assert 0 < len(list(Path("killed").rglob("seed-*.npz"))) < 20
    for folder in "killed", "undisturbed":
        run(f"{line} --jobs 1 --out {folder}")
    resumed, whole = (pd.read_csv(f"{folder}/runs.csv").drop(columns="seconds") for folder in ("killed", "undisturbed"))
    assert resumed.equals(whole)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve Nowhere-v0", "gym-mdp list"),
        ("solve missing.csv", "no file missing.csv"),
        ("solve model.csv", "--gamma"),
        ("solve model.csv --gamma 1", "unbounded"),
        ("solve model.csv --gamma 0.5 --out ./model.csv", "would be overwritten"),
        ("solve 'model.csv(gamma=0.5)' --out model.csv", "would be overwritten"),
        ("solve 'FrozenLake-v1(map_name=9x9)'", "9x9"),
        ("solve GridWorld-v0 --gamma nan", "gamma must be"),
        ("solve GridWorld-v0 --out table.xlsx", ".csv"),
        ("solve GridWorld-v0 --out model.csv/table.csv", "model.csv"),
        ("solve GridWorld-v0 --rewards model.csv", "--rewards"),
        ("solve 'GridWorld-v0(slop=1)'", "slop"),
        ("solve CartPole-v1", "no finite model"),
        ("train Nobody GridWorld-v0", "QLearning"),
        ("train sb3:DQN GridWorld-v0", "compare --agents sb3:DQN"),
        ("train QLearning GridWorld-v0 --set speed=1", "speed"),
        ("train QLearning GridWorld-v0 --set learning_rate", "name=value"),
        ("train QLearning GridWorld-v0 --set learning_rate=fast", "learning_rate"),
        ("train QLearning GridWorld-v0 --set learning_rate=Linear(1)", "missing"),
        ("train QLearning GridWorld-v0 --set learning_rate=exit(0)", "exit is not a schedule"),
        ("train QLearning CartPole-v1", "TileCoding"),
        ("evaluate missing.zip GridWorld-v0", "missing.zip: No such file"),
        ("evaluate model.csv GridWorld-v0", "not a gym-mdp agent"),
        ("compare --agents Nobody", "sb3:DQN"),
        ("compare --agents QLearning Sarsa", "--agents QLearning,Sarsa"),
        ("compare --seeds 0", "seeds"),
        ("compare --timesteps 5 --episodes 5", "one budget"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, line, message):
    out, err = run(line, status=1)
    assert not out
    assert re.fullmatch(rf"Error: .*{re.escape(message)}.*\n", err)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"model.csv": MODEL}


def test_settings_are_read_as_they_would_be_written_in_python():
    first, second = split_list("A(n=1e3, on=true, kind=true_online, log=a/b.csv, sizes=[8, 8], x=None), sb3:DQN,")
    settings = {"n": 1000, "on": True, "kind": "true_online", "log": "a/b.csv", "sizes": [8, 8], "x": None}
    assert (read_call(first), read_call(second)) == (("A", settings), ("sb3:DQN", {}))
