"""What Python adds: a call on a one-node model, and the import, beside ONNX Runtime's package.

Each figure is a median. It needs the `sennet` package and `pip install onnx onnxruntime`.
"""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable

import numpy as np
import onnx.parser
from contest import REFERENCE, SENNET
from engines import onnxruntime_session
from report import print_head, print_machine, print_row

import sennet
import sennet.onnxruntime

GRAPH = '<ir_version: 8, opset_import: ["" : 17]> g (float[1, 16] x) => (float[1, 16] y) { y = Relu(x) }'
THREADS, CALLS, ROUNDS, IMPORTS = 2, 2000, 15, 7


def call_times(*calls: Callable[[], object]) -> list[str]:
    """The calls take turns."""
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    return [f"{statistics.median(seconds) / CALLS * 1e6:.1f} µs" for seconds in zip(*rounds, strict=True)]


def import_time(module: str) -> str:
    code = f"import numpy, time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    seconds = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(IMPORTS)]
    return f"{statistics.median(seconds) * 1e3:.0f} ms"


def main() -> None:
    data, feeds = onnx.parser.parse_model(GRAPH).SerializeToString(), {"x": np.ones((1, 16), np.float32)}
    options = sennet.onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    model, session = sennet.Runtime(THREADS).load(data), sennet.onnxruntime.InferenceSession(data, options)
    peer = onnxruntime_session(data, THREADS)
    run, peer_run, session_run, submit = call_times(
        lambda: model.run(feeds),
        lambda: peer.run(None, feeds),
        lambda: session.run(None, feeds),
        lambda: model.submit(feeds).result(),
    )
    print_machine(THREADS, [REFERENCE])
    print_head("", SENNET, REFERENCE)
    print_row("A blocking run of a one-node model", run, peer_run)
    print_row("The same through `sennet.onnxruntime`", session_run, "")
    print_row("The same by `submit` and `result`", submit, "")
    print_row("The import, after NumPy's", import_time("sennet"), import_time("onnxruntime"))


if __name__ == "__main__":
    main()
