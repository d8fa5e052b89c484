"""Loading, describing and running models."""

import concurrent.futures
import gc
import weakref

import numpy as np
import onnx
from support import CACHE, GATHER, PAIR, RELU, Case, X, gate, proto, serialised

import sennet


class Loading(Case):
    def test_a_path_and_bytes_give_the_same_model(self) -> None:
        path = self.folder / "rélu.onnx"
        path.write_bytes(RELU)
        for source in path, str(path), RELU, bytearray(RELU), memoryview(RELU):
            self.same(self.runtime.load(source).run({"x": X})["y"], np.maximum(X, 0))

    def test_a_model_describes_itself(self) -> None:
        described = proto("g (float[batch, 3] x) => (int64[2] y) { y = Shape(x) }")
        described.producer_name = "a test"
        onnx.helper.set_model_props(described, {"labels": "cat,dog"})
        model = self.runtime.load(described.SerializeToString())
        ports = [(port.name, port.dtype, port.shape) for port in model.inputs + model.outputs]
        self.assertEqual(ports, [("x", np.float32, ("batch", 3)), ("y", np.int64, (2,))])
        self.assertEqual((model.producer, model.opset), ("a test", 17))
        self.assertEqual(model.metadata, {"labels": "cat,dog"})

    def test_what_cannot_be_loaded_says_why(self) -> None:
        strange = serialised("g (float[1] x) => (float[1] y) { y = Strange(x) }")
        with self.assertRaisesRegex(OSError, "absent.onnx"):
            self.runtime.load(self.folder / "absent.onnx")
        for damaged in b"", RELU[:-9]:
            with self.assertRaises(sennet.FormatError):
                self.runtime.load(damaged)
        with self.assertRaisesRegex(sennet.UnsupportedError, "Strange"):
            self.runtime.load(strange)
        with self.assertRaisesRegex(sennet.ArgumentError, "nonsense"):
            self.runtime.load(RELU, skip_passes=["nonsense"])
        self.assertIn("Strange", self.runtime.load(strange, allow_unsupported=True).unsupported[0])

    def test_bad_settings_are_refused(self) -> None:
        for settings in {"threads": -1}, {"memory_limit": -1}, {"gemm": "fast"}, {"spin": -1}:
            with self.subTest(settings), self.assertRaises(sennet.ArgumentError):
                sennet.Runtime(**settings)


