"""Which column holds what, and where a file's header stands."""

import csv
import difflib
import io
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

MAX_COLUMNS = 1_000
_SAMPLE_ROWS = 200  # the header is among these

# In lower case, without spaces and punctuation. Among them are the names of CRAAM, mdplib and mdpsolver.
_NAMES = {
    "state": "state s sn idstatefrom statefrom fromstate from currentstate observation obs",
    "action": "action a idaction decision",
    "next_state": "nextstate newstate s' sn1 idstateto stateto tostate to next successor nextobservation nextobs",
    "probability": "probability probabilities prob p transitionprobability transitionprob",
    "reward": "reward r immediatereward",
    "cost": "cost immediatecost",
    "terminated": "terminated termination terminal isterminal done",
    "idoutcome": "idoutcome",
}
_FIELDS = {name: field for field, names in _NAMES.items() for name in names.split()}


class Header(NamedTuple):
    separator: str
    line: int
    names: list[str]
    positions: dict[str, int]  # of the fields that it has
    sample: list[list[str]]  # the first rows below it


def find_header(text: str, required: Sequence[str]) -> Header:
    """The first row, under any separator, that names the most of the required fields."""
    candidates = []
    for separator in ",;\t| ":
        try:
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
            sample = list(islice(rows, _SAMPLE_ROWS))
        except csv.Error as error:
            raise ValueError(f"this is not a table, or a quotation mark is never closed: {error}") from None
        for line, row in enumerate(sample, 1):
            found = len(set(required).intersection(map(_field, row[:MAX_COLUMNS])))
            candidates.append((found, separator, line, sample))
    if not text.strip():
        raise ValueError("the file is empty")
    _, separator, line, sample = max(candidates, key=lambda candidate: candidate[0])
    if max(map(len, sample)) > MAX_COLUMNS:
        raise ValueError(f"a table has at most {MAX_COLUMNS:,} columns")
    try:
        return Header(separator, line, sample[line - 1], field_positions(sample[line - 1], required), sample[line:])
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from None


def field_positions(names: Sequence[Any], required: Sequence[str]) -> dict[str, int]:
    """Our own name for a field wins over another; anything else that is said twice is ambiguous."""
    claims: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        claims.setdefault(_field(name), []).append(position)
    unknown = [names[position] for position in claims.pop("", [])]
    if missing := [field for field in required if field not in claims]:
        shown = ", ".join(repr(name) for name in names[:12])
        raise ValueError(f"the header needs {', '.join(required)}; {shown:.200} lacks {', '.join(missing)}")
    positions = {}
    for field, claimed in claims.items():
        ours = [position for position in claimed if _key(names[position]) == _key(field)]
        if len(claimed) > 1 and len(ours) != 1:
            raise ValueError(f"the columns {names[claimed[0]]!r} and {names[claimed[1]]!r} both give the {field}")
        positions[field] = (ours or claimed)[0]
    if "reward" in positions and "cost" in positions:
        raise ValueError("there is both a reward and a cost column; keep one, with their difference")
    for name in unknown:
        if "terminated" not in positions and difflib.get_close_matches(_key(name), ["terminated"], cutoff=0.8):
            raise ValueError(f"the column {name!r} is unknown; is it 'terminated'?")
    return positions


def _field(name: Any) -> str:
    key = _key(name)
    return _FIELDS.get(key) or (_FIELDS.get(key.removesuffix("s"), "") if len(key) > 3 else "")


def _key(name: Any) -> str:
    """Without case, punctuation and a unit in brackets."""
    text = re.sub(r"\(.*\)|\[.*\]", "", str(name)[:100].lower().replace("’", "'"))
    return re.sub(r"[^\w']|_", "", text)
