"""What the package's tests share: small models, a gate that holds work back, and other processes."""

import contextlib
import subprocess
import sys
import tempfile
import textwrap
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import sennet

ROOT = Path(__file__).resolve().parents[2]
X = np.float32([[-1, 2, -3], [4, -5, 6]])
PATIENCE = 60  # seconds, after which a test that hangs fails


def proto(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph)


def serialised(graph: str) -> bytes:
    return bytes(proto(graph).SerializeToString())


RELU = serialised("g (float[batch, 3] x) => (float[batch, 3] y) { y = Relu(x) }")
PAIR = serialised(
    "g (float[n, 3] a, float[n, 3] b) => (float[n, 3] sum, float[n, 3] gap) {sum = Add(a, b) gap = Sub(a, b)}"
)
GATHER = serialised("g (float[n] x, int64[k] i) => (float[k] y) { y = Gather(x, i) }")
CACHE = serialised(
    "g (float[1, 2, n, 4] past, float[1, 2, 1, 4] new) => (float[1, 2, m, 4] present) {"
    " present = Concat <axis = 2> (past, new) }"
)
# On a matrix of 4096 rows, this takes any machine minutes.
ENDLESS = serialised(
    "g (float[n, n] x0) => (float[n, n] x2000) {"
    + " ".join(f"x{i + 1} = MatMul(x{i}, x0)" for i in range(2000))
    + "}"
)


@contextlib.contextmanager
def gate(runtime: sennet.Runtime, data: Any = X) -> Iterator[sennet.Tensor]:
    """A tensor that no job can read until the block ends."""
    event = runtime.event()
    with runtime.scope() as scope:
        scope.after(event)
        tensor = sennet.ops.copy(data)
    try:
        yield tensor
    finally:
        event.complete()


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.runtime = self.enterContext(sennet.Runtime(threads=2))
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.relu = self.runtime.load(RELU)

    def same(self, actual: Any, expected: Any) -> None:
        np.testing.assert_array_equal(np.asarray(actual), expected, strict=isinstance(expected, np.ndarray))

    def near(self, actual: Any, expected: Any) -> None:
        self.assertEqual(np.shape(np.asarray(actual)), np.shape(expected))
        np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-5, atol=1e-5)

    def python(self, code: str) -> str:
        """What a script prints in a new interpreter, which must end cleanly."""
        head = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
        command = [sys.executable, "-B", "-c", head + textwrap.dedent(code)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout.strip()
