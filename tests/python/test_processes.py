"""Signals, exits, forks and pickles."""

import multiprocessing
import os
import pickle

import numpy as np
from support import PATIENCE, RELU, Case, X, gate

import sennet


class Processes(Case):
    def test_ctrl_c_stops_a_run_and_the_runtime_goes_on(self) -> None:
        printed = self.python("""
            import os, signal, threading, numpy as np, sennet
            from support import ENDLESS, RELU, X

            signal.signal(signal.SIGINT, signal.default_int_handler)
            runtime = sennet.Runtime(2)
            model = runtime.load(ENDLESS)

            def interrupt():
                while runtime.stats().unfinished_scopes == 0:
                    os.sched_yield()
                os.kill(os.getpid(), signal.SIGINT)

            threading.Thread(target=interrupt).start()
            try:
                model.run({"x0": np.zeros((4096, 4096), np.float32)})
            except KeyboardInterrupt:
                print(runtime.stats().unfinished_scopes, runtime.load(RELU).run({"x": X})["y"].sum())
        """)
        self.assertEqual(printed, "0 12.0")

    def test_a_process_exits_with_work_in_flight(self) -> None:
        printed = self.python("""
            import threading, numpy as np, sennet
            from support import ENDLESS

            model = sennet.Runtime(2).load(ENDLESS)
            future = model.submit({"x0": model.runtime.wrap(np.zeros((4096, 4096), np.float32))})
            threading.Thread(target=future.exception, daemon=True).start()
            future.add_done_callback(lambda _: None)
            print(future.done())
        """)
        self.assertEqual(printed, "False")

    def test_a_forked_child_runs_the_model_and_leaves_the_rest_alone(self) -> None:
        path = self.folder / "relu.onnx"
        path.write_bytes(RELU)
        models, y = [self.relu, self.runtime.load(path)], self.relu.run({"x": X})["y"]

        def child() -> None:
            for model in models:
                self.same(model.run({"x": X})["y"], y)
                self.same(model.submit({"x": X}).result()["y"], y)
            for use in x.numpy, future.result:
                with self.assertRaisesRegex(sennet.ArgumentError, "forked"):
                    use()
            self.runtime.close()

        with gate(self.runtime) as x:
            future = self.relu.submit({"x": x})
            process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
            process.start()
            process.join(PATIENCE)
        self.assertEqual(process.exitcode, 0)
        self.same(future.result()["y"], y)

    def test_a_pickle_needs_no_file(self) -> None:
        path = self.folder / "relu.onnx"
        path.write_bytes(RELU)
        model = self.runtime.load(path)
        (self.folder / "pickle").write_bytes(pickle.dumps([model, self.relu, self.runtime.tensor(X)]))
        os.remove(path)
        printed = self.python(f"""
            import pickle
            first, second, x = pickle.load(open({str(self.folder / "pickle")!r}, "rb"))
            print(first.runtime is second.runtime, first.runtime.threads, first.run(dict(x=x))["y"].sum())
        """)
        self.assertEqual(printed, "True 2 12.0")
        with self.assertRaisesRegex(sennet.FileError, "changed or gone"):
            pickle.dumps(model)

    def test_a_copy_in_one_process_shares_the_runtime_until_that_closes(self) -> None:
        data = pickle.dumps(self.relu)
        self.assertIs(pickle.loads(data).runtime, self.runtime)
        self.runtime.close()
        self.same(pickle.loads(data).run({"x": X})["y"], np.maximum(X, 0))
