"""Times ONNX files at fixed shapes in Sennet, ONNX Runtime and OpenVINO, in milliseconds for an inference.

Latency is the median of single runs. For throughput, a peer has a stream for each thread, and Sennet has two
runs in flight for each. Results are checked against ONNX Runtime's without its rewrites.

It needs the `sennet` package, and `pip install onnx onnxruntime openvino`.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contest import (
    SENNET,
    Array,
    Outcome,
    Outcomes,
    Scoreboard,
    add_options,
    check,
    confine,
    in_new_process,
    take_turns,
)
from engines import onnxruntime_session
from report import print_machine
from streams import PEERS, Feeds, Trial, peer_turn
from workload import Workload, workload_parser

TURN_MS = 300  # Sennet's part of a round; the peers make as many runs
LEAST_RUNS = 3  # of each flight, in a turn
FLIGHTS_PER_THREAD = 2


def make_input(workload: Workload, port: Any, dtype: np.dtype[Any]) -> Array:
    if port.name in workload.files:
        return np.asarray(np.load(workload.files[port.name]), dtype, order="C")
    declared = [max(size.dim_value, 1) for size in port.type.tensor_type.shape.dim]
    shape = workload.shapes.get(port.name, declared)
    return np.asarray(np.random.default_rng(0).random(shape) if dtype.kind == "f" else np.ones(shape), dtype)


def repeatable_outputs(graph: Any) -> list[str]:
    drawn: set[str] = set()
    for node in graph.node:
        if node.op_type.startswith(("Random", "Multinomial", "Bernoulli")) or not drawn.isdisjoint(
            node.input
        ):
            drawn.update(node.output)
    return [port.name for port in graph.output if port.name not in drawn]


def fix_shapes(workload: Workload, target: Path) -> tuple[Feeds, list[str]]:
    """Writes the model with its inputs' shapes. Returns the inputs, and the outputs that can be checked."""
    import onnx  # here, since each turn's process imports this file again

    model = onnx.load(workload.model)
    weights = {tensor.name for tensor in model.graph.initializer}
    feeds = {}
    for port in model.graph.input:
        if port.name not in weights:
            kind = port.type.tensor_type
            feeds[port.name] = make_input(
                workload, port, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
            )
            port.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind.elem_type, feeds[port.name].shape))
    if unknown := (workload.files.keys() | workload.shapes.keys()) - feeds.keys():
        raise SystemExit(f"{workload.name} has no input {', '.join(unknown)}")
    onnx.save(model, target)
    return feeds, repeatable_outputs(model.graph)


def plain_results(models: list[Path], feeds: Feeds, outputs: list[str]) -> list[list[Array]]:
    return [onnxruntime_session(model, 1, rewrites=False).run(outputs, feeds) for model in models]


class SennetCommand:
    """Sennet's turns are `sennet bench`, on the same inputs as the peers'."""

    def __init__(self, args: argparse.Namespace, workload: Workload, feeds: Feeds, folder: Path) -> None:
        files = {name: folder / f"input_{index}.npy" for index, name in enumerate(feeds)}
        for name, path in files.items():
            np.save(path, feeds[name])
        self.program, self.folder = args.sennet.resolve(), folder
        self.flags = [
            *replace(workload, files=files, shapes={}).flags(),
            f"--threads={args.threads}",
            "--json",
        ]

    def call(self, verb: str, *flags: str) -> Any:
        return json.loads(subprocess.check_output([self.program, verb, *self.flags, *flags]))

    def results(self, outputs: list[str]) -> list[Array]:
        names = [output["name"] for output in self.call("run", "-o", str(self.folder))["outputs"]]
        return [np.load(self.folder / f"output_{names.index(name)}.npy") for name in outputs]

    def ms(self, runs: int, flights: int = 1) -> float:
        figures = self.call("bench", f"--runs={runs}", f"--in-flight={flights}")
        return float(figures["median_ms"] if flights == 1 else 1e3 / figures["runs_per_s"])


def compare(workload: Workload, args: argparse.Namespace, folder: Path) -> list[Outcomes]:
    """The outcomes for latency, and then for throughput."""
    feeds, outputs = fix_shapes(workload, folder / "fixed.onnx")
    models = [workload.model, workload.original] if workload.original else [workload.model]
    expected = in_new_process(plain_results, models, feeds, outputs)
    types = {name: values.dtype.str for name, values in zip(outputs, expected[0], strict=True)}
    command = SennetCommand(args, workload, feeds, folder)
    results = command.results(outputs)
    flights = FLIGHTS_PER_THREAD * args.threads
    runs = flights * max(LEAST_RUNS, round(TURN_MS / flights / command.ms(LEAST_RUNS)))
    trial = Trial(workload.model, folder / "fixed.onnx", feeds, types, args.threads, runs)

    def turn(engine: str, throughput: bool) -> Outcome:
        if engine == SENNET:
            return Outcome({"ms": command.ms(runs, flights if throughput else 1)}, results)
        return in_new_process(peer_turn, engine, trial, throughput)

    groups = []
    for throughput in (False, True) if args.throughput else (False,):
        turns = {engine: partial(turn, engine, throughput) for engine in (*PEERS, SENNET)}
        groups.append(take_turns(workload.name, turns, args.rounds))
        check(workload.name, groups[-1], expected[0], expected[-1])
    return groups


def main() -> None:
    parser = workload_parser(__doc__)
    add_options(parser)
    parser.add_argument("--throughput", action="store_true", help="adds its columns to those of latency")
    args = parser.parse_args()
    confine(args.threads)
    print_machine(args.threads, PEERS)
    board = Scoreboard("Model", ["Latency", "Throughput"] if args.throughput else ["Latency"], list(PEERS))
    for workload in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            board.add(workload.name, compare(workload, args, Path(folder)), "ms")
    board.finish()


if __name__ == "__main__":
    main()
