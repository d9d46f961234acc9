"""Names for states and actions."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray


class _Names(tuple):
    """Equal to the same names in a range or a list too, whichever a builder was given or found."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | list | range) and len(self) == len(other) and tuple(self) == tuple(other)

    __ne__, __hash__ = object.__ne__, tuple.__hash__


class Labels:
    """The distinct labels of a model's states or of its actions. Without any, indices serve."""

    def __init__(self, kind: str, count: int, labels: Iterable[Hashable] | None = None) -> None:
        self.kind = kind
        self.names: Sequence[Any] = range(count)
        if labels is None:
            return
        if isinstance(labels, np.ndarray):
            labels = labels.tolist() if labels.ndim == 1 else map(tuple, labels.tolist())
        self.names = labels if isinstance(labels, range) else _Names(labels)
        if len(self.names) != count:
            raise ValueError(f"{kind}_labels has {len(self.names)} labels for {count} {kind}s")
        try:
            distinct = isinstance(labels, range) or len(set(self.names)) == count
        except TypeError as error:
            raise ValueError(f"{kind}_labels must be hashable, such as strings or tuples: {error}") from None
        if not distinct:
            raise ValueError(f"{kind}_labels has {Counter(self.names).most_common(1)[0][0]!r} more than once")

    @classmethod
    def of(cls, kind: str, labels: Iterable[Hashable]) -> "Labels":
        """As many as there are labels."""
        labels = labels if isinstance(labels, Sequence | np.ndarray) else list(labels)
        return cls(kind, len(labels), labels)

    @cached_property
    def indices(self) -> dict[Hashable, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _has_numbers(self) -> bool:
        return any(isinstance(name, Integral) for name in self.names)

    def lookup(self, label: Any) -> int | None:
        """The index of a label, or None."""
        if isinstance(self.names, range):
            known = isinstance(label, Integral) and int(label) in self.names
            return self.names.index(int(label)) if known else None
        try:
            hash(label)  # fail before the indices are built
            return self.indices.get(label)
        except TypeError:
            return None

    def index(self, label: Any) -> int:
        """The index of a label."""
        index = self.lookup(label)
        if index is None:
            examples = ", ".join(map(repr, self.names[:4])) + (", ..." if len(self.names) > 4 else "")
            raise ValueError(f"unknown {self.kind} {label!r}; the {len(self.names)} {self.kind}s are {examples}")
        return index

    def from_index_or_label(self, item: Any) -> int:
        """An integer is an index, and anything else a label."""
        if isinstance(item, np.ndarray) and item.ndim == 0:
            item = item.item()
        if not isinstance(item, Integral):
            return self.index(item)
        if not 0 <= int(item) < len(self.names):
            problem = f"{self.kind} {item} is out of range: indices run from 0 to {len(self.names) - 1}"
            known = self.lookup(item)
            raise ValueError(problem if known is None else f"{problem}; the label {item} has the index {known}")
        return int(item)

    def from_label_or_index(self, item: Any) -> int:
        """A label, or an index where no label is an integer."""
        if self._has_numbers:
            return self.index(item)
        if isinstance(item, Integral) and self.lookup(str(item)) not in (None, item):
            raise ValueError(f"{self.kind} {item} may be an index or the label '{item}'; give the label, in quotes")
        return self.from_index_or_label(item)


def ordered(found: Sequence[Any], wanted: Labels | None = None) -> tuple[NDArray[np.int32], Sequence[Any]]:
    """The index of each distinct label that a builder found, and the labels by index.

    Unless an order is wanted, integers are sorted, so that 0 to n - 1 are their own indices. Others keep their order.
    """
    if wanted is not None:
        return np.array([wanted.index(label) for label in found], np.int32), wanted.names
    if not all(issubclass(kind, Integral) and kind is not bool for kind in set(map(type, found))):
        return np.arange(len(found), dtype=np.int32), found
    names, indices = np.unique(np.array(list(map(int, found)), None if _fits(found) else object), return_inverse=True)
    consecutive = len(names) and int(names[-1]) - int(names[0]) == len(names) - 1
    return indices.astype(np.int32), range(int(names[0]), int(names[-1]) + 1) if consecutive else names.tolist()


def _fits(integers: Sequence[int]) -> bool:
    return min(integers, default=0) >= -(2**63) and max(integers, default=0) < 2**63
