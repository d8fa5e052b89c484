"""Calls the C API's ops through ctypes, by the table of their declarations that sennet.ops holds.

A parameter or a field is (name, C type, role, length), and its role is one of these:

    value     one value. A struct is given as a tuple of its first fields, or as the first alone
    pointer   to one struct, or NULL for None
    array     of `length` values, which are zero where none is given
    list      a pointer to any number of values, whose number the next member, a `length`, passes
    counted   a pointer to as many values as the parameter `count` says, or NULL for None
    keywords  a pointer to a struct whose fields are keyword arguments. The field `size` is its size
    result    a pointer through which the op returns a tensor, or a struct of them
    results   the same for as many tensors as the parameter `count` says
"""

from __future__ import annotations

import ctypes
import operator
import os
from collections.abc import Iterator, Mapping, Sized
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from . import _native
from ._arrays import MAX_RANK, Array, as_dense, code_of, is_literal
from ._errors import ArgumentError, DTypeError, LimitError, choose
from ._operands import items_of, literal_type
from ._scope import open_scope, scope_for
from ._tensor import Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ._runtime import Runtime

Operand: TypeAlias = Union[Tensor, "ArrayLike"]
Member: TypeAlias = tuple[str, str, str, int]

_INTEGERS: dict[str, Any] = {
    "int": ctypes.c_int,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
}
_REALS: dict[str, Any] = {"bool": ctypes.c_bool, "double": ctypes.c_double, "float": ctypes.c_float}
_POINTERS = ("list", "counted", "pointer", "keywords", "result", "results")

# The results of these share their operand's storage.
_VIEWS = {"sn_reshape", "sn_flatten", "sn_squeeze", "sn_unsqueeze"}


class Rng(ctypes.Structure):
    """A stream of random draws: `Rng(seed)`. Each op that it is given to adds one to its counter."""

    _fields_ = (("seed", ctypes.c_uint64), ("counter", ctypes.c_uint64))


class Api:
    def __init__(
        self,
        enums: Mapping[str, Mapping[str, int]],
        structs: Mapping[str, tuple[Member, ...]],
        functions: Mapping[str, tuple[bool, tuple[Member, ...]]],
        unary_parameters: Mapping[str, tuple[str, ...]],
    ) -> None:
        self.unary_parameters = unary_parameters
        self.enums, self.structs, self.functions = enums, structs, functions
        # It keeps the GIL during calls, since no op blocks. The extension leads to the library's symbols.
        self._library = ctypes.PyDLL(_native.__file__, os.RTLD_NOLOAD)
        self._types: dict[str, Any] = {**_INTEGERS, **_REALS, "char": ctypes.c_char_p}
        self._types |= dict.fromkeys(["sn_tensor", "sn_rng"], ctypes.c_void_p)
        self._types |= dict.fromkeys([*enums, "sn_dtype"], ctypes.c_int)
        self._entries: dict[str, Any] = {}
        self.into = self._library.sn_into
        self.into.restype, self.into.argtypes = ctypes.c_void_p, [ctypes.c_void_p] * 2

    def c_type(self, name: str) -> Any:
        if name not in self._types:
            fields = [(member[0], self._member_type(member)) for member in self.structs[name]]
            self._types.setdefault(name, type(name, (ctypes.Structure,), {"_fields_": fields}))
        return self._types[name]

    def _member_type(self, member: Member) -> Any:
        _, kind, role, length = member
        if role in _POINTERS:
            return ctypes.c_void_p
        return self.c_type(kind) * length if role == "array" else self.c_type(kind)

    def entry(self, name: str) -> Any:
        if name not in self._entries:
            returns_tensor, members = self.functions[name]
            entry = self._library[name]
            entry.restype = ctypes.c_void_p if returns_tensor else ctypes.c_int
            entry.argtypes = [ctypes.c_void_p, *map(self._member_type, members)]
            self._entries[name] = entry
        return self._entries[name]

    def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        return _Call(self, name, arguments).make()


