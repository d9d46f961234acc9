"""Finished runs on disk: a folder for each agent on each environment, and in it a file for each seed."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from agents.experiments.algorithms import shown
from agents.experiments.fingerprints import fingerprint
from agents.experiments.runs import CHECKPOINT, Job, Run, Trial
from gym_mdp.archive import PathLike, read_archive, write_archive
from gym_mdp.envs.inspection import time_limit, wrappers
from gym_mdp.model.mdp import TabularMDP

KIND, VERSION = "comparison run", 1

_CODE = "the agent's code"


class Store:
    """Each file records the conditions of its run, and serves only under the same ones."""

    def __init__(
        self, folder: PathLike, trials: Mapping[tuple[str, str], Trial], models: Mapping[str, TabularMDP | None]
    ) -> None:
        self.folder = Path(folder) / "runs"
        self.folder.mkdir(parents=True, exist_ok=True)
        tasks = {trial.task.label: trial.task for trial in trials.values()}
        environments = {label: fingerprint(models[label] or _recipe(task.make)) for label, task in tasks.items()}
        self._conditions = {
            (env, agent): _conditions(trial, environments[env], exact=models[env] is not None)
            for (env, agent), trial in trials.items()
        }

    def read(self) -> Iterator[tuple[Job, Run]]:
        """The stored runs of these agents on these environments, whatever their seeds."""
        for labels in self._conditions:
            for path in self._subfolder(*labels).glob("seed-*.npz"):
                yield self._read(path, labels)

    def write(self, job: Job, run: Run) -> None:
        path = self._subfolder(*job[:2]) / f"seed-{job.seed}.npz"
        if path.exists():  # another comparison has written it meanwhile, perhaps under other conditions
            self._read(path, job[:2])
        header = job._asdict() | {"conditions": self._conditions[job[:2]]}
        header |= {"settings": run.settings, "versions": run.versions}
        arrays = {"checkpoints": run.checkpoints, "episodes": run.episodes}
        arrays |= {} if run.policy is None else {"policy": run.policy}
        write_archive(path, KIND, VERSION, header, arrays)

    def _read(self, path: Path, labels: tuple[str, str]) -> tuple[Job, Run]:
        header, arrays = read_archive(path, KIND, VERSION)
        try:
            checkpoints, episodes = arrays["checkpoints"].astype(CHECKPOINT, casting="equiv"), arrays["episodes"]
            run = Run(checkpoints, episodes, arrays.get("policy"), header["settings"], header["versions"])
            job, stored = Job(*labels, header["seed"]), header["conditions"]
        except (KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error!r}") from None
        if differences := _differences(stored, self._conditions[labels]):
            raise ValueError(
                f"{path.parent} holds runs of {job.agent} on {job.env} under other conditions "
                f"({differences}): choose another out folder or label, or delete that folder"
            )
        return job, run

    def _subfolder(self, env: str, agent: str) -> Path:
        readable = "-".join(re.findall("[A-Za-z0-9]+", f"{env[-40:]} {agent[:40]}"))
        return self.folder / f"{readable}_{fingerprint((env, agent))[:12]}"


def _recipe(make: Any) -> Any:
    """What stands for an environment that has no model: how it is made, its classes, and any model underneath."""
    with make() as env:
        core = env.unwrapped
        classes = [type(layer) for layer in (*wrappers(env), core)]
        return make, classes, core.spec and core.spec.kwargs, time_limit(env), getattr(core, "mdp", None)


def _conditions(trial: Trial, environment: str, exact: bool) -> dict[str, Any]:
    """Everything that decides a run's result, apart from its seed. Text is a fingerprint."""
    return {
        "the environment": environment,
        _CODE: fingerprint(trial.algorithm.source),
        **{f"the setting {name}": _content(value) for name, value in trial.algorithm.settings.items()},
        **trial.budget.argument,
        "checkpoints": trial.budget.checkpoints,
        "gamma": trial.task.gamma,
        **({"deterministic": trial.scoring.deterministic} if exact else trial.scoring._asdict()),
    }


def _content(setting: Any) -> str:
    """A setting that names a file, such as a log to learn from, stands for what is in the file."""
    is_file = isinstance(setting, str | os.PathLike) and os.path.isfile(setting)  # noqa: PTH113 (it never raises)
    return fingerprint([Path(setting).read_bytes() if is_file else setting])


def _differences(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    pairs = {name: (stored.get(name), wanted.get(name)) for name in stored | wanted}
    return "; ".join(
        f"{name} differs" if isinstance(old or new, str) else f"{name} was {shown(old)}, not {shown(new)}"
        for name, (old, new) in pairs.items()
        if old != new
    ).replace(f"{_CODE} differs", f"{_CODE} differs, or a variable that it reads")
