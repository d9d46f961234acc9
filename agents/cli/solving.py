"""`gym-mdp solve`."""

import sys
from pathlib import Path

import gym_mdp
from agents.cli.printing import note, print_arrows, print_table, say
from agents.cli.reading import check_outputs, read_env
from gym_mdp import Solution, TabularMDP, plots
from gym_mdp.text import write_csv

_MAX_ROWS = 50  # on a terminal, or where a file has them all


def solve(
    env: str,
    gamma: float | None,
    horizon: int | None,
    temperature: float,
    method: str,
    rewards: Path | None,
    out: Path | None,
    plot: Path | None,
) -> None:
    if out and out.suffix.lower() != ".csv":
        raise ValueError(f"--out writes a table, so its name must end in .csv, not {out}")
    source = read_env(env, gamma, rewards)
    mdp = source if isinstance(source, TabularMDP) else TabularMDP.from_env(source(), gamma=gamma)
    check_outputs([out, plot], [env, rewards])
    solution = gym_mdp.solve(mdp, method, horizon=horizon, temperature=temperature)
    table = solution.to_frame()
    if out:
        write_csv(table, out)
    if plot:
        _draw(solution, plot)

    steps = "" if horizon is None else f", horizon {horizon}"
    say(f"{env}: {mdp.n_states:,} states, {mdp.n_actions:,} actions, gamma {mdp.gamma}{steps}")
    start_value = float(mdp.initial @ (solution.values if horizon is None else solution.values[0]))
    say(f"Optimal value at the start: {_rounded(start_value)} (error at most {solution.error_bound:.1g})")
    if horizon != 0:
        print_arrows("Optimal policy" if horizon is None else "Optimal policy at time 0", mdp, solution)
    shown = table.head(_MAX_ROWS) if out or sys.stdout.isatty() else table
    columns = [map(_rounded, cells) if name not in ("state", "action") else cells for name, cells in shown.items()]
    print()
    print_table([table.columns, *zip(*columns, strict=True)], left=table.columns.get_loc("value"))
    if len(shown) < len(table):
        say(f"... and {len(table) - len(shown):,} more rows, {'in ' + str(out) if out else 'which --out would write'}")
    for path in filter(None, (out, plot)):
        note(f"Wrote {path}")


def _rounded(value: float) -> str:
    """To the solver's tolerance."""
    return str(value) if isinstance(value, int) else f"{value:z.6f}"


def _draw(solution: Solution, path: Path) -> None:
    from matplotlib.figure import Figure

    from agents.experiments.curves import save_figure

    figure = Figure((11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    plots.values(solution, ax=left).set_title("Optimal values")
    plots.policy(solution, ax=right).set_title("Optimal policy")
    save_figure(figure, path)
