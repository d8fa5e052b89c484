"""Writes the small models that docs/performance.md times into a folder. It needs `numpy` and `onnx`.

chain.onnx is the chain of 50 ops that jobs.c also records. loop.onnx makes 100,000 small trips. matmuls_f32.onnx and
matmuls_f16.onnx are little but weights.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def port(name: str, *shape: int, dtype: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


def chain() -> onnx.GraphProto:
    nodes, last = [], "x"
    for i in range(25):
        nodes += [
            helper.make_node("Add", [last, "x"], [f"sum{i}"]),
            helper.make_node("Relu", [f"sum{i}"], [f"y{i}"]),
        ]
        last = f"y{i}"
    return helper.make_graph(nodes, "chain", [port("x", 64)], [port(last, 64)])


def loop() -> onnx.GraphProto:
    body = helper.make_graph(
        [
            helper.make_node("Add", ["state", "x"], ["sum"]),
            helper.make_node("Tanh", ["sum"], ["next"]),
            helper.make_node("Identity", ["go"], ["go_on"]),
        ],
        "trip",
        [port("trip", dtype=TensorProto.INT64), port("go", dtype=TensorProto.BOOL), port("state", 64)],
        [port("go_on", dtype=TensorProto.BOOL), port("next", 64)],
    )
    constants = [
        numpy_helper.from_array(np.array(100_000), "trips"),
        numpy_helper.from_array(np.array(True), "true"),
    ]
    nodes = [helper.make_node("Loop", ["trips", "true", "x"], ["y"], body=body)]
    return helper.make_graph(nodes, "loop", [port("x", 64)], [port("y", 64)], constants)


def matmuls(dtype: int) -> onnx.GraphProto:
    layers, width = 24, 2048
    random = np.random.default_rng(1)
    stored = helper.tensor_dtype_to_np_dtype(dtype)
    weights = [
        numpy_helper.from_array(random.normal(0, width**-0.5, (width, width)).astype(stored), f"w{i}")
        for i in range(layers)
    ]
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(layers)]
    inputs, outputs = [port("x0", 8, width, dtype=dtype)], [port(f"x{layers}", 8, width, dtype=dtype)]
    return helper.make_graph(nodes, "matmuls", inputs, outputs, weights)


def main() -> None:
    graphs = {
        "chain": chain(),
        "loop": loop(),
        "matmuls_f32": matmuls(TensorProto.FLOAT),
        "matmuls_f16": matmuls(TensorProto.FLOAT16),
    }
    for name, graph in graphs.items():
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, Path(sys.argv[1]) / f"{name}.onnx")


if __name__ == "__main__":
    main()
