"""Prints Markdown: a sentence that names the machine, and the lines of a table."""

import math
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import sennet

DISTRIBUTIONS = {
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "genai": "onnxruntime-genai",
    "llama.cpp": "llama-cpp-python",
}


def cpu_name() -> str:
    """A virtual machine's name for its CPU is often vague, so the family and the model follow."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    if "cpu family" not in cpu:
        return platform.machine()
    vnni = "VNNI" if "vnni" in cpu["flags"] else "no VNNI"
    return f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']}, {vnni})"


def print_machine(threads: int, peers: Iterable[str] = ()) -> None:
    with sennet.Runtime(threads=1) as runtime:
        isa = runtime.stats().isa
    versions = ", ".join(f"{DISTRIBUTIONS[peer]} {version(DISTRIBUTIONS[peer])}" for peer in peers)
    beside = f", beside {versions}" if versions else ""
    print(f"{cpu_name()}, {isa}, {threads} thread{'s' * (threads > 1)}{beside}.\n")


def print_row(*cells: str) -> None:
    print("|" + "".join(f" {cell} |" if cell else " |" for cell in cells), flush=True)


def print_head(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def rounded(value: float) -> str:
    """Three significant digits, with no exponent."""
    decimals = 2 - math.floor(math.log10(float(f"{value:.3g}"))) if value > 0 else 0
    return f"{value:.{max(decimals, 0)}f}"
