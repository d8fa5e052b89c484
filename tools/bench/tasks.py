"""Times whole tasks on published models, whose shapes keep changing, and measures their memory.

Times are in milliseconds. Memory is how far the process grows at its peak, once the engine is imported.
Results are checked against ONNX Runtime's. drivers.py has the tasks, and published.py their files.

It needs the `sennet` package and `pip install onnxruntime`. The other peers take part if they are installed:
openvino, and for SmolLM2 onnxruntime-genai and llama-cpp-python. The last reads a model.gguf, in F32 or in
Q4_0, that you put beside each export.
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from contest import (
    REFERENCE,
    SENNET,
    Outcome,
    Outcomes,
    Scoreboard,
    add_options,
    check,
    confine,
    in_new_process,
    megabytes,
    take_turns,
)
from drivers import converse, embed, generate, speak, transcribe
from engines import LANGUAGE_ENGINES, ONNX_ENGINES
from published import minilm, piper, smollm, whisper
from report import DISTRIBUTIONS, print_machine

MEMORY = "peak MB"


class Task(NamedTuple):
    title: str
    driver: Callable[..., Outcome]
    files: Callable[[Path], list[Path]]
    original: str | None = None  # the task that this is a quantised form of


TASKS = {
    "minilm": Task("MiniLM", embed, minilm),
    "whisper": Task("Whisper tiny", transcribe, whisper),
    "smollm": Task("SmolLM2-135M", generate, smollm),
    "piper": Task("Piper", speak, piper),
    "minilm-int8": Task("MiniLM in int8", embed, partial(minilm, suffix="_quantized"), "minilm"),
    "whisper-int8": Task("Whisper in int8", transcribe, partial(whisper, suffix="_quantized"), "whisper"),
    "smollm-int4": Task("SmolLM2 in int4", generate, partial(smollm, precision="int4"), "smollm"),
}


def turn(engine: str, task: Task, files: list[Path], threads: int) -> Outcome:
    if engine in LANGUAGE_ENGINES:
        load_model = LANGUAGE_ENGINES[engine](threads)
        before = megabytes("VmRSS")
        outcome = converse(load_model(*files))
    else:
        load = ONNX_ENGINES[engine](threads)
        before = megabytes("VmRSS")
        outcome = task.driver(load, *files)
    outcome.figures[MEMORY] = megabytes("VmHWM") - before
    return outcome


def compare(task: Task, peers: list[str], done: dict[str, Outcomes], args: argparse.Namespace) -> Outcomes:
    def turn_at(task: Task, engine: str) -> Callable[[], Outcome]:
        return partial(in_new_process, turn, engine, task, task.files(args.models), args.threads)

    engines = [peer for peer in peers if peer in ONNX_ENGINES or task.driver is generate]
    turns = {engine: turn_at(task, engine) for engine in (*engines, SENNET)}
    outcomes = take_turns(task.title, turns, args.rounds)
    if task.original is None:
        exact = outcomes[REFERENCE]
    elif task.original in done:
        exact = done[task.original][REFERENCE]
    else:
        exact = turn_at(TASKS[task.original], REFERENCE)()
    check(task.title, outcomes, outcomes[REFERENCE].results, exact.results)
    return outcomes


def installed_peers() -> list[str]:
    installed = {package.name.replace("_", "-") for package in distributions()}
    return [peer for peer, package in DISTRIBUTIONS.items() if package in installed]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path, metavar="FOLDER", help="where the models are, or are to be put")
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS), help="the tasks to time")
    add_options(parser)
    args = parser.parse_args()
    peers = installed_peers()
    if REFERENCE not in peers:
        parser.error("onnxruntime is not installed")
    confine(args.threads)
    print_machine(args.threads, peers)

    done: dict[str, Outcomes] = {}
    times = Scoreboard("Task", ["Time"], peers)
    for name in args.only:
        done[name] = compare(TASKS[name], peers, done, args)
        for figure in done[name][REFERENCE].figures:
            if figure != MEMORY:
                times.add(f"{TASKS[name].title}, {figure}", [done[name]], figure)
    times.finish()

    print()
    memory = Scoreboard("Task", ["Peak MB"], peers)
    for name, outcomes in done.items():
        memory.add(TASKS[name].title, [outcomes], MEMORY)
    memory.finish()


if __name__ == "__main__":
    main()
