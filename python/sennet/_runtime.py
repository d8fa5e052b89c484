"""The runtime: a pool of threads and an allocator, for any number of models and scopes."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

from . import _native
from ._arrays import TYPES, as_dense, code_of, is_literal, view_of
from ._errors import ArgumentError, check_count, choose
from ._model import Model
from ._recording import Form, Recording
from ._scope import Event, Priority, Scope
from ._source import Source, StrPath
from ._tensor import Tensor
from ._trace import Trace

_GEMMS = {"auto": 0, "blas": 1, "builtin": 2}
_NO_SPIN = 2**64 - 1

_by_identity: weakref.WeakValueDictionary[bytes, Runtime] = weakref.WeakValueDictionary()


class Stats(NamedTuple):
    threads: int
    isa: str
    live_bytes: int
    peak_live_bytes: int
    cached_bytes: int
    jobs_submitted: int
    jobs_finished: int
    unfinished_scopes: int


class Runtime:
    """Lives as long as its models, tensors and futures do, unless it is closed.

    threads       how many compute at once; by default, as many as the process may use
    memory_limit  bytes of tensors and scratch, past which work fails with OutOfMemoryError
    max_scopes    unfinished runs and scopes of a priority or higher, past which one gets QueueFullError
    spin          seconds for which an idle worker watches for work before it sleeps; by default it adapts
    gemm          who multiplies matrices
    isa           the instruction set; by default, the best that the CPU has
    """

    def __init__(
        self,
        threads: int | None = None,
        *,
        memory_limit: int | None = None,
        max_scopes: int | None = None,
        spin: float | None = None,
        gemm: Literal["auto", "blas", "builtin"] = "auto",
        isa: str | None = None,
    ) -> None:
        spin_ns = 0 if spin is None else round(check_count("spin", spin) * 1e9) or _NO_SPIN
        settings = (
            threads or 0,
            choose("gemm", gemm, _GEMMS),
            spin_ns,
            check_count("memory_limit", memory_limit or 0),
            check_count("max_scopes", max_scopes or 0),
            isa,
        )
        self._start(os.urandom(16), settings)

    def _start(self, identity: bytes, settings: tuple[int, int, int, int, int, str | None]) -> None:
        self._identity, self._settings = identity, settings
        self._closed = False
        self._renewing = threading.RLock()
        self._handle: _native.Handle | None = _native.runtime_create(*settings)
        _by_identity[identity] = self

    def _own(self) -> _native.Handle:
        """This process's handle. A forked child starts threads of its own when it first needs them."""
        if self._handle is not None:
            return self._handle
        with self._renewing:
            if self._closed:
                raise ArgumentError("the runtime is closed")
            self._handle = self._handle or _native.runtime_create(*self._settings)
            return self._handle

    def load(
        self,
        source: StrPath | bytes | bytearray | memoryview,
        *,
        folder: StrPath | None = None,
        skip_passes: Iterable[str] = (),
        max_plans: int | None = None,
        allow_unsupported: bool = False,
    ) -> Model:
        """Loads an ONNX model from a path or from its bytes. Blocks, without the GIL.

        folder             where the external weights are, for a model that is given as bytes
        skip_passes        the names of rewrites to leave out, or "all"
        max_plans          how many sets of input shapes to keep plans for
        allow_unsupported  loads a model that Sennet cannot run, so that it can be described
        """
        skipped = skip_passes if isinstance(skip_passes, str) else ",".join(skip_passes)
        settings = (skipped or None, check_count("max_plans", max_plans or 0), allow_unsupported)
        return Model(self, Source.of(source, folder), settings)

    def record(self, function: Callable[..., Mapping[str, Tensor]], /, **inputs: Form) -> Model:
        """Calls a function of tensors once, and keeps its ops as a model, which fuses them.

        Each input is (dtype, shape), with None for an open size. The function returns its outputs by name.
        """
        return Recording(self).model(function, inputs)

    def _copy(self, data: Any, dtype: Any, constant: bool) -> _native.Handle:
        wanted = None if dtype is None else TYPES[code_of(dtype)]
        if wanted is not None and not is_literal(data):
            data = view_of(data).astype(wanted, copy=False)
        return _native.tensor_create(self._own(), constant, as_dense(data, wanted))

    def tensor(self, data: Any, dtype: Any = None, *, constant: bool = False) -> Tensor:
        """A copy of an array, a DLPack tensor, a list or a number. Python's floats become float32.

        Mark weights as `constant`, so that ops pack them once.
        """
        return Tensor(self, self._copy(data, dtype, constant))

    def variable(self, data: Any, dtype: Any = None) -> Tensor:
        """As `tensor`, but ops may write to it, through `out=` or `+=`."""
        return Tensor(self, self._copy(data, dtype, False), writable=True)

    def wrap(self, data: Any) -> Tensor:
        """A variable over the memory of a dense array or DLPack tensor, which it keeps alive.

        Nothing is copied, so leave that memory alone while work that uses it is unfinished.
        """
        array = view_of(data)
        dense = as_dense(array)
        if dense.ctypes.data != array.ctypes.data:
            raise ArgumentError("only a dense and aligned array in native byte order can be wrapped")
        return Tensor(self, _native.tensor_wrap(self._own(), dense), writable=True)

    def scope(self, *, priority: Priority = "normal", label: str | None = None) -> Scope:
        """A context manager that gathers ops into one unit of work. `label` names it in the trace."""
        return Scope(self, priority, label)

    def event(self, label: str | None = None) -> Event:
        return Event(self, label)

    def trace(self, path: StrPath | None = None, *, capacity: int | None = None) -> Trace:
        """A context manager that records the newest `capacity` events, and writes them for Perfetto."""
        return Trace(self, path, check_count("capacity", capacity or 0))

    def stats(self) -> Stats:
        return Stats(*_native.runtime_stats(self._own()))

    @property
    def threads(self) -> int:
        return self.stats().threads

    def trim(self) -> None:
        """Returns the memory that is cached for reuse to the system."""
        _native.runtime_trim(self._own())

    def close(self) -> None:
        """Cancels all work and ends the threads. Arrays and finished results stay valid."""
        with self._renewing:
            handle, self._handle, self._closed = self._handle, None, True
        if handle:
            _native.runtime_destroy(handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._identity, self._settings)


def _unpickle(identity: bytes, settings: Any) -> Runtime:
    """What shared a runtime when it was pickled shares one in each process that it reaches."""
    runtime = _by_identity.get(identity)
    if runtime is None or runtime._closed:
        runtime = Runtime.__new__(Runtime)
        runtime._start(identity, settings)
    return runtime


def _forget_parent() -> None:
    for runtime in list(_by_identity.values()):
        runtime._handle, runtime._renewing = None, threading.RLock()


os.register_at_fork(after_in_child=_forget_parent)
