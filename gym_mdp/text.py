"""Users' text, read from files and written where it could otherwise act as code or markup."""

import re
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gym_mdp.archive import PathLike, replacing

if TYPE_CHECKING:
    import pandas as pd

TEXT_MARK = "'"  # a cell that starts with it is text to a spreadsheet, whatever follows

_FORMULA = re.compile(r"\s*[=+\-@'＝＋－＠]|[\t\r\n]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def for_terminal(text: Any) -> str:
    """One line in which control characters are spelled out. Give it to Rich as a `Text`, which has no markup."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def for_plot(text: Any) -> str:
    """Text that Matplotlib draws as it is, never as mathematics."""
    return for_terminal(text).replace("$", r"\$")


def for_spreadsheet(cell: Any) -> Any:
    """A cell that is never taken for a formula."""
    return TEXT_MARK + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(frame: "pd.DataFrame", path: PathLike, *, index: bool = False) -> None:
    """Write a table atomically, with no cell that a spreadsheet would run."""
    frame = (frame.reset_index() if index else frame).rename(columns=for_spreadsheet)
    safe = frame.apply(lambda cells: cells.astype(object).map(for_spreadsheet) if cells.dtype.kind == "O" else cells)
    write_cells(safe, path)


def write_cells(frame: "pd.DataFrame", path: PathLike) -> None:
    """Write cells that are already safe. Excel needs a byte-order mark to read anything beyond ASCII."""
    texts = [frame.columns, *(cells.unique() for _, cells in frame.items() if cells.dtype.kind == "O")]
    plain = all(str(text).isascii() for text in chain(*texts))
    with replacing(path) as temporary:
        frame.to_csv(temporary, index=False, lineterminator="\r\n", encoding="ascii" if plain else "utf-8-sig")


def read_text(path: PathLike, max_bytes: int, count: int = -1) -> tuple[str, str]:
    """A file's text, or `count` characters, and its encoding: UTF-8, Windows-1252, or that of a byte-order mark."""
    from bs4.dammit import UnicodeDammit

    if (size := Path(path).stat().st_size) > max_bytes:
        raise ValueError(f"the file has {size:,} bytes, and the limit is {max_bytes:,}")
    with Path(path).open("rb") as file:  # blocks of ASCII say nothing, and a large file need not be held
        blocks = iter(partial(file.read, 2**18), b"")
        telling = b"".join(block for block in blocks if not block.isascii()) + b"  "  # never empty
    encoding = str(UnicodeDammit(telling, user_encodings=["utf-8", "windows-1252"]).original_encoding)
    with Path(path).open(encoding=encoding, errors="replace", newline="") as decoded:
        text = decoded.read(count).removeprefix("\ufeff")
    if "\0" in text:
        raise ValueError("this is not a text file; from a spreadsheet, save it as CSV UTF-8")
    return text, encoding
