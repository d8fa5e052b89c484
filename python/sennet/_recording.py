"""Recordings: a function of tensors, called once and kept as a model."""

from __future__ import annotations

import contextlib
import contextvars
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from . import _native
from ._arrays import code_of
from ._errors import ArgumentError, Error
from ._model import Model
from ._scope import current
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._runtime import Runtime

Form: TypeAlias = tuple[Any, Sequence[int | None]]


class Recording:
    """Takes the place of the open scope while the function runs."""

    is_open = True

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._handle = _native.recording_begin(runtime._own())

    def _input(self, name: str, form: Form) -> Tensor:
        try:
            dtype, shape = form
            sizes = np.array([-1 if size is None else operator.index(size) for size in shape], np.int64)
        except (TypeError, ValueError):
            raise ArgumentError(
                f'input "{name}" must be (dtype, shape), with None for an open size'
            ) from None
        handle = _native.recording_input(self._handle, name, code_of(dtype), sizes.tobytes())
        return Tensor(self.runtime, handle)

    def _call(self, function: Callable[..., Mapping[str, Tensor]], inputs: Mapping[str, Form]) -> None:
        current.set(self)
        outputs = function(**{name: self._input(name, form) for name, form in inputs.items()})
        if not isinstance(outputs, Mapping) or not all(isinstance(y, Tensor) for y in outputs.values()):
            raise ArgumentError("a recorded function must return a dict of tensors")
        for name, tensor in outputs.items():
            _native.recording_output(self._handle, name, tensor._handle)

    def model(self, function: Callable[..., Mapping[str, Tensor]], inputs: Mapping[str, Form]) -> Model:
        try:
            contextvars.copy_context().run(self._call, function, inputs)
        except BaseException:
            with contextlib.suppress(Error):
                _native.recording_end(self._handle)
            raise
        finally:
            self.is_open = False
        return _Recorded(self.runtime, _native.recording_end(self._handle))


class _Recorded(Model):
    def __init__(self, runtime: Runtime, handle: _native.Handle) -> None:
        self.runtime, self._handle = runtime, handle
        self._describe()

    def _own(self) -> _native.Handle:
        return self._handle

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a recording has no file, so each process must make its own")
