"""Runs the conversations example on counter.onnx, and compares its tokens with that model's rule."""

import subprocess
import sys

PROMPTS = [[0], [5, 1, 30], [20, 20], [3, 9, 27, 2]]
COUNT = 40


def continued(prompt):
    tokens = list(prompt)
    for _ in range(COUNT):
        target = sum(tokens) / len(tokens) + 8.123
        tokens.append(min(round(target), 63))
    return tokens


def line(tokens):
    return ",".join(map(str, tokens))


printed = subprocess.check_output([*sys.argv[1:], str(COUNT), *map(line, PROMPTS)], text=True)
assert printed.split() == [line(continued(prompt)) for prompt in PROMPTS], printed
