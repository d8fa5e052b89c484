"""ONNX Runtime's Python interface, on Sennet.

Import it in that one's place, or call `install()` before a library that was written for it is imported.
Options that only tune ONNX Runtime are accepted. One that changes results, and that Sennet lacks, is refused.
"""

from __future__ import annotations

import enum
import os
import sys
import time
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import _errors
from ._arrays import Array
from ._future import Future
from ._model import Boxed, Port
from ._runtime import Runtime
from ._source import StrPath
from ._tensor import Tensor

#: The version of ONNX Runtime whose interface this follows.
__version__ = "1.32.0"

_PROVIDER = "CPUExecutionProvider"
_FLOAT_NAMES = {"float32": "float", "float64": "double"}

# The configuration entries that change only time and memory, by how their keys start.
_TUNING_KEYS = (
    "memory.",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
)
# The entries that ask for what Sennet does anyway.
_KEPT_ENTRIES = {
    ("mlas.enable_gemm_fastmath_arm64_bfloat16", "0"),
    ("optimization.enable_gelu_approximation", "0"),
    ("session.load_model_format", "ONNX"),
    ("session.set_denormal_as_zero", "1"),
    ("session.x64quantprecision", "1"),
}

Fail = RuntimeException = _errors.Error
InvalidGraph = InvalidProtobuf = _errors.FormatError
NoSuchFile = _errors.FileError
NotImplemented = _errors.UnsupportedError


class InvalidArgument(_errors.ArgumentError):
    """The inputs' names, types, shapes or values do not suit the model."""


_BAD_INPUT = (_errors.ArgumentError, _errors.DTypeError, _errors.RangeError, _errors.ShapeError)


def install() -> None:
    """Makes `import onnxruntime` give this module, in this process and its forks."""
    this = sys.modules[__name__]
    if sys.modules.get("onnxruntime", this) is not this:
        raise ImportError("ONNX Runtime has been imported already, so call install() earlier")
    # Libraries import the exceptions from the last of these.
    vars(this).update(capi=this, onnxruntime_pybind11_state=this)
    for name in ("onnxruntime", "onnxruntime.capi", "onnxruntime.capi.onnxruntime_pybind11_state"):
        sys.modules[name] = this


