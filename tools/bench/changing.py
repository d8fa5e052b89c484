"""What new shapes, long caches and loops cost, and how much memory weights take. Each time is a median.

It needs the `sennet` package and `pip install onnx onnxruntime`, and MiniLM and SmolLM2 from published.py.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import make_models
import numpy as np
from contest import REFERENCE, SENNET, confine, in_new_process, megabytes
from drivers import embed_sentence, load_language_model, one_by_one, tokens
from engines import ONNX_ENGINES, Begin, Session, start_sennet
from published import minilm, smollm
from report import print_head, print_machine, print_row, rounded

THREADS = 2


def ms(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return (time.perf_counter() - start) * 1e3


def slowdown(pairs: list[tuple[float, float]]) -> str:
    return f"{statistics.median(new / seen for new, seen in pairs) - 1:.1%}"


def new_shapes(encoder: Session, begin: Begin) -> str:
    """Each sentence is run twice. One conversation meets each length, and another follows it."""
    embed = partial(embed_sentence, encoder)
    embed(tokens(130))
    lengths = np.random.default_rng(0).permutation(range(8, 128))
    sentences = [(ms(embed, ids), ms(embed, ids)) for ids in map(tokens, lengths)]
    ahead, behind = begin(), begin()
    for step in ahead, behind:
        step(tokens(32))
    steps = [(ms(ahead, ids), ms(behind, ids)) for ids in one_by_one(100)]
    return (
        f"{slowdown(sentences)} slower for a sentence of MiniLM, and {slowdown(steps)} for a token of SmolLM2"
    )


def token_ms(begin: Begin, after: int) -> str:
    piece = 100  # a prompt in one piece would need the logits of every token at once
    step = begin()
    for _ in range(after // piece):
        step(tokens(piece))
    return rounded(statistics.median(ms(step, ids) for ids in one_by_one(50)))


def trip_us(engine: str, model: Path) -> str:
    session, feeds = ONNX_ENGINES[engine](THREADS)(model), {"x": np.ones(make_models.WIDTH, np.float32)}
    return rounded(
        statistics.median(ms(session.run, ["y"], feeds) for _ in range(7)) * 1e3 / make_models.TRIPS
    )


def peak_over_file(model: Path, dtype: str) -> str:
    load = start_sennet(THREADS)
    before = megabytes("VmRSS")
    load(model).run(["y"], {"x": np.ones(make_models.MATMUL_SHAPE, dtype)})
    return f"{(megabytes('VmHWM') - before) * 2**20 / model.stat().st_size:.2f}"


def print_published(folder: Path) -> None:
    load = start_sennet(THREADS)
    encoder, begin = load(*minilm(folder)), load_language_model(load, *smollm(folder))
    print_row("A shape that was never seen, against one that was", new_shapes(encoder, begin))
    late, early = token_ms(begin, after=2000), token_ms(begin, after=100)
    print_row("A token of SmolLM2 after 2,000", f"{late} ms, against {early} ms after 100")


def print_small(folder: Path) -> None:
    make_models.write(folder, "loop", "matmuls_f32", "matmuls_f16")
    own, other = (in_new_process(trip_us, engine, folder / "loop.onnx") for engine in (SENNET, REFERENCE))
    print_row("A small trip of a `Loop`", f"{own} µs, and {other} µs in {REFERENCE}")
    f32 = in_new_process(peak_over_file, folder / "matmuls_f32.onnx", "float32")
    f16 = in_new_process(peak_over_file, folder / "matmuls_f16.onnx", "float16")
    print_row("Peak memory of a model of matmuls", f"{f32} times its file in f32, and {f16} times in f16")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, metavar="FOLDER", help="where the models are, or are to be put")
    args = parser.parse_args()
    confine(THREADS)
    print_machine(THREADS, [REFERENCE])
    print_head("Measure", "Figure")
    print_published(args.models)
    with tempfile.TemporaryDirectory() as folder:
        print_small(Path(folder))


if __name__ == "__main__":
    main()
