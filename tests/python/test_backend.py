"""ONNX's backend interface. Debian's copy of the runner is broken, so tests/python/packaged runs the newest."""

import numpy as np
import onnx
from support import Case, X, proto

import sennet.backend


class Backend(Case):
    def test_a_node_and_a_model_run_alone(self) -> None:
        node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
        self.same(sennet.backend.run_node(node, [X, np.float32(1)])["y"], np.minimum(X, 1))
        self.same(
            sennet.backend.run_model(proto("g (float[2, 3] x) => (float[2, 3] y) {y = Neg(x)}"), X)[0], -X
        )
        self.assertFalse(sennet.backend.supports_device("CUDA"))
