"""Numbers and flags, as people type them and spreadsheets format them."""

import re
from collections.abc import Iterable

_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "x", "wahr", "vrai", "vero", "verdadero", "waar"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "", "falsch", "faux", "falso", "onwaar"], False)

_TIDY = str.maketrans("−–\xa0\u202f\u2009’", "--   '", "$€£¥")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?((?P<grouped>[1-9]\d{{0,2}}([{group} ']\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})|\d+|(?=[{mark}]\d))"
        rf"([{mark}]\d*)?(e[+-]?\d+)?|[+-]?inf(inity)?",
        re.ASCII,
    )
    for mark, group in [(".", ","), (",", ".")]
}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the first telling cell shows. Neither 12 nor 1,234 tells."""
    for cell in cells:
        if "." in cell or "," in cell:
            body, _ = _unwrapped(cell)
            fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(body)]
            if len(fitting) == 1:
                return fitting[0]
    return None


def number(cell: str, mark: str, *, certain: bool) -> float:
    """Such as 1,234.5, 80%, 1/3, ($5) or 5-. Unless the decimal mark is certain, the other mark is ambiguous."""
    if re.fullmatch(r"[$€£¥]\s*-|-\s*[$€£¥]", cell.strip()):  # the accounting format's 0
        return 0.0
    body, divisor = _unwrapped(cell)
    if fraction := re.fullmatch(r"([+-]?\d{1,15}) ?/ ?([1-9]\d{0,14})", body):
        return int(fraction[1]) / int(fraction[2]) / divisor
    other = "." if mark == "," else ","
    if not _NUMBER[mark].fullmatch(body):
        mixed = _NUMBER[other].fullmatch(body)
        raise ValueError(f"has another decimal mark than the {mark!r} of other cells" if mixed else "is not a number")
    if other in body and not certain:
        raise ValueError(f"is ambiguous, as {other!r} may mark thousands or decimals; drop it, or add a decimal 0")
    return float(re.sub(f"[{other} ']", "", body).replace(",", ".")) / divisor


def _unwrapped(cell: str) -> tuple[str, int]:
    """The number in a cell, and what the signs around it divide it by."""
    body, divisor = cell.translate(_TIDY).strip().lstrip("'").lower(), 1
    if body[:1] + body[-1:] == "()" or body.endswith("-"):
        body, divisor = body.removesuffix("-").strip("() "), -1
    if body.endswith("%"):
        body, divisor = body[:-1].rstrip(), divisor * 100
    return body.replace("- ", "-", 1), divisor


def flag(cell: str) -> bool:
    word = cell.strip().lower()
    if word in _FLAGS:
        return _FLAGS[word]
    if re.fullmatch(r"[01]([.,]0+)?", word):
        return word[0] == "1"
    raise ValueError("is neither true nor false")
