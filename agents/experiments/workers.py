"""Where runs happen: in this process, in local ones through joblib, or on a Dask cluster."""

import logging
import math
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from typing import Any

from threadpoolctl import threadpool_limits

from agents.experiments.fingerprints import is_users
from agents.experiments.isolation import keep_dask_off_the_global_generator, one_run_at_a_time
from agents.experiments.parcels import Parcels, pack, unpack
from agents.experiments.runs import Failure, Job, Run, Trial
from agents.td.agent import CompiledAgent

Trials = Mapping[tuple[str, str], Trial]  # by the labels of environment and agent
Outcomes = Generator[tuple[Job, Run | Failure], None, None]

_WORKER_DIED = Failure("the run's process died, and did so again on another try; it may be out of memory")

_START_SECONDS = 1.5  # about what local workers need before their first run
_FEW_RUNS, _FEW_STEPS = 200, 1_000_000


def run_jobs(jobs: list[Job], trials: Trials, n_jobs: int | None, cluster: Any) -> Outcomes:
    """Yield each job with its outcome, as soon as it has one."""
    if cluster is None and n_jobs is None and len(jobs) <= _FEW_RUNS and all(map(_is_short, trials.values())):
        # They may all end before workers would have started, so only what is left by then goes to workers.
        waiting, deadline = deque(jobs), time.monotonic() + _START_SECONDS
        yield from _here((waiting.popleft() for _ in jobs if time.monotonic() < deadline), trials)
        jobs = list(waiting)
    if jobs and cluster is not None:
        yield from _on_cluster(jobs, pack(trials), cluster)
    elif len(jobs) > 1 and (workers := min(len(jobs), _worker_count(n_jobs))) > 1:
        yield from _in_processes(jobs, pack(trials), workers)
    else:
        yield from _here(jobs, trials)


def _is_short(trial: Trial) -> bool:
    """Whether a run may well take milliseconds: one of our compiled agents, on few steps."""
    source, budget = trial.algorithm.source, trial.budget
    is_compiled = isinstance(source, type) and issubclass(source, CompiledAgent) and not is_users(source)
    return is_compiled and budget.unit == "steps" and budget.total <= _FEW_STEPS


def _here(jobs: Iterable[Job], trials: Trials) -> Outcomes:
    with threadpool_limits(1, "blas"):  # as in a worker, so that sums are rounded alike
        yield from ((job, trials[job[:2]].run(job.seed)) for job in jobs)


def _worker_count(n_jobs: int | None) -> int:
    if n_jobs == 1:
        return 1
    import joblib

    return joblib.effective_n_jobs(n_jobs or -1)


def _in_processes(jobs: list[Job], parcels: Parcels, workers: int) -> Outcomes:
    from joblib import Parallel, delayed, parallel_config

    def start(some: list[Job]) -> Outcomes:
        with parallel_config("loky", inner_max_num_threads=1, initializer=_prepare_worker, initargs=(os.getpid(),)):
            # No batches: a slow agent's runs would be lumped together, and kept from the store until all had ended.
            parallel = Parallel(workers, batch_size=1, return_as="generator_unordered")
            outcomes = parallel(delayed(_run)(job, parcels[job[:2]]) for job in some)
        try:
            while outcome := next(outcomes, None):  # `yield from` would close it too early
                yield outcome
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib remarks on the runs that Ctrl-C cancels
                outcomes.close()

    waiting = dict.fromkeys(jobs)
    while waiting:
        try:
            for job, outcome in start(list(waiting)):
                del waiting[job]
                yield job, outcome
        except BrokenExecutor:  # a worker died and took the pool along: try each run that was under way alone
            for job in list(waiting)[:workers]:
                del waiting[job]
                try:
                    yield from start([job])
                except BrokenExecutor:
                    yield job, _WORKER_DIED


def _on_cluster(jobs: list[Job], parcels: Parcels, cluster: Any) -> Outcomes:
    try:
        from distributed import Client, KilledWorker, as_completed
        from distributed.comm import resolve_address
    except ImportError:
        raise ImportError("cluster= needs Dask: pip install distributed") from None

    with ExitStack() as cleanup:
        client = resolve_address(cluster) if isinstance(cluster, str) else cluster
        if not isinstance(client, Client):
            client = cleanup.enter_context(Client(client, set_as_default=False))
        if not client.nthreads():
            logging.getLogger("agents.compare").warning("The cluster has no workers yet, so the runs wait for one")
        # Dask advises scattering large data, but only a task's result is made again when its worker is lost.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            sent = {labels: client.submit(bytes, parcel, pure=False) for labels, parcel in parcels.items()}
        futures = client.map(_run_on_dask, jobs, [sent[job[:2]] for job in jobs], pure=False)
        waiting = dict(zip(futures, jobs, strict=True))
        cleanup.callback(lambda: client.cancel(list(waiting)))
        for future, result in as_completed(futures, loop=client.loop, with_results=True, raise_errors=False):
            job = waiting.pop(future)
            future.release()
            match result:
                case (_, outcome):
                    yield job, outcome
                case (_, error, _):
                    yield job, _WORKER_DIED if isinstance(error, KilledWorker) else Failure.of(error)
                case _:
                    raise ConnectionError(f"the cluster gave up the comparison: {result}")


def _run(job: Job, parcel: bytes) -> tuple[Job, Run | Failure]:
    try:
        trial = unpack(parcel)
    except Exception as error:  # such as a package that this machine lacks
        return job, Failure.of(error)
    return job, trial.run(job.seed)


def _run_on_dask(job: Job, parcel: bytes) -> tuple[Job, Run | Failure]:
    with one_run_at_a_time:  # imports included: another thread would see half of torch
        keep_dask_off_the_global_generator()
        return _run(job, parcel)


def _prepare_worker(parent: int) -> None:
    from joblib.externals.loky import process_executor

    def end_with_parent() -> None:  # or else workers would outlive a comparison that was killed
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent stops them
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # it takes the import of torch for a leak, and restarts
    if os.name == "posix":  # elsewhere an orphan keeps its parent's id
        threading.Thread(target=end_with_parent, daemon=True).start()