class _Call:
    def __init__(self, api: Api, name: str, arguments: Mapping[str, Any]) -> None:
        self._api, self._name, self._arguments = api, name, arguments
        self._returns_tensor, self._members = api.functions[name]
        self._runtime = self._find_runtime()
        self._scope = scope_for(self._runtime)
        self._held: list[object] = []  # what the C arguments point to
        self._results: list[Any] = []

    def _refusal(self, text: str) -> str:
        return f"{self._name.removeprefix('sn_')}: {text}"

    def _find_runtime(self) -> Runtime:
        for argument in self._arguments.values():
            for value in items_of(argument):
                if isinstance(value, Tensor):
                    return value.runtime
        if scope := open_scope():
            return scope.runtime
        raise ArgumentError(
            self._refusal("no operand is a tensor, so it must be inside `with runtime.scope()`")
        )

    def _literal(self, name: str, value: Any) -> Array:
        operands = {
            other: self._arguments[other]
            for other, kind, role, _ in self._members
            if kind == "sn_tensor" and role in ("value", "list")
        }
        dtype = literal_type(self._name, name, operands, self._arguments.get("dtype"))
        try:
            return as_dense(value, dtype)
        except DTypeError as error:
            raise DTypeError(self._refusal(f"{name}: {error}")) from None

    def _tensor(self, name: str, value: Any) -> int:
        if isinstance(value, Tensor):
            return _native.address(value._handle)
        array = self._literal(name, value) if is_literal(value) else as_dense(value)
        handle = _native.tensor_create(self._runtime._own(), is_literal(value), array)
        self._held.append(handle)
        return _native.address(handle)

    def _value(self, name: str, kind: str, value: Any) -> Any:
        if kind == "sn_tensor":
            return None if value is None else self._tensor(name, value)
        if kind in _INTEGERS:
            number = operator.index(value)
            if _INTEGERS[kind](number).value != number:
                raise ArgumentError(self._refusal(f"{name} cannot be {number}"))
            return number
        if kind in _REALS:
            return bool(value) if kind == "bool" else float(value)
        if kind in self._api.enums:
            return choose(self._refusal(name), value, self._api.enums[kind])
        if kind == "sn_dtype":
            return 0 if value is None else code_of(value)
        if kind == "char":
            return str.encode(value)
        if kind == "sn_rng":
            if not isinstance(value, Rng):
                raise ArgumentError(self._refusal(f"{name} must be a sennet.Rng"))
            return ctypes.addressof(value)
        return self._tuple(name, kind, value)

    def _tuple(self, name: str, kind: str, value: Any) -> Any:
        if kind in ("sn_shape", "sn_axes"):
            sizes = list(value) if hasattr(value, "__iter__") else [value]
            if len(sizes) > MAX_RANK:
                raise LimitError(
                    self._refusal(f"{name} has {len(sizes)} entries, and at most {MAX_RANK} fit")
                )
            value = (len(sizes), sizes)
        fields = [member[0] for member in self._api.structs[kind]]
        values = value if isinstance(value, tuple) else (value,)
        if len(values) > len(fields):
            raise ArgumentError(self._refusal(f"{name} is ({', '.join(fields)})"))
        struct = self._struct(kind, dict(zip(fields, values, strict=False)))
        if kind == "sn_activation":
            self._check_activation(*values)
        return struct

    def _check_activation(self, op: str, *parameters: float) -> None:
        """One that is left out would be 0, and so make a leaky relu a relu."""
        needed = self._api.unary_parameters.get(op, ())
        if len(parameters) < len(needed):
            spelling = ", ".join([f'"{op}"', *needed])
            raise ArgumentError(self._refusal(f"this activation is written ({spelling})"))

    def _struct(self, kind: str, given: Mapping[str, Any]) -> Any:
        struct = self._api.c_type(kind)()
        for name, value in self._convert(self._api.structs[kind], given, ctypes.sizeof(struct)):
            if value is not None:
                setattr(struct, name, value)
        return struct

    def _length(self, name: str, values: Any) -> int:
        if not isinstance(values, Sized):
            raise ArgumentError(self._refusal(f"{name} must be a list or a tuple, and is {values!r}"))
        return len(values)

    def _array(self, name: str, kind: str, values: Any, length: int) -> Any:
        if self._length(name, values) > length:
            raise ArgumentError(self._refusal(f"{name} has {len(values)} entries, and at most {length} fit"))
        return (self._api.c_type(kind) * length)(*[self._value(name, kind, value) for value in values])

    def _pointee(self, member: Member, given: Mapping[str, Any]) -> Any:
        name, kind, role, _ = member
        value = given.get(name)
        if role == "keywords":
            return self._struct(kind, given)
        if role in ("result", "results"):
            element = self._api.c_type(kind)
            self._results.append((element * max(given["count"], 0))() if role == "results" else element())
            return self._results[-1]
        if value is None:
            return None
        if role == "pointer":
            return self._value(name, kind, value)
        length = self._length(name, value)
        if role == "counted" and length != given["count"]:
            raise ArgumentError(self._refusal(f"{name} has {length} entries, and count is {given['count']}"))
        return self._array(name, kind, value, length)

    def _convert(self, members: tuple[Member, ...], given: Mapping[str, Any], size: int) -> Iterator[Any]:
        """Each member's name and C value. In a struct, whose `size` is not 0, None stands for zeros."""
        pointee = None
        for member in members:
            name, kind, role, length = member
            value = given.get(name)
            if role in _POINTERS:
                pointee = self._pointee(member, given)
                self._held.append(pointee)
                yield name, None if pointee is None else ctypes.addressof(pointee)
            elif role in ("size", "length"):
                yield name, size if role == "size" else len(pointee or ())
            elif value is None and size:
                continue
            elif role == "array":
                yield name, self._array(name, kind, value, length)
            else:
                yield name, self._value(name, kind, value)

    def _returned(self, value: Any, writable: bool = False) -> Any:
        if isinstance(value, ctypes.Array):
            return [self._returned(item) for item in value]
        if isinstance(value, ctypes.Structure):
            return tuple(self._returned(getattr(value, field[0])) for field in value._fields_)
        address = value.value if isinstance(value, ctypes.c_void_p) else value
        return (
            Tensor(self._runtime, _native.tensor_retain(self._scope, address), writable) if address else None
        )

    def make(self) -> Any:
        values = [value for _, value in self._convert(self._members, self._arguments, 0)]
        out = self._arguments.get("out")
        if out is not None and not (isinstance(out, Tensor) and out._writable):
            raise ArgumentError(
                self._refusal("out must be a variable, from runtime.variable or runtime.wrap")
            )
        scope = _native.address(self._scope)
        if out is not None:
            scope = self._api.into(scope, _native.address(out._handle))
        first = self._api.entry(self._name)(scope, *values)
        _native.scope_check(self._scope)
        results = [self._returned(result) for result in self._results]
        if self._returns_tensor:
            views_variable = self._name in _VIEWS and getattr(self._arguments["x"], "_writable", False)
            results.insert(0, self._returned(first, views_variable) if out is None else out)
        return results[0] if len(results) == 1 else tuple(results)
