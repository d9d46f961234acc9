"""Stored data: a zip of arrays with a JSON header. It has a version, holds no pickle and is written atomically."""

import json
import math
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

PathLike = str | os.PathLike[str]

MAX_BYTES = 64 * 2**30  # of arrays in one file


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only once it is whole."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}.part")
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_archive(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, NDArray]
) -> None:
    """Write a file that `numpy.load` opens too."""
    text = json.dumps({"format": f"gym-mdp {kind}", "version": version, **header})
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **members)


def read_archive(path: PathLike, kind: str, newest_version: int) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Return the header and the arrays, or raise `ValueError` for a file that is foreign, damaged or newer."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if "_stable_baselines3_version" in archive.namelist():
                    raise ValueError("Stable-Baselines3 saved it, so open it with that library's own load")
                if "header.npy" not in archive.namelist():
                    raise ValueError("it has no gym-mdp header")
                _check_sizes(archive, os.fstat(file.fileno()).st_size)
                arrays = {
                    name.removesuffix(".npy"): npy.read_array(archive.open(name), allow_pickle=False)
                    for name in archive.namelist()
                }
            header = json.loads(arrays.pop("header").tobytes())
            found, version = header["format"], int(header["version"])
        except _DAMAGE as error:
            raise ValueError(f"{path} is not a gym-mdp {kind} file, or is damaged: {error}") from None
    if found != f"gym-mdp {kind}":
        raise ValueError(f"{path} holds a {found!r}, not a gym-mdp {kind}")
    if version > newest_version:
        raise ValueError(f"{path} has format version {version}, newer than {newest_version}: upgrade gym-mdp")
    return header, arrays


_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, KeyError, TypeError, RuntimeError


def _check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    """Refuse, before allocating them, arrays that declare more than the file can hold."""
    declared = 0
    for name in archive.namelist():
        with archive.open(name) as member:
            read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read_header(member)
        declared += abs(math.prod(shape)) * max(dtype.itemsize, 1)
    # We do not compress, but someone may have zipped the file again.
    if declared > min(MAX_BYTES, 50 * file_size + 2**24):
        raise ValueError(f"it declares {declared:,} bytes of arrays in {file_size:,} bytes")
