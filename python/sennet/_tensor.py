"""Tensors that stay in the runtime, with Python's operators."""

from __future__ import annotations

import operator
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from . import _native
from ._arrays import TYPES, Array
from ._errors import ArgumentError, RangeError
from ._future import Future

if TYPE_CHECKING:
    from ._runtime import Runtime

_DLPACK_CPU = 1
_EXACT_IN_DOUBLE = 2**53
_FARTHEST = 2**63 - 1
_TYPE_NEEDED = (
    "The op waited to learn the tensor's type. A recording cannot, so there write np.float32(0) for 0."
)

_Operator = Callable[["Tensor", Any], "Tensor"]


def _binary(op: Any, a: Any, b: Any, out: Tensor | None = None) -> Tensor:
    """A number goes as a parameter where it can, since that needs no knowledge of the tensor's type."""
    if type(b) is float or (type(b) is int and abs(b) <= _EXACT_IN_DOUBLE):
        return ops.binary_scalar(op, a, b, out=out)
    return ops.binary(op, a, b, out=out)


def _arithmetic(op: str, mirror: str | None = None) -> tuple[_Operator, _Operator, _Operator]:
    """An operator, its reflection and its in-place form, which writes only to variables."""
    return (
        lambda self, other: _binary(op, self, other),
        lambda self, other: _binary(mirror, self, other) if mirror else _binary(op, other, self),
        lambda self, other: _binary(op, self, other, self if self._writable else None),
    )


def _operator(op: str) -> _Operator:
    return lambda self, other: _binary(op, self, other)


