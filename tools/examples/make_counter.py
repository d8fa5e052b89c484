"""Writes counter.onnx, a tiny decoder for conversations.c. It needs `numpy` and `onnx`.

It has the ports of a language model, with one layer and one head. A token's value is the token itself, and all keys
are equal, so attention gives the mean of the tokens so far. The next token is the one nearest to that mean plus STEP.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TOKENS = 64
STEP = 8.123


def cache(name: str, length: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 1, length, 1])


def main() -> None:
    tokens = np.arange(TOKENS, dtype=np.float32)
    weights = {
        "embedding": tokens.reshape(TOKENS, 1),
        "zero": np.zeros(1, np.float32),
        "heads": np.array([1]),
        "targets": tokens - np.float32(STEP),
    }
    nodes = [
        helper.make_node("Gather", ["embedding", "input_ids"], ["embedded"]),
        helper.make_node("Unsqueeze", ["embedded", "heads"], ["value"]),
        helper.make_node("Mul", ["value", "zero"], ["key"]),
        helper.make_node(
            "Attention",
            ["key", "key", "value", "", "past_key_values.0.key", "past_key_values.0.value"],
            ["attended", "present.0.key", "present.0.value"],
            is_causal=1,
        ),
        helper.make_node("Squeeze", ["attended", "heads"], ["mean"]),
        helper.make_node("Sub", ["mean", "targets"], ["offsets"]),
        helper.make_node("Abs", ["offsets"], ["distances"]),
        helper.make_node("Neg", ["distances"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "counter",
        [
            helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "new"]),
            cache("past_key_values.0.key", "past"),
            cache("past_key_values.0.value", "past"),
        ],
        [
            helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", "new", TOKENS]),
            cache("present.0.key", "total"),
            cache("present.0.value", "total"),
        ],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10)
    onnx.save(model, Path(__file__).with_name("counter.onnx"))


if __name__ == "__main__":
    main()
