"""Scopes: the ops of one frame or request, with one priority and one future."""

from __future__ import annotations

from collections.abc import Generator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from . import _native
from ._errors import ArgumentError, choose
from ._future import Future

if TYPE_CHECKING:
    from ._recording import Recording
    from ._runtime import Runtime

Priority: TypeAlias = Literal["low", "normal", "high"]
PRIORITIES = {"low": -1, "normal": 0, "high": 1}

current: ContextVar[Scope | Recording | None] = ContextVar("sennet_scope", default=None)


class Scope:
    """The ops inside `with runtime.scope():` go to it. Leaving the block waits for nothing.

    An exception that leaves the block cancels them. Afterwards, await the scope or use its `future`.
    """

    def __init__(self, runtime: Runtime, priority: Priority = "normal", label: str | None = None) -> None:
        self.runtime = runtime
        self._handle = _native.scope_begin(runtime._own(), choose("priority", priority, PRIORITIES), label)
        self._future: Future[None] | None = None

    @property
    def future(self) -> Future[None]:
        """Done when all of the scope's jobs are. It carries their first failure."""
        if self._future is None:
            raise ArgumentError("a scope has no future until its block ends")
        return self._future

    @property
    def is_open(self) -> bool:
        return self._future is None

    def after(self, work: Future[Any] | Event) -> None:
        """Makes the ops that follow wait for other work, and fail if that does. This call does not wait."""
        _native.scope_after(self._handle, work._fence)

    def __await__(self) -> Generator[Any, None, None]:
        return self.future.__await__()

    def __enter__(self) -> Self:
        self._outer = current.set(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        current.reset(self._outer)
        self._future = Future(_native.scope_end(self._handle), lambda: None)
        if kind is not None:
            self._future.cancel()


class Event:
    """Something outside the runtime, such as a read, for `Scope.after`. End it once. Dropping it fails it."""

    def __init__(self, runtime: Runtime, label: str | None = None) -> None:
        self._handle, self._fence = _native.event_create(runtime._own(), label)

    def complete(self) -> None:
        _native.event_end(self._handle, None)

    def fail(self, message: str) -> None:
        _native.event_end(self._handle, message)


def open_scope() -> Scope | Recording | None:
    """A task inherits the scope in which it was made, and may outlive it."""
    scope = current.get()
    return scope if scope and scope.is_open else None


def scope_for(runtime: Runtime) -> _native.Handle:
    """The open scope, or else a new one, which ends with its last reference."""
    scope = open_scope()
    if scope and scope.runtime is runtime:
        return scope._handle
    return _native.scope_begin(runtime._own(), 0, None)
