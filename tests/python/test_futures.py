"""Futures, from threads and from event loops."""

import asyncio
import concurrent.futures
import gc
import os
import queue
import threading

import numpy as np
import uvloop
from support import GATHER, PAIR, PATIENCE, RELU, Case, X, gate

import sennet


class Blocking(Case):
    def test_an_array_that_changes_after_submit_changes_no_result(self) -> None:
        b = X.copy()
        with gate(self.runtime) as a:
            future = self.runtime.load(PAIR).submit({"a": a, "b": b})
            b[:] = 9
            del b
            self.assertFalse(future.done())
        self.same(future.result()["sum"], 2 * X)
        self.assertIs(future.result(), future.result())

    def test_a_time_out_leaves_the_work_going(self) -> None:
        with gate(self.runtime) as x:
            future = self.relu.submit({"x": x})
            for timeout in 0, -1, 0.01:
                with self.assertRaises(TimeoutError):
                    future.result(timeout)
        self.same(future.result(float("inf"))["y"], np.maximum(X, 0))
        self.assertFalse(future.cancel())
        self.assertEqual(len(set(future.progress())), 1)

    def test_cancellation_follows_the_data(self) -> None:
        with gate(self.runtime) as x:
            first = self.relu.submit({"x": x}, keep=True)
            second = self.relu.submit({"x": first.tensors["y"]})
            other = self.relu.submit({"x": x})
            self.assertTrue(first.cancel() and first.cancelled() and first.done())
        for future in first, second:
            with self.assertRaises(concurrent.futures.CancelledError):
                future.result()
        self.assertIsNone(other.exception())

    def test_urgent_runs_go_first(self) -> None:
        runtime = self.enterContext(sennet.Runtime(1))
        relu = runtime.load(RELU)
        levels = "low", "normal", "high"
        with runtime.trace() as trace:
            with gate(runtime) as x:
                futures = [relu.submit({"x": x}, priority=level, label=level) for level in levels]
            for future in futures:
                future.result(PATIENCE)
        labels = [piece.scope for piece in trace.slices if piece.category == "op" and piece.scope in levels]
        self.assertEqual(list(dict.fromkeys(labels)), ["high", "normal", "low"])

    def test_a_full_queue_refuses_at_once(self) -> None:
        runtime = self.enterContext(sennet.Runtime(1, max_scopes=2))
        relu = runtime.load(RELU)
        with gate(runtime) as x:
            relu.submit({"x": x})
            for run in relu.submit, relu.run:
                with self.assertRaises(sennet.QueueFullError):
                    run({"x": X})
            self.same(relu.run({"x": X}, priority="high")["y"], np.maximum(X, 0))

    def test_a_blocked_run_lets_other_threads_go_on(self) -> None:
        with concurrent.futures.ThreadPoolExecutor(1) as threads:
            with gate(self.runtime) as x:
                blocked = threads.submit(self.relu.run, {"x": x})
                while self.runtime.stats().unfinished_scopes < 2:
                    os.sched_yield()
            self.same(blocked.result(PATIENCE)["y"], np.maximum(X, 0))

    def test_callbacks_share_a_thread_and_survive_each_other(self) -> None:
        seen: queue.Queue[threading.Thread] = queue.Queue()
        with self.assertLogs("sennet"):
            with gate(self.runtime) as x:
                future = self.relu.submit({"x": x})
                future.add_done_callback(lambda _: 1 / 0)
                for _ in range(5):
                    future.add_done_callback(lambda _: seen.put(threading.current_thread()))
            self.assertEqual(len({seen.get(timeout=PATIENCE) for _ in range(5)}), 1)
            self.relu.run({"x": X})


