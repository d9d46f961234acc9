"""Packs a trial for another process, with the user's own code and registered environments, which that one lacks."""

import dataclasses
import pickle
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import lru_cache
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from agents.experiments.fingerprints import is_users
from agents.experiments.runs import Trial

Parcels = dict[tuple[str, str], bytes]


def pack(trials: Mapping[tuple[str, str], Trial]) -> Parcels:
    """Code from loose files travels as it is now. Packages are imported again on arrival."""
    with ExitStack() as cleanup:
        for name, module in list(sys.modules.items()):
            if _is_loose(name) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        specs = _registered()
        try:
            return {labels: cloudpickle.dumps((trial, specs)) for labels, trial in trials.items()}
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(f"an environment or agent cannot be sent to workers ({error}): use n_jobs=1") from None


@lru_cache(maxsize=8)
def unpack(parcel: bytes) -> Trial:
    """A worker keeps a trial for the next seed, and with it the model's sampler and optimum."""
    trial, specs = pickle.loads(parcel)
    for packed in specs:
        with suppress(ImportError):  # it matters only if the trial makes that environment
            spec = pickle.loads(packed)
            gym.registry[spec.id] = spec
    return trial


def _is_loose(name: str) -> bool:
    module, top = sys.modules.get(name), sys.modules.get(name.partition(".")[0])
    if type(module) is not ModuleType or module.__name__ != name:
        return False
    in_package = str(getattr(top, "__file__", "")).endswith("__init__.py")
    has_source = name == "__main__" or str(vars(module).get("__file__")).endswith(".py")
    return has_source and not in_package and is_users(module)


def _registered() -> list[bytes]:
    """The entries of Gymnasium's registry, as far as they can be pickled."""
    specs = []
    for spec in gym.registry.values():
        with suppress(Exception):  # one that the comparison does not use must not stop it
            if isinstance(spec.entry_point, str) and _is_loose(spec.entry_point.partition(":")[0]):
                creator: Any = load_env_creator(spec.entry_point)
                spec = dataclasses.replace(spec, entry_point=creator)
            specs.append(cloudpickle.dumps(spec))
    return specs
