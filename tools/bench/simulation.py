"""Sets `sennet trace`'s simulated times beside real ones, in milliseconds by thread count.

The simulation starts from a trace on one thread. Each figure is the best of a few medians. It needs the
`sennet` package.
"""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from report import print_head, print_machine, print_row, rounded
from workload import Workload, workload_parser

ROUNDS, RUNS = 3, 15
TIMED, SIMULATED = (1, 2), (1, 2, 4, 8, 16, 64)


def measure(program: Path, workload: Workload, trace: Path) -> list[float]:
    def call(*words: str) -> list[Any]:
        return [
            json.loads(line) for line in subprocess.check_output([program, *words, "--json"]).splitlines()
        ]

    bench = ["bench", *workload.flags(), f"--runs={RUNS}"]
    real = [call(*bench, f"--threads={threads}")[0]["median_ms"] for threads in TIMED]
    call(*bench, "--threads=1", f"--trace={trace}")
    scopes = [scope["simulated_ms"] for scope in call("trace", str(trace), f"--last={RUNS}")]
    return real + [statistics.median(scope[str(threads)] for scope in scopes) for threads in SIMULATED]


def main() -> None:
    args = workload_parser(__doc__).parse_args()
    print_machine(max(TIMED))
    print_head("Model", *(f"Real, {n}" for n in TIMED), *(f"Simulated, {n}" for n in SIMULATED))
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        for workload in args.workloads:
            rounds = [measure(args.sennet.resolve(), workload, trace) for _ in range(ROUNDS)]
            print_row(workload.name, *(rounded(min(column)) for column in zip(*rounds, strict=True)))


if __name__ == "__main__":
    main()
