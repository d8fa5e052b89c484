"""Sets `sennet trace`'s simulated times beside real ones: simulation.py SENNET 'MODEL [FLAG...]'...

The simulation starts from a trace on one thread. Each figure is the best of a few medians.
"""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS, RUNS = 3, 15
TIMED, SIMULATED = ("1", "2"), ("1", "2", "4", "8", "16", "64")


def measure(sennet: str, model: list[str], trace: Path) -> list[float]:
    def lines(*words: str) -> list[str]:
        return subprocess.check_output([sennet, *words, "--json"], text=True).splitlines()

    bench = ["bench", *model, f"--runs={RUNS}"]
    real = [json.loads(lines(*bench, f"--threads={threads}")[0])["median_ms"] for threads in TIMED]
    lines(*bench, "--threads=1", f"--trace={trace}")
    scopes = [json.loads(line)["simulated_ms"] for line in lines("trace", str(trace), f"--last={RUNS}")]
    return real + [statistics.median(scope[threads] for scope in scopes) for threads in SIMULATED]


def main(sennet: str, models: list[str]) -> None:
    titles = ["Model", *(f"Real, {n}" for n in TIMED), *(f"Simulated, {n}" for n in SIMULATED)]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            rounds = [measure(sennet, shlex.split(model), Path(folder, "trace.json")) for _ in range(ROUNDS)]
            print(f"| {model} | {' | '.join(f'{min(column):.3g}' for column in zip(*rounds, strict=True))} |")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
