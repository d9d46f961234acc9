"""Time limits that depend on the model, although Gymnasium registers one limit for each id."""

import ctypes
import sys
from types import FrameType

MAX_GROWN_LIMIT = 10_000  # an exact episode return takes a sweep for each step


class UsualLimit(int):
    """A default, such as an id's registered limit. A limit that a user or a model has chosen is a plain `int`."""


def is_chosen(limit: int | None) -> bool:
    return limit is not None and not isinstance(limit, UsualLimit)


def offer_limit(make: FrameType, limit: int | None, id_has_limit: bool) -> None:
    """Have a running `gym.make` apply this limit, unless it was given one, or a spec with one.

    It tells an entry point of neither and takes no answer, so we go through its own `max_episode_steps`.
    """
    variables = make.f_locals
    if "env_spec" not in variables or variables["max_episode_steps"] is not None:
        return
    in_spec = variables["env_spec"].max_episode_steps
    if isinstance(in_spec, UsualLimit) or (in_spec is None and not id_has_limit):  # or else it was removed
        variables["max_episode_steps"] = limit
        if sys.version_info < (3, 13):  # later frames write through
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(make), 0)
