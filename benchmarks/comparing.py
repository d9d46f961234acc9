"""Many short runs, two workers against one, and the command as a whole process."""

import os
import subprocess
import sys
import tempfile
import time

import agents
from benchmarks.measure import best_seconds, report

MANY_RUNS = """
import agents
result = agents.compare("GridWorld-v0", ["QLearning"], total_timesteps=100_000, seeds={seeds}, n_jobs=2, out={out})
assert len(result.runs) == 20 * {seeds}
"""


def process_seconds(*arguments, **variables):
    """The wall-clock time of a fresh Python in an empty folder: imports and the start of workers count."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
        return time.perf_counter() - start


def many_runs(seeds, out=None):
    return process_seconds("-c", MANY_RUNS.format(seeds=seeds, out=repr(out)))


def long_runs(n_jobs):
    agents.compare("FrozenLake8x8-v1", ["QLearning"], total_timesteps=50_000_000, seeds=4, n_jobs=n_jobs)


def main():
    many_runs(2)  # fills the Numba cache
    thousand = many_runs(1_000)
    report("compare: 1,000 runs of 100,000 steps, whole process", thousand, at_most=10, unit=" s")
    report("compare: the same, stored in a folder", many_runs(1_000, "out"), unit=" s")
    more = many_runs(10_000)
    report("compare: 10,000 runs against 1,000", more / thousand, at_most=12, detail=f"{more:.1f} s")

    one, two = best_seconds(lambda: long_runs(1), lambda: long_runs(2), repeats=1)
    report("compare: long runs, 2 workers against 1", one / two, at_least=1.8, detail=f"{one:.1f} s and {two:.1f} s")

    command = "-m", "agents.cli"
    report("gym-mdp --help", min(process_seconds(*command, "--help") for _ in range(3)), at_most=0.5, unit=" s")
    with tempfile.TemporaryDirectory() as cache:
        demo = process_seconds(*command, "compare", "GridWorld-v0", NUMBA_CACHE_DIR=cache)
    report("gym-mdp compare (the demo), empty Numba cache", demo, at_most=90, unit=" s")
