"""Writes card_finder.onnx, the detector that find_and_read.c runs. It needs `numpy` and `onnx`.

It finds light square cards on a dark ground. Each square of the image is an anchor, and its score is the
share of its pixels that are lit. Its boxes are corners, in fractions of the image.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

HEIGHT, WIDTH, CARD = 48, 64, 8
ROWS, COLUMNS = HEIGHT - CARD + 1, WIDTH - CARD + 1


def port(name: str, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def main() -> None:
    constants: dict[str, NDArray[np.generic]] = {
        "xs": np.array([[x / WIDTH, 0, (x + CARD) / WIDTH, 0] for x in range(COLUMNS)], np.float32),
        "ys": np.array([[[0, y / HEIGHT, 0, (y + CARD) / HEIGHT]] for y in range(ROWS)], np.float32),
        "box_shape": np.array([1, -1, 4], np.int64),
        "score_shape": np.array([1, 1, -1], np.int64),
    }
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMean", ["image"], ["grey"], axes=[1]),
            helper.make_node("HardSigmoid", ["grey"], ["lit"], alpha=10.0, beta=-2.0),
            helper.make_node("AveragePool", ["lit"], ["shares"], kernel_shape=[CARD, CARD]),
            helper.make_node("Reshape", ["shares", "score_shape"], ["scores"]),
            helper.make_node("Add", ["ys", "xs"], ["anchors"]),
            helper.make_node("Reshape", ["anchors", "box_shape"], ["boxes"]),
        ],
        "card_finder",
        [port("image", 1, 3, HEIGHT, WIDTH)],
        [port("boxes", 1, ROWS * COLUMNS, 4), port("scores", 1, 1, ROWS * COLUMNS)],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("card_finder.onnx"))


if __name__ == "__main__":
    main()