class Tensor:
    """Elements in a runtime, which may not have been computed yet. Only a variable can change."""

    __slots__ = ("__weakref__", "_handle", "_writable", "runtime")
    __array_priority__ = 100  # so that `array + tensor` is an op too

    def __init__(self, runtime: Runtime, handle: _native.Handle, writable: bool = False) -> None:
        self.runtime = runtime
        self._handle = handle
        self._writable = writable

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None until it is computed, for a model's output and whatever follows from one."""
        return _native.tensor_form(self._handle)[1]

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None while the shape is."""
        code = _native.tensor_form(self._handle)[0]
        return TYPES[code] if code else None

    def _settled_dtype(self) -> np.dtype[Any]:
        if self.dtype is None:
            try:
                self.wait()
            except ArgumentError as error:
                error.add_note(_TYPE_NEEDED)
                raise
        return TYPES[_native.tensor_form(self._handle)[0]]

    def _written(self) -> Future[Self]:
        return Future(_native.tensor_read_fence(self._handle), lambda: self)

    def done(self) -> bool:
        return self._written().done()

    def wait(self, timeout: float | None = None) -> Self:
        """Blocks until the elements are computed, or raises the failure that prevented it."""
        return self._written().result(timeout)

    def __await__(self) -> Generator[Any, None, Self]:
        return self._written().__await__()

    def numpy(self) -> Array:
        """Blocks, and returns a read-only view of the elements, or a copy of a variable's."""
        view = _native.tensor_pin(self._handle, False)
        return view.copy() if self._writable else view

    def _export(self, copy: bool | None) -> Array:
        if copy is False and self._writable:
            raise BufferError("a variable can change, so it is only ever copied")
        array = self.numpy()
        return array.copy() if copy and not self._writable else array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = self._export(copy)
        if copy is False and dtype is not None and dtype != array.dtype:
            raise ValueError(f"a tensor of {array.dtype} cannot be viewed as {dtype}")
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack__(
        self,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Only a versioned capsule can say that it is read-only, so an older consumer gets a copy."""
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a tensor can be exported only to the CPU")
        if max_version and max_version[0] >= 1 and np.lib.NumpyVersion(np.__version__) >= "2.1.0":
            return self._export(copy).__dlpack__(stream=stream, max_version=max_version)
        if copy is False:
            raise BufferError("a tensor is read-only, which needs DLPack 1.0 and NumPy 2.1")
        return self._export(True).__dlpack__(stream=stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def item(self) -> Any:
        """Blocks, and returns the one element as Python's own number."""
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __iter__(self) -> Generator[Tensor, None, None]:
        """Blocks if the shape is not known yet."""
        shape = self.shape or self.wait().shape
        if not shape:
            raise TypeError("a tensor with no axes cannot be iterated over")
        return (self[index] for index in range(shape[0]))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.runtime.variable if self._writable else self.runtime.tensor, (self.numpy(),)

    def __repr__(self) -> str:
        return (
            "<sennet.Tensor pending>" if self.shape is None else f"<sennet.Tensor {self.dtype} {self.shape}>"
        )

    def astype(self, dtype: Any) -> Tensor:
        return ops.cast(self, dtype)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        sizes: Any = shape[0] if len(shape) == 1 else shape
        return ops.reshape(self, sizes)

    def transpose(self, *axes: int | Sequence[int]) -> Tensor:
        perm: Any = axes[0] if len(axes) == 1 else axes
        return ops.transpose(self, perm)

    def __getitem__(self, key: Any) -> Tensor:
        """NumPy's integers, slices and ellipsis, or one array of indices along the first axis. It copies."""
        if isinstance(key, Tensor | np.ndarray | list):
            return ops.gather(self, key, 0)
        parts = key if isinstance(key, tuple) else (key,)
        gap = next((place for place, part in enumerate(parts) if part is ...), len(parts))
        # The axes after an ellipsis count from the end, so the rank need not be known.
        by_axis = [(place if place < gap else place - len(parts), part) for place, part in enumerate(parts)]
        by_axis = by_axis[:gap] + by_axis[gap + 1 :]
        result = ops.strided_slice(self, [self._range(axis, part) for axis, part in by_axis])
        dropped = [axis for axis, part in by_axis if not isinstance(part, slice)]
        return ops.squeeze(result, dropped) if dropped else result

    def _range(self, axis: int, part: Any) -> tuple[int, int, int, int]:
        if isinstance(part, slice):
            step = 1 if part.step is None else part.step
            first, last = (0, _FARTHEST) if step > 0 else (-1, -_FARTHEST)
            return (
                axis,
                first if part.start is None else part.start,
                last if part.stop is None else part.stop,
                step,
            )
        if isinstance(part, bool) or not hasattr(part, "__index__"):
            raise ArgumentError(f"a tensor is indexed by integers, slices and one ellipsis, not by {part!r}")
        index, shape = operator.index(part), self.shape
        if shape and -len(shape) <= axis < len(shape) and not -shape[axis] <= index < shape[axis]:
            raise RangeError(f"index {index} is out of range for an axis of size {shape[axis]}")
        return axis, index, index + 1 or _FARTHEST, 1

    __add__, __radd__, __iadd__ = _arithmetic("add", "add")
    __sub__, __rsub__, __isub__ = _arithmetic("sub", "reverse_sub")
    __mul__, __rmul__, __imul__ = _arithmetic("mul", "mul")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("div", "reverse_div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_div")
    __mod__, __rmod__, __imod__ = _arithmetic("mod")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("shift_left")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("shift_right")
    __and__ = __rand__ = _operator("bitwise_and")
    __or__ = __ror__ = _operator("bitwise_or")
    __xor__ = __rxor__ = _operator("bitwise_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __hash__ = object.__hash__

    def _compare(self, op: str, other: object) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else _binary(op, self, other)

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return cast(Tensor, self._compare("equal", other))

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return cast(Tensor, self._compare("not_equal", other))

    def __matmul__(self, other: Any) -> Tensor:
        return ops.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return ops.matmul(other, self)

    def __neg__(self) -> Tensor:
        return ops.neg(self)

    def __abs__(self) -> Tensor:
        return ops.abs(self)

    def __invert__(self) -> Tensor:
        return ops.unary("bitwise_not", self, 0, 0)


# The ops need the class, and its methods need the ops.
from . import ops