class Running(Case):
    def test_any_layout_of_an_array_is_read(self) -> None:
        misaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3)
        repeated = np.broadcast_to(X[0], (4, 3))
        for x in X[::-1], np.asfortranarray(X), X.astype(">f4"), misaligned, repeated, X[:0], X.tolist():
            expected = np.maximum(np.float32(x), 0)
            self.same(self.relu.run({"x": x})["y"], expected)
            self.same(self.relu.submit({"x": x}).result()["y"], expected)

    def test_every_type_goes_in_and_out(self) -> None:
        for dtype in map(np.dtype, "efdbhilqBHILQ?"):
            name = {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
            model = self.runtime.load(serialised(f"g ({name} x) => ({name} y) {{ y = Identity(x) }}"))
            self.same(model.run({"x": dtype.type(1)})["y"], np.ones((), dtype))

    def test_outputs_are_the_callers_own(self) -> None:
        graph = "g (float[n, 3] x) => (float[n, 3] y, float[1] c) {y = Identity(x) c = Constant <value = float[1] {7}> ()}"
        model, x = self.runtime.load(serialised(graph)), X.copy()
        first = model.run({"x": x})
        x[:] = 0
        self.same(first["y"], X)
        first["y"][:] = first["c"][:] = 1
        self.same(x, 0)
        self.same(model.run({"x": x})["c"], [7])

    def test_outputs_can_be_picked(self) -> None:
        outputs = self.runtime.load(PAIR).run({"b": X, "a": 3 * X}, ["gap"])
        self.assertEqual(list(outputs), ["gap"])
        self.same(outputs["gap"], 2 * X)

    def test_bad_calls_name_their_cause(self) -> None:
        cases = [
            ({}, sennet.ArgumentError, '"x" is missing'),
            ({"x": X, "z": X}, sennet.ArgumentError, 'no input "z"'),
            ([X], sennet.ArgumentError, "in a dict"),
            ({"x": np.float64(X)}, sennet.DTypeError, '"x" should be f32 and is f64'),
            ({"x": np.array(["a"])}, sennet.DTypeError, '"x"'),
            ({"x": None}, sennet.DTypeError, '"x"'),
            ({"x": X.T}, sennet.ShapeError, '"x" should be'),
            ({"x": np.zeros([1] * 9, np.float32)}, sennet.LimitError, "9 axes"),
            ({"x": sennet.Runtime(1).tensor(X)}, sennet.ArgumentError, "another runtime"),
        ]
        for inputs, kind, text in cases:
            for run in self.relu.run, lambda inputs: self.relu.submit(inputs).result():
                with self.subTest(text), self.assertRaisesRegex(kind, text):
                    run(inputs)
        for options in {"outputs": ["z"]}, {"outputs": "y"}, {"keep": ["z"]}, {"priority": "top"}:
            with self.subTest(options), self.assertRaises(sennet.ArgumentError):
                self.relu.run({"x": X}, **options)
        gather = self.runtime.load(GATHER)
        with self.assertRaisesRegex(IndexError, "5"):
            gather.run({"x": X[0], "i": [5]})
        with self.assertRaisesRegex(TypeError, "do not fit"):
            gather.run({"x": X[0], "i": [0.5]})

    def test_a_seed_repeats_a_run(self) -> None:
        model = self.runtime.load(
            serialised("g (float[n, 3] x) => (float[n, 3] y) { y = RandomNormalLike(x) }")
        )
        first, again, other = (model.run({"x": X}, seed=seed)["y"] for seed in (1, 1, 2))
        self.same(first, again)
        self.assertFalse(np.array_equal(first, other))

    def test_a_kept_cache_is_fed_back_and_its_past_stays_valid(self) -> None:
        model = self.runtime.load(CACHE)
        steps = np.random.default_rng(0).random((1, 2, 20, 4), np.float32)
        caches = [steps[:, :, :0]]
        for n in range(20):
            caches.append(
                model.run({"past": caches[-1], "new": steps[:, :, n : n + 1]}, keep=True)["present"]
            )
        self.assertIsInstance(caches[-1], sennet.Tensor)
        branch = model.run({"past": caches[-1], "new": steps[:, :, :1]})["present"]
        branch[:] = 0
        for n, cache in enumerate(caches):
            self.same(cache, steps[:, :, :n])

    def test_runs_chain_before_any_has_started(self) -> None:
        pair = self.runtime.load(PAIR)
        with gate(self.runtime) as x:
            first = pair.submit({"a": x, "b": X}, keep=["sum"])
            second = self.relu.submit({"x": first.tensors["sum"]})
            self.assertIsNone(first.tensors["sum"].shape)
        self.same(second.result()["y"], np.maximum(2 * X, 0))
        self.assertIs(first.result()["sum"], first.tensors["sum"])
        self.assertIsInstance(first.result()["gap"], np.ndarray)

    def test_threads_share_a_model(self) -> None:
        with concurrent.futures.ThreadPoolExecutor(4) as threads:
            results = list(threads.map(lambda n: self.relu.run({"x": X * n})["y"], range(300)))
        for n, result in enumerate(results):
            self.same(result, np.maximum(X * n, 0))


class Lifetimes(Case):
    def test_arrays_outlive_their_runtime(self) -> None:
        model = sennet.Runtime(1).load(RELU)
        runtime, y = weakref.ref(model.runtime), model.run({"x": X})["y"]
        del model
        self.assertIsNone(runtime())
        self.same(y, np.maximum(X, 0))

    def test_closing_cancels_work_and_keeps_results(self) -> None:
        finished = self.relu.submit({"x": X})
        self.assertIsNone(finished.exception())
        with gate(self.runtime) as x:
            waiting = self.relu.submit({"x": x})
            self.runtime.close()
        self.assertTrue(waiting.cancelled())
        self.same(finished.result()["y"], np.maximum(X, 0))
        for use in lambda: self.relu.run({"x": X}), lambda: self.runtime.tensor(X), lambda: x + 1:
            with self.assertRaisesRegex(sennet.ArgumentError, "closed"):
                use()

    def test_runs_leave_nothing_behind(self) -> None:
        with sennet.Runtime(1, memory_limit=16 << 20) as runtime:
            relu, x = runtime.load(RELU), np.ones((100_000, 3), np.float32)
            watched = weakref.ref(x)
            gc.disable()
            self.addCleanup(gc.enable)
            for _ in range(50):
                relu.run({"x": x}), relu.submit({"x": x}).result(), (relu({"x": x})["y"] + x).numpy()
            del x
            self.assertIsNone(watched())
            with self.assertRaises(MemoryError):
                relu.run({"x": np.ones((2_000_000, 3), np.float32)})
