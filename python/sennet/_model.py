"""ONNX models, and the three ways to run one: blocking, as a future, and as an op."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import TYPES, Array, as_dense, is_literal
from ._errors import ArgumentError, Error, choose
from ._future import Future
from ._scope import PRIORITIES, Priority, scope_for
from ._source import Source
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._runtime import Runtime


class Port(NamedTuple):
    """An input or output as the model declares it. An open size is its name, or None if it has none."""

    name: str
    code: int  # sn_dtype
    shape: tuple[int | str | None, ...] | None

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return TYPES[self.code] if self.code else None

    def __repr__(self) -> str:
        return f"Port(name={self.name!r}, dtype={self.dtype}, shape={self.shape})"


def _port(name: str, code: int, sizes: tuple[int, ...] | None, names: list[str]) -> Port:
    if sizes is None:
        return Port(name, code, None)
    return Port(
        name, code, tuple(n if n >= 0 else text or None for n, text in zip(sizes, names, strict=True))
    )


class Boxed:
    """A base for other interfaces' values, which a run takes in place of what they hold."""

    def __init__(self, value: Array | Tensor) -> None:
        self._value = value


class Model:
    """Comes from `Runtime.load` or `Runtime.record`. Any number of threads and runs can share it."""

    def __init__(self, runtime: Runtime, source: Source, settings: tuple[str | None, int, bool]) -> None:
        self.runtime = runtime
        self._source, self._settings = source, settings
        self._load()
        self._describe()

    def _describe(self) -> None:
        inputs, outputs, producer, opset, unsupported, keys, values = _native.model_describe(self._handle)
        self.inputs = tuple(_port(*port) for port in inputs)
        self.outputs = tuple(_port(*port) for port in outputs)
        self.producer, self.opset = producer, opset
        self.metadata = dict(zip(keys, values, strict=True))
        #: With `allow_unsupported`, a phrase for each thing that Sennet lacks.
        self.unsupported = tuple(unsupported)
        self._input_names = tuple(port.name for port in self.inputs)
        self._output_names = tuple(port.name for port in self.outputs)
        self._output_indices = {name: index for index, name in enumerate(self._output_names)}

    def _load(self) -> None:
        runtime, source = self.runtime._own(), self._source
        self._handle = _native.model_load(runtime, source.path, source.data, source.folder, *self._settings)
        self._loaded_in = runtime

    def _own(self) -> _native.Handle:
        """This process's handle. A forked child loads the model again."""
        if self._loaded_in is not self.runtime._handle:
            with self.runtime._renewing:
                if self._loaded_in is not self.runtime._own():
                    self._source.check_unchanged()
                    self._load()
        return self._handle

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        try:
            if len(inputs) == len(self._input_names):
                return [inputs[name] for name in self._input_names]
        except (LookupError, TypeError):
            pass
        if not isinstance(inputs, Mapping):
            raise ArgumentError(f"inputs go in a dict, by name: {', '.join(self._input_names)}")
        faults = [f'input "{name}" is missing' for name in self._input_names if name not in inputs]
        faults += [f'the model has no input "{name}"' for name in inputs if name not in self._input_names]
        raise ArgumentError("; ".join(faults))

    def _coerce(self, index: int, value: Any) -> _native.Handle | Array:
        """The extension calls this for each input that is not a dense array."""
        if isinstance(value, Boxed):
            value = value._value
        if isinstance(value, Tensor):
            return value._handle
        port = self.inputs[index]
        try:
            return as_dense(value, port.dtype if is_literal(value) else None)
        except Error as error:
            raise type(error)(f'input "{port.name}": {error}') from None

    def _names(self, outputs: Sequence[str] | None) -> Sequence[str]:
        return self._output_names if outputs is None else outputs

    def _indices(self, names: Collection[str] | None) -> tuple[int, ...] | None:
        if names is None:
            return None
        if isinstance(names, str):
            raise ArgumentError(f'outputs are named in a list: ["{names}"]')
        try:
            return tuple([self._output_indices[name] for name in names])
        except KeyError as error:
            raise ArgumentError(f'the model has no output "{error.args[0]}"') from None

    def _kept(self, outputs: Sequence[str] | None, keep: bool | Collection[str]) -> tuple[bool, ...]:
        """For each of the run's outputs, whether it stays a tensor."""
        names = self._names(outputs)
        if isinstance(keep, bool):
            return (keep,) * len(names)
        self._indices(keep)  # which refuses an unknown name
        kept = set(keep)
        if left_out := kept.difference(names):
            raise ArgumentError(f'"{min(left_out)}" is to be kept, but is not among the outputs asked for')
        return tuple([name in kept for name in names])

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        *,
        keep: bool | Collection[str] = False,
        priority: Priority = "normal",
        seed: int = 0,
    ) -> dict[str, Any]:
        """Runs the model, and returns its outputs by name. Blocks without the GIL, and Ctrl-C cancels.

        inputs   arrays, tensors, lists or numbers, by name. Dense arrays are read where they lie.
        outputs  those to compute; all by default
        keep     the outputs to return as tensors and not as arrays, or True for all. Keep caches and state.
        seed     makes random operators repeatable, unless it is 0
        """
        # `strict` would cost a twentieth of a small model's run.
        return dict(zip(self._names(outputs), self._run(inputs, outputs, keep, priority, seed)))  # noqa: B905

    def _run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None,
        keep: bool | Collection[str],
        priority: Priority,
        seed: int,
    ) -> list[Any]:
        results = _native.model_run(
            self._own(),
            self._in_order(inputs),
            self._coerce,
            self._indices(outputs),
            seed,
            False if keep is False else self._kept(outputs, keep),
            0 if priority == "normal" else choose("priority", priority, PRIORITIES),
        )
        if keep is False:
            return results
        return [Tensor(self.runtime, y) if isinstance(y, _native.Handle) else y for y in results]

    def _submit(
        self, scope: _native.Handle, inputs: Mapping[str, Any], outputs: Sequence[str] | None, seed: int
    ) -> dict[str, Tensor]:
        wanted = self._indices(outputs)
        handles = _native.model_submit(self._own(), self._in_order(inputs), self._coerce, wanted, seed, scope)
        names = self._names(outputs)
        return {name: Tensor(self.runtime, handle) for name, handle in zip(names, handles, strict=True)}

    def submit(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        *,
        keep: bool | Collection[str] = False,
        priority: Priority = "normal",
        seed: int = 0,
        label: str | None = None,
    ) -> Future[dict[str, Any]]:
        """As `run`, but it copies the arrays and returns at once. `label` names the run in the trace."""
        keeps = self._kept(outputs, keep)
        scope = _native.scope_begin(self.runtime._own(), choose("priority", priority, PRIORITIES), label)
        try:
            tensors = self._submit(scope, inputs, outputs, seed)
        finally:
            fence = _native.scope_end(scope)
        kept = {name: tensors[name] for name in itertools.compress(self._names(outputs), keeps)}

        def collect() -> dict[str, Any]:
            return {
                name: tensor if name in kept else _native.tensor_pin(tensor._handle, True)
                for name, tensor in tensors.items()
            }

        return Future(fence, collect, dict(kept))

    def __call__(
        self, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None, *, seed: int = 0
    ) -> dict[str, Tensor]:
        """Runs the model as one more op, in the open scope if there is one, and returns at once."""
        return self._submit(scope_for(self.runtime), inputs, outputs, seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.runtime, self._source, self._settings)

    def __repr__(self) -> str:
        return f"<sennet.Model {', '.join(self._input_names)} -> {', '.join(self._output_names)}>"
