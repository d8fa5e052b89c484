"""The trace: which job ran when, and on which thread."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

from . import _native
from ._source import StrPath

if TYPE_CHECKING:
    from ._runtime import Runtime


class Slice(NamedTuple):
    """One thread's stretch of work on one job. `flops` and `bytes` are those of the whole job."""

    name: str
    category: str
    node: str
    shapes: str
    scope: str
    job: int
    start_ns: int
    duration_ns: int
    queued_ns: int
    flops: float
    bytes: float
    thread: int


class Trace:
    """Records the jobs that finish inside its block. A runtime has one trace at a time."""

    def __init__(self, runtime: Runtime, path: StrPath | None, capacity: int) -> None:
        self._runtime, self._path, self._capacity = runtime, path, capacity
        #: After the block: the slices in the order in which they ended, and how many events were overwritten.
        self.slices: list[Slice] = []
        self.dropped = 0

    @contextlib.contextmanager
    def span(self, name: str) -> Iterator[None]:
        """Shows a block of Python's own beside the jobs."""
        start_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
        try:
            yield
        finally:
            _native.trace_span(self._runtime._own(), name, start_ns)

    def __enter__(self) -> Self:
        _native.trace_start(self._runtime._own(), self._capacity)
        return self

    def __exit__(self, *_: object) -> None:
        runtime = self._runtime._own()
        self.dropped = _native.trace_stop(runtime)
        self.slices = [Slice(*fields) for fields in _native.trace_slices(runtime)]
        if self._path is not None:
            _native.trace_save(runtime, os.fsencode(self._path))
