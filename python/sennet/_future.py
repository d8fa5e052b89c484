"""The promise of a result, which a thread can block on and a coroutine can await."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _native
from ._errors import CANCELLED, OK, PENDING, Error, error_for

if TYPE_CHECKING:
    from ._tensor import Tensor

T = TypeVar("T")

FOREVER = 2**64 - 1


class Future(Generic[T]):
    """Work that has been submitted. Dropping the future does not cancel it."""

    def __init__(
        self, fence: _native.Handle, collect: Callable[[], T], tensors: dict[str, Tensor] | None = None
    ) -> None:
        #: The outputs that a run keeps in the runtime. They can be given to other runs and ops at once.
        self.tensors = tensors or {}
        self._fence = fence
        self._collect = collect
        self._collected: list[T] = []
        self._collecting = threading.Lock()
        self._was_cancelled = False
        self._callbacks: list[Callable[[Future[T]], object]] = []

    def _wait(self, timeout_ns: int) -> tuple[int, bytes]:
        outcome = _native.fence_wait(self._fence, 0 if self._was_cancelled else timeout_ns)
        return (CANCELLED, b"the work was cancelled") if self._was_cancelled else outcome

    def done(self) -> bool:
        return self._wait(0)[0] != PENDING

    def cancelled(self) -> bool:
        return self._wait(0)[0] == CANCELLED

    def cancel(self) -> bool:
        """Stops the work within a tile, even if it is running. Returns False if it had finished."""
        if _native.fence_cancel(self._fence):
            self._was_cancelled = True
        return self.cancelled()

    def progress(self) -> tuple[int, int]:
        """How many of the work's jobs have finished, and how many are known so far."""
        return _native.fence_progress(self._fence)

    def exception(self, timeout: float | None = None) -> Error | None:
        """Blocks as `result` does, and returns the failure, if any."""
        timeout_ns = FOREVER if timeout is None else int(min(max(timeout, 0) * 1e9, FOREVER))
        status, message = self._wait(timeout_ns)
        if status == PENDING:
            raise TimeoutError(f"the work was not done after {timeout} seconds")
        return None if status == OK else error_for(status, message)

    def result(self, timeout: float | None = None) -> T:
        """Blocks, without the GIL. After a TimeoutError or Ctrl-C, the work goes on."""
        if error := self.exception(timeout):
            raise error
        with self._collecting:
            if not self._collected:
                self._collected.append(self._collect())
        return self._collected[0]

    def add_done_callback(self, callback: Callable[[Future[T]], object]) -> None:
        """Calls `callback(future)` at once if it is done.

        Otherwise the caller's event loop calls it, or if none is running, a thread that all callbacks share.
        """
        from . import _completions

        if self.done():
            callback(self)
        else:
            self._callbacks.append(callback)
            _completions.for_caller().watch(self._fence, lambda: self._call_back(callback))

    def remove_done_callback(self, callback: Callable[[Future[T]], object]) -> int:
        """Withdraws a callback that has not been called yet, and returns how often it had been added."""
        removed = 0
        while self._withdraw(callback):
            removed += 1
        return removed

    def _withdraw(self, callback: Callable[[Future[T]], object]) -> bool:
        try:
            self._callbacks.remove(callback)
        except ValueError:
            return False
        return True

    def _call_back(self, callback: Callable[[Future[T]], object]) -> None:
        if self._withdraw(callback):
            callback(self)

    def __await__(self) -> Generator[Any, None, T]:
        """Cancelling the task that awaits cancels the work, and the other way round."""
        # asyncio takes longer to import than all of Sennet, so only those who await pay for it.
        import asyncio

        from . import _completions

        if not self.done():
            try:
                yield from _completions.wait(self._fence).__await__()
            except asyncio.CancelledError:
                self.cancel()
                raise
        if self._was_cancelled:
            raise asyncio.CancelledError
        return self.result()

    def __repr__(self) -> str:
        states = {OK: "done", PENDING: "pending", CANCELLED: "cancelled"}
        return f"<sennet.Future {states.get(self._wait(0)[0], 'failed')}>"
