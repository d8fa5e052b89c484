"""The method of every comparison: engines take turns, their results are checked, and a table scores them.

Each turn has a new process, since an idle engine's threads spin, and since that gives each its own peak of
memory. Each figure is the best of an engine's turns.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from report import print_head, print_row, rounded

SENNET, REFERENCE = "Sennet", "ONNX Runtime"

# How far a result may be from the exact one, as a share of its norm.
TOLERANCE, F16_TOLERANCE = 1e-3, 2**-6
# One rounding that goes the other way spreads through a quantised model, so two right results differ. Each
# is therefore held against the float model's, and may lose this many times what the reference loses.
QUANTISED_SLACK = 1.3

Array = NDArray[Any]
T = TypeVar("T")


@dataclass
class Outcome:
    figures: dict[str, float]  # less is better
    results: list[Array]
    differs: bool = False


Outcomes = dict[str, Outcome]  # by engine


def positive(word: str) -> int:
    if int(word) < 1:
        raise ValueError(word)
    return int(word)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=3, help="how many turns each engine has")


def confine(threads: int) -> None:
    """Keeps this process, and those that it starts, on the same few CPUs."""
    cpus = sorted(os.sched_getaffinity(0))
    if threads > len(cpus):
        sys.exit(f"{threads} threads need as many CPUs, and there are {len(cpus)}")
    os.sched_setaffinity(0, cpus[:threads])


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def megabytes(field: str) -> float:
    """This process's resident memory: "VmRSS" now, or "VmHWM" at its peak."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def take_turns(title: str, turns: Mapping[str, Callable[[], Outcome]], rounds: int) -> Outcomes:
    """A peer that fails drops out. Sennet and the reference have to run."""
    playing = dict(turns)
    outcomes: Outcomes = {}
    for _ in range(rounds):
        for engine, turn in list(playing.items()):
            try:
                outcome = turn()
            except Exception as error:
                if engine in (SENNET, REFERENCE):
                    raise
                print(f"{engine} cannot run {title}: {' '.join(str(error).split())[-200:]}", file=sys.stderr)
                del playing[engine]
                continue
            best = outcomes.setdefault(engine, outcome).figures
            for name, figure in outcome.figures.items():
                best[name] = min(best[name], figure)
    return outcomes


def norm(values: Array) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).sum()))


def fault(result: Array, reference: Array, exact: Array) -> str | None:
    if result.size != exact.size:
        return f"a result has {result.size} elements, and not {exact.size}"
    tolerance = F16_TOLERANCE if exact.dtype == np.float16 else TOLERANCE
    exact = exact.astype(np.float64).ravel()
    allowed = tolerance * norm(exact) + QUANTISED_SLACK * norm(reference.ravel() - exact)
    error = norm(result.ravel() - exact)
    if error <= allowed:
        return None
    return f"a result of norm {norm(exact):.3g} is off by {error:.3g}, where {allowed:.3g} is allowed"


def check(title: str, outcomes: Outcomes, reference: Sequence[Array], exact: Sequence[Array]) -> None:
    """`exact` is the float model's results, and `reference` the same unless the model is quantised."""
    for engine, outcome in outcomes.items():
        if faults := list(filter(None, map(fault, outcome.results, reference, exact))):
            print(f"{engine} on {title}: {faults[0]}", file=sys.stderr)
            outcome.differs = True


class Scoreboard:
    """A table with a group of columns for each measure: the peers, Sennet, and the best peer over Sennet."""

    def __init__(self, subject: str, measures: Sequence[str], peers: Sequence[str]) -> None:
        self.peers = peers
        self.ratios: list[list[float]] = [[] for _ in measures]
        self.differing: set[str] = set()
        titles = [subject]
        for measure in measures:
            titles += [f"{measure}: {peers[0]}", *peers[1:], SENNET, "Ratio"]
        print_head(*titles)

    def cell(self, engine: str, outcomes: Outcomes, figure: str) -> str:
        if engine not in outcomes:
            return "–"
        text = rounded(outcomes[engine].figures[figure])
        if outcomes[engine].differs:
            self.differing.add(engine)
            text += "†"
        return text

    def add(self, name: str, groups: Sequence[Outcomes], figure: str) -> None:
        cells = [name]
        for outcomes, ratios in zip(groups, self.ratios, strict=True):
            best = min(outcomes[peer].figures[figure] for peer in self.peers if peer in outcomes)
            ratios.append(best / outcomes[SENNET].figures[figure])
            cells += [self.cell(engine, outcomes, figure) for engine in (*self.peers, SENNET)]
            cells.append(f"**{ratios[-1]:.2f}**")
        print_row(*cells)

    def finish(self) -> None:
        cells = ["Geometric mean"]
        for ratios in self.ratios:
            cells += [""] * (len(self.peers) + 1) + [f"**{statistics.geometric_mean(ratios):.2f}**"]
        print_row(*cells)
        if self.differing:
            print("\n† Its results are less accurate than the check allows. It counts all the same.")
        if SENNET in self.differing:
            sys.exit("Sennet's results fail the check")
