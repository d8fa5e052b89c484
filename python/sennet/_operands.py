"""The type that a Python number or list takes as an op's operand.

It is that of the op's first operand which has a type, with the exceptions below. They go by the names in the
C headers.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._arrays import as_dense, is_literal
from ._tensor import Tensor

# These have nothing to do with the others' type. They are bool, int64 or float32, by their values.
_OWN_TYPES = {
    "codes",
    "batch_indices",
    "condition",
    "indices",
    "lengths",
    "mask",
    "positions",
    "starts",
    "zero_points",
}

# The floats of ops whose first operand holds integers.
_FLOATS = {
    "sn_crop_frame": {"regions"},
    "sn_dequantise": {"scale"},
    "sn_matmul_integer": {"a_scale", "b_scale", "bias", "residual"},
    "sn_quantised_conv": {"x_scale", "w_scale", "y_scale"},
}


def items_of(argument: Any) -> Iterator[Any]:
    """The operands in an argument, which may be a list of them."""
    if type(argument) in (list, tuple) and any(isinstance(item, Tensor) for item in argument):
        return iter(argument)
    return iter((argument,))


def _first_type(*arguments: Any) -> Any:
    for argument in arguments:
        for value in items_of(argument):
            if isinstance(value, Tensor):
                return value._settled_dtype()
            if value is not None and not is_literal(value):
                return as_dense(value).dtype
    return None


def literal_type(op: str, name: str, operands: Mapping[str, Any], result_type: Any) -> Any:
    """The type for the operand `name`, or None if its values decide. `result_type` is the option `dtype`."""
    if name in _OWN_TYPES or (op, name) == ("sn_quantised_conv", "bias"):
        return None
    if name in _FLOATS.get(op, ()):
        return np.dtype(np.float32)
    if "zero" in name:
        # It has the type of its codes: b_zero_point that of b. Codes that are no operand are the result.
        codes = operands.get(name.partition("_")[0], operands.get("codes"))
        if codes is not None:
            return _first_type(codes)
        return np.dtype(np.uint8 if result_type is None else result_type)
    return _first_type(*(value for other, value in operands.items() if other not in _OWN_TYPES))
