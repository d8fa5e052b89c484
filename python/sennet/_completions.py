"""Brings completions to Python through a file descriptor: one for each event loop, and one for callbacks."""

import asyncio
import itertools
import logging
import os
import select
import threading
import weakref
from collections.abc import Callable

from . import _native


class Completions:
    """Calls a function for each watched fence, on the thread that calls `deliver`."""

    def __init__(self) -> None:
        self._queue, self.fd = _native.queue_create()
        self._tickets = itertools.count()
        self._callbacks: dict[int, Callable[[], object]] = {}

    def watch(self, fence: _native.Handle, callback: Callable[[], object]) -> int:
        ticket = next(self._tickets)
        self._callbacks[ticket] = callback
        try:
            _native.queue_watch(self._queue, fence, ticket)
        except BaseException:
            self.forget(ticket)
            raise
        return ticket

    def forget(self, ticket: int) -> None:
        self._callbacks.pop(ticket, None)

    def deliver(self) -> None:
        while (ticket := _native.queue_take(self._queue)) is not None:
            if callback := self._callbacks.pop(ticket, None):
                try:
                    callback()
                except Exception:
                    logging.getLogger("sennet").exception("a future's callback raised")


_by_loop: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Completions] = weakref.WeakKeyDictionary()
_for_callbacks: Completions | None = None
_starting = threading.Lock()


def _for_loop(loop: asyncio.AbstractEventLoop) -> Completions:
    completions = _by_loop.get(loop)
    if completions is None:
        completions = Completions()
        loop.add_reader(completions.fd, completions.deliver)
        _by_loop[loop] = completions
    return completions


async def wait(fence: _native.Handle) -> None:
    loop = asyncio.get_running_loop()
    completions = _for_loop(loop)
    waiter = loop.create_future()

    def wake() -> None:
        if not waiter.cancelled():
            waiter.set_result(None)

    ticket = completions.watch(fence, wake)
    try:
        await waiter
    finally:
        completions.forget(ticket)


def _serve(completions: Completions) -> None:
    readable = select.poll()
    readable.register(completions.fd, select.POLLIN)
    while readable.poll():
        completions.deliver()


def for_caller() -> Completions:
    """Those of the caller's event loop, since asyncio's own callbacks are not safe on another thread."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return for_threads()
    return _for_loop(loop)


def for_threads() -> Completions:
    """Those that one shared thread delivers, which starts with the first call."""
    global _for_callbacks
    with _starting:
        if _for_callbacks is None:
            completions = Completions()
            threading.Thread(target=_serve, args=[completions], name="sennet callbacks", daemon=True).start()
            _for_callbacks = completions
        return _for_callbacks


def _forget_parent() -> None:
    global _for_callbacks, _starting
    _by_loop.clear()
    _for_callbacks, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parent)
