"""A peer's turn at a model of fixed shapes. Inputs are bound beforehand, so that Python adds only a call."""

import ctypes
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import numpy as np
from contest import REFERENCE, Array, Outcome
from engines import onnxruntime_session, openvino_settings

WARM_UP_RUNS = 3  # as in `sennet bench`

Feeds = dict[str, Array]


class Stream(NamedTuple):
    """What one thread runs again and again."""

    infer: Callable[[], object]
    read: Callable[[str], bytes]  # an output of the last run


def onnxruntime_streams(model: Path, feeds: Feeds, threads: int, count: int) -> list[Stream]:
    session = onnxruntime_session(model, threads // count)
    outputs = [port.name for port in session.get_outputs()]

    def stream() -> Stream:
        binding = session.io_binding()
        for name, values in feeds.items():
            binding.bind_cpu_input(name, values)
        for name in outputs:
            binding.bind_output(name)
        return Stream(
            partial(session.run_with_iobinding, binding),
            lambda name: binding.copy_outputs_to_cpu()[outputs.index(name)].tobytes(),
        )

    return [stream() for _ in range(count)]


class OpenVinoLibrary:
    """OpenVINO's C API. Its Python one wraps every output of every run, which shows in a small model."""

    def __init__(self) -> None:
        folder = Path(str(distribution("openvino").locate_file("openvino/libs")))
        self.library = ctypes.CDLL(str(next(folder.glob("libopenvino_c.so*"))))
        self.library.ov_get_last_err_msg.restype = ctypes.c_char_p

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.library, function)(*arguments):
            raise RuntimeError(f"{function}: {(self.library.ov_get_last_err_msg() or b'').decode()}")

    def get(self, function: str, *arguments: object) -> ctypes.c_void_p:
        """The word that a function writes through its last argument."""
        result = ctypes.c_void_p()
        self.call(function, *arguments, ctypes.byref(result))
        return result

    def compile(self, path: Path, settings: dict[str, str]) -> ctypes.c_void_p:
        words = [word.encode() for setting in settings.items() for word in setting]
        core, model, count = self.get("ov_core_create"), ctypes.c_void_p(), ctypes.c_size_t(len(words))
        self.call(
            "ov_core_compile_model_from_file", core, bytes(path), b"CPU", count, ctypes.byref(model), *words
        )
        return model

    def memory(self, request: ctypes.c_void_p, port: str) -> ctypes.Array[ctypes.c_char]:
        tensor = self.get("ov_infer_request_get_tensor", request, port.encode())
        size = self.get("ov_tensor_get_byte_size", tensor).value or 0
        return (ctypes.c_char * size).from_address(self.get("ov_tensor_data", tensor).value or 0)


def openvino_streams(model: Path, feeds: Feeds, threads: int, count: int) -> list[Stream]:
    openvino = OpenVinoLibrary()
    compiled = openvino.compile(model, openvino_settings(threads, count))

    def stream() -> Stream:
        request = openvino.get("ov_compiled_model_create_infer_request", compiled)
        for name, values in feeds.items():
            openvino.memory(request, name).raw = values.tobytes()
        return Stream(
            partial(openvino.call, "ov_infer_request_infer", request),
            lambda name: openvino.memory(request, name).raw,
        )

    return [stream() for _ in range(count)]


PEERS = {REFERENCE: onnxruntime_streams, "OpenVINO": openvino_streams}


class Trial(NamedTuple):
    model: Path
    fixed_model: Path  # with the inputs' shapes written in, from which the peers gain
    feeds: Feeds
    checked: dict[str, str]  # the outputs to return, and their types
    threads: int
    runs: int


def latencies(runs: int, stream: Stream) -> list[float]:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        stream.infer()
        seconds.append(time.perf_counter() - start)
    return seconds


def peer_turn(peer: str, trial: Trial, throughput: bool) -> Outcome:
    count = trial.threads if throughput else 1
    try:
        streams = PEERS[peer](trial.fixed_model, trial.feeds, trial.threads, count)
    except Exception:  # noqa: BLE001 (the shapes may not suit a branch that is never taken)
        streams = PEERS[peer](trial.model, trial.feeds, trial.threads, count)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(partial(latencies, WARM_UP_RUNS), streams))
        start = time.perf_counter()
        samples = list(pool.map(partial(latencies, trial.runs // count), streams))
        elapsed = time.perf_counter() - start
    seconds = elapsed / trial.runs if throughput else statistics.median(samples[0])
    results = [np.frombuffer(streams[0].read(name), dtype) for name, dtype in trial.checked.items()]
    return Outcome({"ms": seconds * 1e3}, results)
