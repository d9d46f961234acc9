"""`solve` beside the best method of QuantEcon and of mdpsolver, at a verified error of 1e-6.

Our time is that of the first solve of a fresh model. To run only some models, name them in MODELS, with commas.
"""

import multiprocessing
import os
import time
from functools import partial

import numpy as np

from benchmarks.measure import best_seconds, report
from benchmarks.workloads import OTHER_FAMILIES, WORKLOADS, random_model
from gym_mdp import TabularMDP, evaluate, solve

TOLERANCE = 1e-6
TARGETS = dict.fromkeys(WORKLOADS, 3) | {"grid-300": 20} | dict.fromkeys(OTHER_FAMILIES, 2)
REPEATS = 20  # for each side, or as many as start within a second
FIRST_TIME_OUT = 25  # seconds; later peers get a multiple of the best so far


def main():
    for solver in quantecon_solvers(*random_model(20)).values():
        solver()  # compile it once, before any fork
    models = WORKLOADS | OTHER_FAMILIES
    for name in os.environ.get("MODELS", ",".join(models)).split(","):
        compare(name, *models[name]())


def compare(name, transitions, rewards, gamma):
    build = partial(TabularMDP.from_arrays, transitions, rewards, gamma=gamma)
    solution = solve(build())
    truth = solve(build(), tol=TOLERANCE / 100).values
    q_values = rewards + gamma * (transitions @ truth).reshape(rewards.shape)
    assert np.abs(q_values.max(axis=1) - truth).max() / (1 - gamma) < TOLERANCE / 2
    assert np.abs(solution.values - truth).max() < TOLERANCE

    peers = {}
    for solvers, repeats in (quantecon_solvers, REPEATS), (mdpsolver_solvers, 1):  # mdpsolver remembers its answer
        for label, solver in solvers(transitions, rewards, gamma).items():
            time_out = min(FIRST_TIME_OUT, 0.3 + 1.2 * min(peers.values(), default=np.inf))
            peers[label] = peer_seconds(solver, truth, time_out, repeats)
    best = min(peers, key=peers.get)
    ours = first_use_seconds(build, solve)
    detail = f"{1e3 * ours:.3g} ms; {best} {1e3 * peers[best]:.4g} ms"
    report(f"solve {name}", peers[best] / ours, at_least=TARGETS[name], detail=detail)

    scoring = first_use_seconds(build, lambda mdp: evaluate(mdp, solution.policy).value)
    report(f"  evaluate / solve {name}", scoring / ours, at_most=1, detail=f"{1e3 * scoring:.3g} ms")
    building, constructing = best_seconds(build, quantecon_builder(transitions, rewards, gamma), repeats=3)
    theirs = constructing + min(seconds for label, seconds in peers.items() if "QuantEcon" in label)
    detail = f"{1e3 * building:.3g} ms"
    report(f"  build / QuantEcon's build and solve {name}", building / theirs, at_most=1, detail=detail)


def first_use_seconds(build, use):
    times, deadline = [], time.perf_counter() + 1
    while len(times) < REPEATS and time.perf_counter() < deadline:
        mdp = build()
        start = time.perf_counter()
        use(mdp)
        times.append(time.perf_counter() - start)
    return min(times)


def peer_seconds(solver, truth, time_out, repeats):
    """The best of some runs in a child process, or inf if the peer is too slow or misses the tolerance."""

    def run():
        for _ in range(repeats):
            start = time.perf_counter()
            values = solver()
            seconds = time.perf_counter() - start
            sender.send(seconds if np.abs(np.asarray(values) - truth).max() <= TOLERANCE else np.inf)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    times = []
    while len(times) < repeats and sum(times) < 1 and receiver.poll(time_out):
        times.append(receiver.recv())
    child.kill()
    child.join()
    return min(times, default=np.inf)


def quantecon_builder(transitions, rewards, gamma):
    """Its state-action form, with a dense matrix where that suits the model."""
    from quantecon.markov import DiscreteDP

    available = np.flatnonzero(rewards > -np.inf)
    rows = transitions[available]
    rows = rows.toarray() if rows.nnz > rows.shape[0] * rows.shape[1] / 4 else rows
    return partial(DiscreteDP, rewards.flat[available], rows, gamma, *np.divmod(available, rewards.shape[1]))


def quantecon_solvers(transitions, rewards, gamma):
    problem = quantecon_builder(transitions, rewards, gamma)()

    def run(method):
        return problem.solve(method, epsilon=2 * TOLERANCE, max_iter=10**6).v

    return {f"QuantEcon {method}": partial(run, method) for method in ("mpi", "pi", "vi")}


def mdpsolver_solvers(transitions, rewards, gamma):
    import mdpsolver

    available = [np.flatnonzero(row > -np.inf) for row in rewards]
    rows = [(state * rewards.shape[1] + actions).tolist() for state, actions in enumerate(available)]
    starts = transitions.indptr.tolist()

    def nested(flat):
        flat = flat.tolist()
        return [[flat[starts[row] : starts[row + 1]] for row in state_rows] for state_rows in rows]

    model = mdpsolver.model()
    model.mdp(
        discount=gamma,
        rewards=[rewards.flat[state_rows].tolist() for state_rows in rows],
        tranMatProbs=nested(transitions.data),
        tranMatColumns=nested(transitions.indices),
    )

    def run(algorithm, update):
        model.solve(algorithm=algorithm, update=update, tolerance=TOLERANCE * (1 - gamma) ** (update == "gs"))
        return model.getValueVector()

    settings = ("mpi", "standard"), ("pi", "standard"), ("vi", "standard"), ("mpi", "gs")
    return {f"mdpsolver {algorithm} {update}": partial(run, algorithm, update) for algorithm, update in settings}
