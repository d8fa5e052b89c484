"""An exception for each status of the library. Most are also the built-in one that Python would raise."""

import concurrent.futures
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")
Number = TypeVar("Number", int, float)

OK, PENDING, CANCELLED = 0, 1, 2


class Error(Exception):
    """The base of Sennet's exceptions. Its text is the library's message."""


class CancelledError(Error, concurrent.futures.CancelledError):
    """The work, or work that it needed, was cancelled."""


class ArgumentError(Error, ValueError):
    """An argument or option makes no sense."""


class ShapeError(Error, ValueError):
    """Shapes do not fit together."""


class DTypeError(Error, TypeError):
    """An op or a model does not take this element type."""


class RangeError(Error, IndexError):
    """An index is out of range."""


class OutOfMemoryError(Error, MemoryError):
    """The system or the runtime's memory limit refused."""


class LimitError(Error):
    """Something is past one of the library's stated limits."""


class QueueFullError(Error):
    """The runtime has `max_scopes` unfinished runs and scopes."""


class FileError(Error, OSError):
    """A file or a system resource could not be used."""


class FormatError(Error, ValueError):
    """A file is damaged or of another kind."""


class UnsupportedError(Error, NotImplementedError):
    """A valid model or option needs something that Sennet lacks."""


_BY_STATUS: dict[int, type[Error]] = {
    CANCELLED: CancelledError,
    3: ArgumentError,
    4: ShapeError,
    5: DTypeError,
    6: RangeError,
    7: OutOfMemoryError,
    8: LimitError,
    9: QueueFullError,
    11: FileError,
    12: FormatError,
    13: UnsupportedError,
}


def error_for(status: int, message: bytes) -> Error:
    return _BY_STATUS.get(status, Error)(message.decode(errors="replace"))


def choose(what: str, name: str, choices: Mapping[str, T]) -> T:
    """The value of a named choice, or an error that lists the names."""
    try:
        return choices[name]
    except (KeyError, TypeError):
        raise ArgumentError(f"{what} is {name!r}, and must be one of {', '.join(choices)}") from None


def check_count(what: str, count: Number) -> Number:
    if count < 0:
        raise ArgumentError(f"{what} is {count}, and cannot be negative")
    return count
