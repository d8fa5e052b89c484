"""What the tests of the command share: a scratch folder, and a writer of tiny ONNX files."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SENNET = os.environ["SENNET"]
F32, U8, I16, I64, BOOL, F64, U64 = 1, 2, 5, 7, 9, 11, 13


def needs(feature: str):
    return unittest.skipIf(feature in os.environ.get("SENNET_LACKS", ""), f"built without {feature}")


def varint(value):
    return bytes([value & 0x7F | 0x80]) + varint(value >> 7) if value > 0x7F else bytes([value])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def port(name, dtype, shape):
    dims = b"".join(field(1, field(2 if isinstance(size, str) else 1, size)) for size in shape)
    return field(1, name) + field(2, field(1, field(1, dtype) + field(2, dims)))


def model(inputs, op="Identity", name="", weights=b"", operands=()):
    """One node, of the inputs and further operands, whose output is `y`."""
    node = (
        b"".join(field(1, text) for text in [*inputs, *operands])
        + field(2, "y")
        + field(3, name)
        + field(4, op)
    )
    ports = b"".join(field(11, port(text, *form)) for text, form in inputs.items())
    graph = field(1, node) + (field(5, weights) if weights else b"") + ports + field(12, field(1, "y"))
    return field(1, 9) + field(7, graph) + field(8, field(2, 17))


def graph_model(inputs: dict, outputs: dict[str, tuple[str, ...]], metadata: dict | None = None) -> bytes:
    """One node for each output, given as its operator and operands."""
    graph = b"".join(field(11, port(name, *form)) for name, form in inputs.items())
    for name, (op, *operands) in outputs.items():
        node = b"".join(field(1, operand) for operand in operands) + field(2, name) + field(4, op)
        graph += field(1, node) + field(12, field(1, name))
    notes = b"".join(field(14, field(1, key) + field(2, value)) for key, value in (metadata or {}).items())
    return field(1, 9) + field(7, graph) + field(8, field(2, 17)) + notes


def passthrough(inputs: dict) -> bytes:
    """Returns each input, under its name in capitals."""
    return graph_model(inputs, {name.upper(): ("Identity", name) for name in inputs})


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name, data):
        (self.folder / name).write_bytes(data)

    def files(self, folder: str = ".") -> set[str]:
        root = self.folder / folder
        return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}

    def values(self, *words: str) -> dict:
        """Each output of one run of m.onnx, as nested lists."""
        outputs = json.loads(self.sennet("run", "m.onnx", "--json", *words))["outputs"]
        return {output["name"]: output["values"] for output in outputs}

    def sennet(self, *words, status=0, stream=None, **options):
        done = subprocess.run(
            [SENNET, *words],
            check=False,
            cwd=self.folder,
            text=True,
            errors="replace",
            timeout=600,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return getattr(done, stream or ("stderr" if status else "stdout"))
