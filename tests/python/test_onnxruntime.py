"""The stand-in for ONNX Runtime. tests/python/packaged runs real libraries on it."""

import json
import pickle
import queue

import numpy as np
from support import CACHE, PAIR, PATIENCE, RELU, Case, X, gate

import sennet
import sennet.onnxruntime as ort


class Sessions(Case):
    def test_a_session_describes_and_runs(self) -> None:
        session = ort.InferenceSession(PAIR, providers=[("CPUExecutionProvider", {})])
        first = session.get_inputs()[0]
        self.assertEqual((first.name, first.type, first.shape), ("a", "tensor(float)", ["n", 3]))
        feed = {"a": 3 * X, "b": X}
        for copy in session, pickle.loads(pickle.dumps(session)):
            self.same(copy.run(None, feed), [4 * X, 2 * X])
            self.same(copy.run(["gap", "sum", "gap"], feed, ort.RunOptions()), [2 * X, 4 * X, 2 * X])
        for bad in {"a": X}, {"a": X, "b": X.T}, {"a": X, "b": np.float64(X)}:
            with self.assertRaises(ort.InvalidArgument):
                session.run(None, bad)

    def test_sessions_share_a_pool_of_the_threads_that_they_ask_for(self) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 3
        first, second = (ort.InferenceSession(RELU, options)._model.runtime for _ in range(2))
        self.assertIs(first, second)
        self.assertEqual(first.threads, 3)

    def test_what_would_change_results_is_refused(self) -> None:
        options = ort.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with self.assertRaisesRegex(sennet.UnsupportedError, "gelu"):
            options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
        with self.assertRaises(sennet.UnsupportedError):
            options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(X))
        with self.assertRaisesRegex(AttributeError, "unheard_of"):
            options.unheard_of = True
        options.optimized_model_filepath = "out.onnx"
        with self.assertRaises(sennet.UnsupportedError):
            ort.InferenceSession(RELU, options)
        with self.assertWarnsRegex(UserWarning, "CUDA"):
            ort.InferenceSession(RELU, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])

    def test_bound_outputs_stay_in_the_runtime(self) -> None:
        session, new = ort.InferenceSession(CACHE), np.ones((1, 2, 1, 4), np.float32)
        binding = session.io_binding()
        binding.bind_cpu_input("past", new[:, :, :0])
        binding.bind_output("present")
        for step in range(3):
            binding.bind_cpu_input("new", new * step)
            session.run_with_iobinding(binding)
            binding.bind_ortvalue_input("past", binding.get_outputs()[0])
        self.same(binding.copy_outputs_to_cpu()[0][0, 1, :, 0], [0, 1, 2])

    def test_terminate_cancels_an_asynchronous_run(self) -> None:
        session, options = ort.InferenceSession(RELU), ort.RunOptions()
        reports: queue.Queue[tuple[object, ...]] = queue.Queue()
        session.run_async(None, {"x": X}, lambda *report: reports.put(report), "mine")
        outputs, *rest = reports.get(timeout=PATIENCE)
        self.same(outputs, [np.maximum(X, 0)])
        self.assertEqual(rest, ["mine", ""])
        with gate(session._model.runtime) as x:
            session.run_async(None, {"x": x}, lambda *report: reports.put(report), None, options)
            options.terminate = True
        self.assertIn("cancelled", reports.get(timeout=PATIENCE)[2])
        with self.assertRaises(ort.Fail):
            session.run(None, {"x": X}, options)

    def test_profiling_writes_a_trace(self) -> None:
        options = ort.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(self.folder / "profile")
        session = ort.InferenceSession(RELU, options)
        session.run(None, {"x": X})
        with open(session.end_profiling()) as file:
            self.assertIn("X", [event["ph"] for event in json.load(file)["traceEvents"]])

    def test_install_takes_the_name(self) -> None:
        printed = self.python("""
            import sennet.onnxruntime
            sennet.onnxruntime.install()
            import onnxruntime.capi.onnxruntime_pybind11_state as state
            from onnxruntime import InferenceSession
            print(InferenceSession.__module__, state.InvalidArgument.__name__)
        """)
        self.assertEqual(printed, "sennet.onnxruntime InvalidArgument")