def get_available_providers() -> list[str]:
    return [_PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Sennet has no log."""


def disable_telemetry_events() -> None:
    """Sennet has no telemetry."""


def _refuse(what: str) -> NoReturn:
    raise _errors.UnsupportedError(f"Sennet lacks ONNX Runtime's {what}")


def _check_entry(key: str, value: str) -> None:
    if not key.startswith(_TUNING_KEYS) and (key, value) not in _KEPT_ENTRIES:
        _refuse(f"setting {key}={value}")


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class _Options:
    """Takes only the settings that the class has, so that none is ignored by mistake."""

    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            raise AttributeError(f"Sennet lacks ONNX Runtime's setting {name}")
        super().__setattr__(name, value)


class SessionOptions(_Options):
    intra_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_profiling = False
    profile_file_prefix = "onnxruntime_profile_"
    optimized_model_filepath = ""  # refused
    # These have no effect.
    inter_op_num_threads = 0
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena = enable_mem_pattern = enable_mem_reuse = True
    use_deterministic_compute = False

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        _check_entry(key, value)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Sennet plans for each size as it comes, so it needs no promise."""

    def add_initializer(self, *_: Any) -> NoReturn:
        _refuse("replacement of initializers")

    add_external_initializers = add_initializer

    def register_custom_ops_library(self, path: str) -> NoReturn:
        _refuse("libraries of custom operators")


class RunOptions(_Options):
    def __init__(self) -> None:
        self._terminate = False
        self._runs: weakref.WeakSet[Future[Any]] = weakref.WeakSet()

    @property
    def terminate(self) -> bool:
        """Setting this cancels the runs that were given these options."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = value
        for run in list(self._runs) if value else ():
            run.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        _check_entry(key, value)


class NodeArg(NamedTuple):
    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    producer_name: str
    custom_metadata_map: dict[str, str]


def _type_name(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else dtype.name
    return f"tensor({_FLOAT_NAMES.get(name, name)})"


def _node_args(ports: Sequence[Port]) -> list[NodeArg]:
    return [NodeArg(port.name, _type_name(port.dtype), list(port.shape or ())) for port in ports]


class OrtValue(Boxed):
    """An array, or an output that stays in the runtime. Feed caches back as these, and they grow in place."""

    @staticmethod
    def ortvalue_from_numpy(numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        if device_type != "cpu":
            _refuse(f"device {device_type}")
        return OrtValue(numpy_obj)

    def numpy(self) -> Array:
        return np.array(self._value) if isinstance(self._value, Tensor) else self._value

    def shape(self) -> list[int]:
        return list(self._value.shape or ())

    def data_type(self) -> str:
        return _type_name(self._value.dtype)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True


class IOBinding:
    def __init__(self, session: InferenceSession) -> None:
        self._inputs: dict[str, Any] = {}
        self._names: dict[str, None] = {}
        self._outputs: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_output(self, name: str, device_type: str = "cpu", device_id: int = 0) -> None:
        if device_type != "cpu":
            _refuse(f"device {device_type}")
        self._names[name] = None

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [output.numpy() for output in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._names.clear()
        self._outputs = []


_shared: weakref.WeakValueDictionary[tuple[int, bool], Runtime] = weakref.WeakValueDictionary()


def _runtime_for(options: SessionOptions) -> Runtime:
    """Sessions with the same threads share one pool, unless they trace it."""
    threads = max(options.intra_op_num_threads, 0)
    spins = options._entries.get("session.intra_op.allow_spinning") != "0"
    pools = {} if options.enable_profiling else _shared
    runtime = pools.get((threads, spins))
    if runtime is None:
        runtime = pools[threads, spins] = Runtime(threads, spin=None if spins else 0)
    return runtime


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        *,
        disabled_optimizers: Sequence[str] | None = None,
        enable_fallback: bool = True,
    ) -> None:
        options = self._sess_options = sess_options or SessionOptions()
        if options.optimized_model_filepath:
            _refuse("saving of the optimised model")
        if disabled_optimizers:
            _refuse("optimisers by name")
        InferenceSession.set_providers(self, providers, provider_options)
        as_written = options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
        runtime = _runtime_for(options)
        self._model = runtime.load(path_or_bytes, skip_passes="all" if as_written else ())
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._all_outputs = [port.name for port in self._model.outputs]
        self._profile = f"{options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._trace = runtime.trace(self._profile).__enter__() if options.enable_profiling else None

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._model.producer, dict(self._model.metadata))

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        """As in ONNX Runtime, a provider that is not there gets a warning, and the CPU is used."""
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != _PROVIDER:
                warnings.warn(f"Sennet has no {name}, and runs on the CPU", stacklevel=2)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """Writes Sennet's own trace, which Perfetto reads too, and returns its path."""
        trace, self._trace = self._trace, None
        if trace is None:
            return ""
        trace.__exit__()
        return self._profile

    def _submit(
        self, names: Sequence[str] | None, feed: Mapping[str, Any], options: RunOptions | None, keep: bool
    ) -> Future[dict[str, Any]]:
        future = self._model.submit(feed, names or None, keep=keep)
        if options is not None:
            options._runs.add(future)
            if options.terminate:
                future.cancel()
                raise _errors.CancelledError("the run's options have terminate set")
        return future

    def _outputs(
        self, names: Sequence[str] | None, feed: Mapping[str, Any], options: RunOptions | None, keep: bool
    ) -> list[Any]:
        try:
            if options is None:
                return self._model._run(feed, names or None, keep, "normal", 0)
            named = self._submit(names, feed, options, keep).result()
        except _BAD_INPUT as error:
            raise InvalidArgument(str(error)) from None
        return [named[name] for name in names or self._all_outputs]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        return self._outputs(output_names, input_feed, run_options, False)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self._outputs(output_names, input_dict_ort_values, run_options, True)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._outputs = self.run_with_ort_values(list(iobinding._names), iobinding._inputs, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls back on another thread, as ONNX Runtime does, even where the caller has an event loop."""
        from . import _completions

        future = self._submit(output_names, input_feed, run_options, False)

        def report() -> None:
            error = future.exception()
            outputs = [] if error else [future.result()[name] for name in output_names or self._all_outputs]
            callback(outputs, user_data, str(error or ""))

        _completions.for_threads().watch(future._fence, report)
