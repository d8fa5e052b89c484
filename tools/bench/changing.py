"""What changing shapes and loops cost: changing.py ENCODER DECODER HEAD_SIZE LOOP

ENCODER and DECODER are language models with Hugging Face's port names, and LOOP is from make_models.py. It needs the
`sennet` package and `onnxruntime`. Each time is a median, on 2 threads.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

import sennet

Feeds = dict[str, Any]
TRIPS = 100_000


def ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def report(what: str, new: list[float], seen: list[float]) -> None:
    ratio = statistics.median(a / b for a, b in zip(new, seen, strict=True))
    print(
        f"{what}: {statistics.median(seen):.2f} ms at a shape that was seen, and {ratio:.3f} times that if not"
    )


def sentences(model: sennet.Model) -> None:
    new, seen = [], []
    for length in np.random.default_rng(0).permutation(range(8, 128)):
        run = partial(model.run, {port.name: np.ones((1, length), np.int64) for port in model.inputs})
        new.append(ms(run))
        seen.append(ms(run))
    report("a sentence", new[1:], seen[1:])


class Conversation:
    def __init__(self, model: sennet.Model, head_size: int, prompt: int) -> None:
        self.model, self.length = model, 0
        self.past: Feeds = {
            port.name: np.zeros((1, int(port.shape[1] or 1), 0, head_size), np.float32)
            for port in model.inputs
            if port.name.startswith("past_key_values") and port.shape
        }
        for start in range(0, prompt, 250):
            self.step(min(250, prompt - start))

    def step(self, count: int = 1) -> None:
        self.length += count
        tokens = {
            "input_ids": np.ones((1, count), np.int64),
            "attention_mask": np.ones((1, self.length), np.int64),
        }
        outputs = self.model.run(tokens | self.past, keep=True)
        self.past = {name: outputs[name.replace("past_key_values", "present")] for name in self.past}


def tokens(model: sennet.Model, head_size: int) -> None:
    ahead, behind = (Conversation(model, head_size, 32) for _ in range(2))
    new, seen = zip(*((ms(ahead.step), ms(behind.step)) for _ in range(100)), strict=True)
    report("a token", list(new), list(seen))
    long = Conversation(model, head_size, 2000)
    megabytes = sum(np.prod(cache.shape) for cache in long.past.values()) * 4 / 1e6
    print(
        f"a token after 2,000: {statistics.median(ms(long.step) for _ in range(50)):.2f} ms, with {megabytes:.0f} MB cached"
    )


def trips(model: sennet.Model, path: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    peer, feeds = onnxruntime.InferenceSession(path, options), {"x": np.ones(64, np.float32)}
    rounds = [(ms(partial(model.run, feeds)), ms(partial(peer.run, None, feeds))) for _ in range(7)]
    own, other = (statistics.median(times) * 1e3 / TRIPS for times in zip(*rounds, strict=True))
    print(f"a loop's trip: {own:.2f} us, and {other:.2f} us in ONNX Runtime")


def main() -> None:
    encoder, decoder, head_size, loop = sys.argv[1:]
    runtime = sennet.Runtime(threads=2)
    sentences(runtime.load(encoder))
    tokens(runtime.load(decoder), int(head_size))
    trips(runtime.load(loop), loop)


if __name__ == "__main__":
    main()
