"""NumPy's element types as the library's, and anything like an array as one that the extension can read."""

from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from ._errors import DTypeError, LimitError

Array: TypeAlias = ndarray[Any, np.dtype[Any]]

MAX_RANK = 8
_BFLOAT16 = 3
_NAMES = {1: "f4", 2: "f2", 4: "f8", 5: "i1", 6: "i2", 7: "i4", 8: "i8"}
_NAMES |= {9: "u1", 10: "u2", 11: "u4", 12: "u8", 13: "?"}


class _Types(dict[int, np.dtype[Any]]):
    """NumPy has no bfloat16 of its own, so ml_dtypes is imported when one is first met."""

    def __missing__(self, code: int) -> np.dtype[Any]:
        if code != _BFLOAT16:
            raise DTypeError(f"NumPy has no type for Sennet's type {code}")
        try:
            import ml_dtypes
        except ImportError:
            raise DTypeError("bfloat16 needs the package ml_dtypes") from None
        self[code] = np.dtype(ml_dtypes.bfloat16)
        CODES[self[code]] = code
        return self[code]


TYPES = _Types({code: np.dtype(name) for code, name in _NAMES.items()})
CODES = {dtype: code for code, dtype in TYPES.items()}


def code_of(dtype: Any) -> int:
    dtype = TYPES[_BFLOAT16] if str(dtype) == "bfloat16" else np.dtype(dtype)
    if dtype.name == "bfloat16":
        return CODES[TYPES[_BFLOAT16]]
    if dtype not in CODES:
        raise DTypeError(f"Sennet has no element type {dtype}")
    return CODES[dtype]


def is_literal(value: Any) -> bool:
    """Whether this is Python's own number or list, which has no element type yet."""
    return type(value) in (bool, int, float, list, tuple, range)


def _from_literal(value: Any, dtype: np.dtype[Any] | None) -> Array:
    array = np.asarray(value)
    if dtype is None:
        return array.astype(np.float32) if array.dtype == np.float64 else array
    converted = array.astype(dtype)
    if dtype.kind in "iub" and not np.array_equal(converted, array):
        raise DTypeError(f"the values do not fit {dtype}")
    return converted


def view_of(value: Any) -> Array:
    """An array over the same memory, by DLPack if NumPy has no other way."""
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def as_dense(value: Any, literal_type: np.dtype[Any] | None = None) -> Array:
    """A dense and aligned array, which is a copy only if need be. What has a type keeps it."""
    array = _from_literal(value, literal_type) if is_literal(value) else view_of(value)
    if array.ndim > MAX_RANK:
        raise LimitError(f"the array has {array.ndim} axes, and a tensor has at most {MAX_RANK}")
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return np.require(array, TYPES[code_of(native)], ["C", "A"])
