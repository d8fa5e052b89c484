"""The predictor and the Serve recipe on a cluster of two nodes. Only `run`, in this folder, may start them."""

import json
import os
import signal
import socket
import sys
import tempfile
import unittest
import urllib.request
from pathlib import Path
from typing import Any

if [name for _, name in socket.if_nameindex()] != ["lo"] or os.environ.get("RAY_USAGE_STATS_ENABLED") != "0":
    sys.exit("Ray is tested only in a network of its own: use tests/python/cluster/run")

import numpy as np
import ray
from ray import serve
from ray.cluster_utils import Cluster
from support import RELU, ROOT, X, serialised

import sennet
import sennet.ray

DIGITS = (ROOT / "tools/digits/digits.onnx").read_bytes()


def setUpModule() -> None:
    os.environ["PYTHONPATH"] += f":{ROOT}/python/recipes"
    sys.path.append(f"{ROOT}/python/recipes")
    node = {
        "num_cpus": 3,
        "resources": {"seat": 1},
        "object_store_memory": 100 << 20,
        "node_ip_address": "127.0.0.1",
    }
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    unittest.addModuleCleanup(cluster.shutdown)
    cluster.add_node(**node)
    ray.init(cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False, logging_level="error")
    unittest.addModuleCleanup(ray.shutdown)
    ray.data.DataContext.get_current().enable_progress_bars = False


class OnRay(unittest.TestCase):
    def test_each_row_comes_out_once_though_an_actor_is_killed(self) -> None:
        model = sennet.Runtime(1).load(DIGITS)
        (source,), (result,) = model.inputs, model.outputs
        images = np.random.default_rng(0).random((800, *source.shape[1:]), np.float32)
        expected = np.concatenate([model.run({source.name: image[None]})[result.name] for image in images])
        death = Path(self.enterContext(tempfile.TemporaryDirectory()), "died")

        class Mortal(sennet.ray.Predictor):
            def __call__(self, batch: Any) -> Any:
                outputs = super().__call__(batch)
                if 400 in batch["row"] and not death.exists():
                    death.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                node, rows = ray.get_runtime_context().get_node_id(), len(batch["row"])
                return {**outputs, "node": [node] * rows, "threads": [self.model.runtime.threads] * rows}

        rows = ray.data.from_items(
            [{"row": n, "image": x} for n, x in enumerate(images)], override_num_blocks=20
        )
        out = rows.map_batches(
            Mortal,
            fn_constructor_args=(DIGITS, {source.name: "image"}),
            fn_constructor_kwargs={"rows_per_run": 1},
            batch_size=40,
            compute=ray.data.ActorPoolStrategy(size=2),
            num_cpus=1,
            resources={"seat": 1},
        ).take_all()
        out.sort(key=lambda row: row["row"])
        self.assertTrue(death.exists())
        self.assertEqual([row["row"] for row in out], list(range(800)))
        np.testing.assert_array_equal([row[result.name] for row in out], expected)
        self.assertEqual({row["threads"] for row in out}, {1})
        self.assertEqual(len({row["node"] for row in out}), 2)

    def test_a_batch_is_cut_and_padded_to_suit_the_model(self) -> None:
        x = np.random.default_rng(0).normal(size=(37, 3)).astype(np.float32)
        fixed = serialised("g (float[8, 3] x) => (float[8, 3] y) { y = Relu(x) }")

        @ray.remote(num_cpus=3)
        def predict(model: bytes) -> Any:
            predictor = sennet.ray.Predictor(model)
            return predictor.model.runtime.threads, predictor({"x": x})["y"]

        for model in RELU, fixed:
            threads, y = ray.get(predict.remote(model))
            self.assertEqual(threads, 3)
            np.testing.assert_array_equal(y, np.maximum(x, 0))
        with self.assertRaisesRegex(sennet.ShapeError, "one row for each"):
            ray.get(predict.remote(serialised("g (float[n, 3] x) => (int64[2] y) { y = Shape(x) }")))

    def test_the_serve_recipe_answers(self) -> None:
        import ray_serve

        self.addCleanup(serve.shutdown)
        serve.start(proxy_location="HeadOnly")
        serve.run(ray_serve.application(RELU))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open("http://127.0.0.1:8000", json.dumps({"x": X.tolist()}).encode()) as reply:
            self.assertEqual(json.load(reply), {"y": np.maximum(X, 0).tolist()})
