"""ONNX's backend interface, which its test runner takes: `onnx.backend.test.BackendTest(sennet.backend)`."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper
from onnx.backend import base

from ._errors import ArgumentError
from ._model import Model
from ._runtime import Runtime


@functools.cache
def _runtime() -> Runtime:
    return Runtime()


class BackendRep(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._results = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or the one input. The outputs have places and names."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self.model.inputs):
                raise ArgumentError(
                    f"the model has {len(self.model.inputs)} inputs, and was given {len(values)}"
                )
            inputs = {port.name: value for port, value in zip(self.model.inputs, values, strict=True)}
        outputs = self.model.run(inputs, **kwargs)
        return self._results(*(outputs[port.name] for port in self.model.outputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        described = _runtime().load(model.SerializeToString(), allow_unsupported=True)
        return cls.supports_device(device) and not described.unsupported

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes a `runtime`. The other keywords are the test runner's own."""
        if not cls.supports_device(device):
            raise ArgumentError(f"Sennet runs on the CPU, and not on {device}")
        runtime = kwargs.get("runtime") or _runtime()
        return BackendRep(runtime.load(model.SerializeToString()))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version`. The default is the newest version of its operator."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        graph = onnx.GraphProto(name=node.op_type, node=[node])
        for name, value in inputs.items():
            tensor = numpy_helper.from_array(np.asarray(value))
            graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name)
        version = kwargs.get("opset_version") or (1 if node.domain else _newest_version(node.op_type))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **kwargs).run(inputs)


def _newest_version(operator: str) -> int:
    oldest_opset = 7
    return max(int(defs.get_schema(operator).since_version), oldest_opset)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
