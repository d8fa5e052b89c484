"""Asynchronous tensor compute and ONNX inference on the CPU.

import sennet
model = sennet.Runtime().load("net.onnx")
outputs = model.run({"x": array})
"""

from . import _native
from ._errors import (
    ArgumentError,
    CancelledError,
    DTypeError,
    Error,
    FileError,
    FormatError,
    LimitError,
    OutOfMemoryError,
    QueueFullError,
    RangeError,
    ShapeError,
    UnsupportedError,
)
from ._future import Future
from ._model import Model, Port
from ._runtime import Runtime, Stats
from ._scope import Event, Priority, Scope
from ._tensor import Tensor
from ._trace import Slice, Trace

# isort: split
from . import ops
from ._calls import Rng

__version__ = f"{_native.VERSION // 10000}.{_native.VERSION // 100 % 100}.{_native.VERSION % 100}"

__all__ = [
    "ArgumentError",
    "CancelledError",
    "DTypeError",
    "Error",
    "Event",
    "FileError",
    "FormatError",
    "Future",
    "LimitError",
    "Model",
    "OutOfMemoryError",
    "Port",
    "Priority",
    "QueueFullError",
    "RangeError",
    "Rng",
    "Runtime",
    "Scope",
    "ShapeError",
    "Slice",
    "Stats",
    "Tensor",
    "Trace",
    "UnsupportedError",
    "ops",
]
