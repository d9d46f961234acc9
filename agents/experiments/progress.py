"""Shows on standard error how far a comparison has come."""

import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from agents.experiments.workers import Outcomes
from gym_mdp.archive import PathLike
from gym_mdp.text import for_terminal

_SECONDS_BETWEEN_LINES = 1.0


def with_progress(outcomes: Outcomes, done: int, total: int, out: PathLike | None) -> Outcomes:
    """A bar on a terminal. In a log file, a line now and then."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(for_terminal(f"{total - done:,} runs to do" + (f", {done:,} already in {out}" if out else "")))
    columns = TextColumn("Runs"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task, next_line = bar.add_task("", total=total, completed=done), 0.0
        for count, (job, outcome) in enumerate(outcomes, done + 1):
            yield job, outcome
            bar.update(task, completed=count)
            if not console.is_terminal and (count == total or time.monotonic() >= next_line):
                console.print(for_terminal(f"{count}/{total} {job.agent} on {job.env}, seed {job.seed}"))
                next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
