"""Where runs happen: in this process, in local ones through joblib, or on a Dask cluster."""

import os
import pickle
import threading
import time
from collections.abc import Generator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import cloudpickle

from agents.experiments.runs import Failure, Job, Run, Trial

Trials = Mapping[tuple[str, str], Trial]  # by the labels of environment and agent
Outcomes = Generator[tuple[Job, Run | Failure], None, None]

_WORKER_DIED = Failure("the run's process died, and did so again on another try; it may be out of memory")


def run_jobs(jobs: list[Job], trials: Trials, n_jobs: int | None, cluster: Any) -> Outcomes:
    """Yield each job with its outcome, as soon as it has one."""
    if jobs and cluster is not None:
        yield from _on_cluster(jobs, _packed(trials), cluster)
    elif len(jobs) > 1 and (workers := min(len(jobs), _worker_count(n_jobs))) > 1:
        yield from _in_processes(jobs, _packed(trials), workers)
    else:
        yield from ((job, trials[job[:2]].run(job.seed)) for job in jobs)


def _worker_count(n_jobs: int | None) -> int:
    if n_jobs == 1:
        return 1
    import joblib

    return joblib.effective_n_jobs(n_jobs or -1)


def _in_processes(jobs: list[Job], parcels: dict[tuple[str, str], bytes], workers: int) -> Outcomes:
    from joblib import Parallel, delayed, parallel_config

    def start(some: list[Job]) -> Outcomes:
        with parallel_config("loky", inner_max_num_threads=1, initializer=_end_with_parent, initargs=(os.getpid(),)):
            # No batches: a slow agent's runs would be lumped together, and kept from the store until all had ended.
            parallel = Parallel(workers, batch_size=1, pre_dispatch="4*n_jobs", return_as="generator_unordered")
            return parallel(delayed(_run)(job, parcels[job[:2]]) for job in some)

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


def _on_cluster(jobs: list[Job], parcels: dict[tuple[str, str], bytes], cluster: Any) -> Outcomes:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise ImportError("cluster= needs Dask: pip install distributed") from None

    with ExitStack() as cleanup:
        client = (
            cluster if isinstance(cluster, Client) else cleanup.enter_context(Client(cluster, set_as_default=False))
        )
        # Unlike scattered data, a task's result can be made again when the worker that held it is lost.
        sent = {labels: client.submit(bytes, parcel, pure=False) for labels, parcel in parcels.items()}
        futures = client.map(_run, jobs, [sent[job[:2]] for job in jobs], pure=False)
        waiting = dict(zip(futures, jobs, strict=True))
        cleanup.callback(lambda: client.cancel(list(waiting)))
        for future, result in as_completed(futures, loop=client.loop, with_results=True, raise_errors=False):
            job = waiting.pop(future)
            if future.status == "finished":
                yield result
            elif future.status == "error":
                yield job, _WORKER_DIED if isinstance(result[1], KilledWorker) else Failure.of(result[1])
            else:
                raise ConnectionError(f"the cluster gave up the comparison: {result}")
            future.release()


def _packed(trials: Trials) -> dict[tuple[str, str], bytes]:
    """Each trial is pickled once, and a worker keeps it, with its model's sampler and optimum, for the next seed."""
    try:
        return {labels: cloudpickle.dumps(trial) for labels, trial in trials.items()}
    except (pickle.PicklingError, TypeError) as error:
        raise ValueError(f"an environment or agent cannot be sent to workers ({error}): use n_jobs=1") from None


_unpacked = lru_cache(maxsize=8)(pickle.loads)


def _run(job: Job, parcel: bytes) -> tuple[Job, Run | Failure]:
    try:
        trial = _unpacked(parcel)
    except Exception as error:  # such as a module that this machine lacks
        return job, Failure.of(error)
    return job, trial.run(job.seed)


def _end_with_parent(parent: int) -> None:
    """Workers would otherwise outlive a comparison that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent or os.name == "posix":  # on Windows, a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()
