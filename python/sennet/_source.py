"""Where a model came from. The library keeps no copy of the file, so another process loads it again."""

from __future__ import annotations

import os
from typing import Any, NamedTuple, TypeAlias

from ._errors import ArgumentError, FileError

StrPath: TypeAlias = str | os.PathLike[str]


def _absolute(path: StrPath) -> bytes:
    """Not normalised: `link/..` is not the folder that holds the link."""
    encoded = os.fsencode(path)
    return encoded if os.path.isabs(encoded) else os.path.join(os.getcwdb(), encoded)


def _stamp(path: bytes) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class Source(NamedTuple):
    path: bytes = b""
    data: bytes = b""  # where there is no path
    folder: bytes = b""
    stamp: tuple[int, int] | None = None  # of the file, when it was loaded

    @staticmethod
    def of(source: StrPath | bytes | bytearray | memoryview, folder: StrPath | None) -> Source:
        weights = b"" if folder is None else _absolute(folder)
        if isinstance(source, bytes | bytearray | memoryview):
            return Source(data=bytes(source), folder=weights)
        if not isinstance(source, str | os.PathLike):
            raise ArgumentError(f"a model is loaded from a path or from bytes, not a {type(source).__name__}")
        path = _absolute(source)
        return Source(path=path, folder=weights, stamp=_stamp(path))

    def check_unchanged(self) -> None:
        if self.path and _stamp(self.path) != self.stamp:
            raise FileError(f"{os.fsdecode(self.path)} has changed or gone since the model was loaded")

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's file, so that it works on another machine. External weights stay put."""
        self.check_unchanged()
        return _unpickle, (self.path, _read(self.path) if self.path else self.data, self.folder)


def _read(path: bytes) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _unpickle(path: bytes, data: bytes, folder: bytes) -> Source:
    """The same file is better than its bytes: they need not be kept, and its links lead to its weights."""
    stamp = _stamp(path)
    if stamp and stamp[0] == len(data) and os.access(path, os.R_OK) and _read(path) == data:
        return Source(path=path, folder=folder, stamp=stamp)
    return Source(data=data, folder=folder or os.path.dirname(path))
