"""What Python adds: a blocking call on a one-node model, and the import, beside ONNX Runtime's package."""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable

import numpy as np
import onnx.parser
import onnxruntime

import sennet
import sennet.onnxruntime

GRAPH = '<ir_version: 8, opset_import: ["" : 17]> g (float[1, 16] x) => (float[1, 16] y) { y = Relu(x) }'
CALLS, ROUNDS = 2000, 15


def import_ms(module: str) -> float:
    code = f"import numpy, time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return (
        statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))
        * 1e3
    )


def main() -> None:
    data, feed = onnx.parser.parse_model(GRAPH).SerializeToString(), {"x": np.ones((1, 16), np.float32)}
    model = sennet.Runtime().load(data)
    stand_in, peer = sennet.onnxruntime.InferenceSession(data), onnxruntime.InferenceSession(data)
    calls: dict[str, Callable[[], object]] = {
        "sennet, run": lambda: model.run(feed),
        "sennet, submit and result": lambda: model.submit(feed).result(),
        "sennet.onnxruntime, run": lambda: stand_in.run(None, feed),
        "onnxruntime, run": lambda: peer.run(None, feed),
    }
    rounds = [
        {name: timeit.timeit(call, number=CALLS) for name, call in calls.items()} for _ in range(ROUNDS)
    ]
    for name in calls:
        print(f"{name:28} {statistics.median(times[name] for times in rounds) / CALLS * 1e6:6.1f} µs")
    for module in "sennet", "onnxruntime":
        print(f"{'import ' + module:28} {import_ms(module):6.1f} ms")


if __name__ == "__main__":
    main()
