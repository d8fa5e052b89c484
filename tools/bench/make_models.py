"""Writes small models into a folder: make_models.py FOLDER NAME...

"chain" is the 50 ops that chain.c also records. "loop" makes many small trips. "matmuls_f32" and
"matmuls_f16" are little but weights. It needs `pip install onnx`.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 64  # of the chain's and the loop's tensors
TRIPS = 100_000
MATMUL_SHAPE = 8, 2048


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
    return helper.make_graph(nodes, "chain", [port("x", WIDTH)], [port(last, WIDTH)])


def loop() -> onnx.GraphProto:
    body = helper.make_graph(
        [
            helper.make_node("Add", ["state", "x"], ["sum"]),
            helper.make_node("Tanh", ["sum"], ["next"]),
            helper.make_node("Identity", ["go"], ["go_on"]),
        ],
        "trip",
        [port("trip", dtype=TensorProto.INT64), port("go", dtype=TensorProto.BOOL), port("state", WIDTH)],
        [port("go_on", dtype=TensorProto.BOOL), port("next", WIDTH)],
    )
    constants = [
        numpy_helper.from_array(np.array(TRIPS), "trips"),
        numpy_helper.from_array(np.array(True), "true"),
    ]
    nodes = [helper.make_node("Loop", ["trips", "true", "x"], ["y"], body=body)]
    return helper.make_graph(nodes, "loop", [port("x", WIDTH)], [port("y", WIDTH)], constants)


def matmuls(dtype: int) -> onnx.GraphProto:
    layers, width = 24, MATMUL_SHAPE[1]
    random = np.random.default_rng(1)
    stored = helper.tensor_dtype_to_np_dtype(dtype)
    weights = [
        numpy_helper.from_array(random.normal(0, width**-0.5, (width, width)).astype(stored), f"w{i}")
        for i in range(layers)
    ]
    values = ["x", *(f"x{i}" for i in range(1, layers)), "y"]
    nodes = [helper.make_node("MatMul", [values[i], f"w{i}"], [values[i + 1]]) for i in range(layers)]
    x, y = (port(name, *MATMUL_SHAPE, dtype=dtype) for name in "xy")
    return helper.make_graph(nodes, "matmuls", [x], [y], weights)


GRAPHS: dict[str, Callable[[], onnx.GraphProto]] = {
    "chain": chain,
    "loop": loop,
    "matmuls_f32": partial(matmuls, TensorProto.FLOAT),
    "matmuls_f16": partial(matmuls, TensorProto.FLOAT16),
}


def write(folder: Path, *names: str) -> None:
    for name in names:
        model = helper.make_model(GRAPHS[name](), opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, folder / f"{name}.onnx")


if __name__ == "__main__":
    if len(sys.argv) < 3 or not GRAPHS.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    write(Path(sys.argv[1]), *sys.argv[2:])