class Asyncio(Case):
    new_loop = staticmethod(asyncio.new_event_loop)

    def complete(self, coroutine):  # type: ignore[no-untyped-def]
        with asyncio.Runner(loop_factory=self.new_loop) as runner:
            return runner.run(asyncio.wait_for(coroutine, PATIENCE))

    def test_many_runs_are_awaited_with_no_thread(self) -> None:
        async def main() -> None:
            threads = len(os.listdir("/proc/self/task"))
            with gate(self.runtime) as a:
                pair = self.runtime.load(PAIR)
                everything = asyncio.gather(*(pair.submit({"a": a, "b": X * n}) for n in range(200)))
                await asyncio.sleep(0)
                self.assertLessEqual(len(os.listdir("/proc/self/task")), threads)
            for n, outputs in enumerate(await everything):
                self.same(outputs["sum"], X * (n + 1))

        self.complete(main())

    def test_cancelling_a_task_cancels_its_run(self) -> None:
        async def main() -> None:
            with gate(self.runtime) as x:
                future = self.relu.submit({"x": x}, keep=True)
                with self.assertRaises(TimeoutError):
                    await asyncio.wait_for(future, 0.01)
            self.assertTrue(future.cancelled())
            with self.assertRaises(sennet.CancelledError):
                await future.tensors["y"]

        self.complete(main())

    def test_cancelling_a_run_cancels_the_task_that_awaits_it(self) -> None:
        async def main() -> None:
            with gate(self.runtime) as x:
                future = self.relu.submit({"x": x})
                task = asyncio.ensure_future(future)
                await asyncio.sleep(0)
                future.cancel()
            await asyncio.wait([task])
            self.assertTrue(task.cancelled())

        self.complete(main())

    def test_wait_takes_futures_and_returns_at_the_first(self) -> None:
        async def main() -> None:
            with gate(self.runtime) as late:
                with gate(self.runtime) as early:
                    first, second = (self.relu.submit({"x": x}) for x in (early, late))
                    waiting = asyncio.create_task(
                        asyncio.wait([first, second], return_when="FIRST_COMPLETED")
                    )
                    await asyncio.sleep(0)
                self.assertEqual(await waiting, ({first}, {second}))
            self.assertEqual(await asyncio.wait([first, second]), ({first, second}, set()))

        self.complete(main())

    def test_callbacks_run_on_the_loop_unless_they_are_removed(self) -> None:
        async def main() -> None:
            removed: list[object] = []
            called = asyncio.get_running_loop().create_future()
            with self.assertLogs("sennet"):
                with gate(self.runtime) as x:
                    future = self.relu.submit({"x": x})
                    future.add_done_callback(removed.append)
                    future.add_done_callback(lambda _: 1 / 0)
                    future.add_done_callback(lambda _: called.set_result(threading.current_thread()))
                    self.assertEqual(future.remove_done_callback(removed.append), 1)
                self.assertIs(await called, threading.current_thread())
                await asyncio.sleep(0)
            self.assertEqual(removed, [])

        self.complete(main())

    def test_a_failure_is_raised_where_it_is_awaited(self) -> None:
        async def main() -> None:
            with gate(self.runtime, X[0]) as x:
                task = asyncio.ensure_future(self.runtime.load(GATHER).submit({"x": x, "i": [7]}))
                await asyncio.sleep(0)
            await task

        with self.assertRaisesRegex(sennet.RangeError, "7"):
            self.complete(main())

    def test_scopes_and_tensors_can_be_awaited(self) -> None:
        async def main() -> None:
            with gate(self.runtime) as x, self.runtime.scope() as scope:
                y = x * 2
            await scope
            self.assertTrue(y.done())
            self.same(await (y + 1), X * 2 + 1)

        self.complete(main())

    def test_a_loop_takes_its_descriptor_with_it(self) -> None:
        async def main() -> None:
            with gate(self.runtime) as x:
                task = asyncio.ensure_future(self.relu.submit({"x": x}))
                await asyncio.sleep(0)
            await task

        def descriptors_after(loops: int) -> int:
            for _ in range(loops):
                self.complete(main())
            gc.collect()
            return len(os.listdir("/proc/self/fd"))

        before = descriptors_after(1)
        # A worker may still be letting go of the last queue.
        self.assertLessEqual(descriptors_after(10), before + 1)


class Uvloop(Asyncio):
    new_loop = staticmethod(uvloop.new_event_loop)
