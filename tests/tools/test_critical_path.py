"""`sennet trace`, on made-up traces whose answers can be worked out by hand, and on real ones."""

import ctypes
import json
import os
import random
import unittest
from xml.etree import ElementTree

from harness import ROOT, Case, needs

SVG = "{http://www.w3.org/2000/svg}"
WRITE, FOREVER = 2, ctypes.c_uint64(-1)


def job(number: int, begin: float, end: float, thread: int = 1, scope: int = 1, queued: float = 0, **args):
    """One slice. Times are in milliseconds."""
    args |= {"job": number, "scope_id": scope, "queue_wait_us": queued * 1e3}
    times = {"ts": begin * 1e3, "dur": (end - begin) * 1e3}
    return [{"ph": "X", "name": f"j{number}", "cat": "op", "tid": thread, "args": args} | times]


def span(category: str, name: str, number: int, begin: float, end: float, **args):
    common = {"cat": category, "name": name, "id": number}
    return [common | {"ph": "b", "ts": begin * 1e3, "args": args}, common | {"ph": "e", "ts": end * 1e3}]


def scope(number: int, begin: float, end: float, label: str = "frame"):
    return span("scope", label, number, begin, end)


def wait(name: str, number: int, begin: float, end: float, **args):
    return span("wait", name, number, begin, end, job=number, **args)


def call(name: str, *arguments: object) -> ctypes.c_void_p:
    function = getattr(ctypes.CDLL(os.environ["LIBSENNET"]), "sn_" + name)
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


@needs("traces")
class CriticalPath(Case):
    maxDiff = None

    def save(self, *parts, dropped=0):
        events = [{"ph": "M", "name": "thread_name", "tid": k, "args": {"name": f"<{k}&>"}} for k in (1, 2)]
        events += [event for part in parts for event in part]
        trace = {"otherData": {"threads": 2, "dropped_events": dropped}, "traceEvents": events}
        self.write("t.json", json.dumps(trace, indent=1).encode())

    def scopes(self, *flags):
        return [json.loads(line) for line in self.sennet("trace", "t.json", "--json", *flags).splitlines()]

    def check(self, path, **spent):
        """Checks the first scope's path, as each step's name and time, and returns the rest."""
        result = self.scopes("--scope=1")[0]
        self.assertEqual([(step["name"], step["took_ms"]) for step in result["path"]], path)
        self.assertEqual({key: time for key, time in result["spent_ms"].items() if time}, spent)
        return result

    def test_the_path_takes_the_branch_that_ended_last(self):
        self.save(
            scope(1, 0, 12),
            job(1, 1, 3, queued=0.25),
            job(2, 3, 4, after=[1]),
            job(3, 4, 9, thread=2, queued=1, after=[1]),
            job(4, 9, 12, after=[2], reuses=[3]),
        )
        result = self.check([("j1", 2), ("j3", 5), ("j4", 3)], running=10, thread=1.25, submission=0.75)
        self.assertEqual((result["jobs"], result["work_ms"], result["span_ms"]), (4, 11, 10))
        self.assertEqual(result["simulated_ms"], {"1": 11} | dict.fromkeys(["2", "4", "8", "16", "64"], 10))
        text = self.sennet("trace", "t.json")
        for words in ("took 12.000 ms", "1.250 ms  10.4%  waiting for a thread", "1.000      5.000  j3"):
            self.assertIn(words, text)

    def test_a_job_uses_threads_up_to_its_width(self):
        self.save(
            scope(1, 0, 18), job(1, 0, 16, width=16), job(1, 0, 16, thread=2), job(2, 16, 18, after=[1])
        )
        result = self.check([("j1", 16), ("j2", 2)], running=18)
        self.assertEqual(list(result["simulated_ms"].values()), [34, 18, 10, 6, 4, 4])
        self.assertEqual(result["span_ms"], 4)

    def test_independent_jobs_share_the_threads(self):
        self.save(scope(1, 0, 8), *(job(k + 1, k, k + 1, queued=k) for k in range(8)))
        result = self.check([("j8", 1)], running=1, thread=7)
        self.assertEqual(list(result["simulated_ms"].values()), [8, 4, 2, 1, 1, 1])

    def test_a_job_that_gave_way_waited_for_a_thread(self):
        self.save(scope(1, 0, 8), job(1, 0, 2), job(2, 2, 6, scope=2), job(1, 6, 8))
        self.assertEqual(self.check([("j1", 8)], running=4, thread=4)["work_ms"], 4)

    def test_waits_and_other_scopes_count_from_the_scopes_beginning(self):
        self.save(
            scope(1, 2, 12),
            wait("event", 1, 0, 3),
            job(2, 3, 5, scope=2, after=[1]),
            wait("fence", 3, 2, 5.5, after=[2]),
            wait("pin", 4, 5.5, 11, after=[3]),
            job(5, 11, 12, reuses=[4]),
        )
        path = [("event", 1), ("j2", 2), ("fence", 0.5), ("pin", 5.5), ("j5", 1)]
        result = self.check(path, event=1, other_scopes=2, fence=0.5, pin=5.5, running=1)
        self.assertEqual((result["work_ms"], result["simulated_ms"]["1"]), (1, 1))

    def test_the_runtimes_own_job_follows_the_one_that_made_it(self):
        pack = job(2, 4, 5, scope=0, queued=2)
        self.save(scope(1, 0, 6), job(1, 0, 3), pack, job(3, 5, 6, parent=1, after=[2]))
        self.check([("j1", 3), ("j2", 1), ("j3", 1)], running=4, thread=1, other_scopes=1)

    def test_a_loop_runs_its_trips_in_turn_and_is_done_when_its_children_are(self):
        self.save(
            scope(1, 0, 10),
            job(1, 0, 1),
            job(3, 1, 4, parent=1, after=[1]),
            job(1, 4, 5),
            job(4, 5, 6, parent=1),
            job(5, 6, 9, parent=4),
            job(2, 9, 10, after=[1]),
        )
        path = [("j1", 1), ("j3", 3), ("j1", 1), ("j4", 1), ("j5", 3), ("j2", 1)]
        result = self.check(path, running=10)
        self.assertEqual((result["jobs"], result["span_ms"], result["simulated_ms"]["64"]), (5, 10, 10))

    def test_a_child_that_overlaps_its_parent_is_counted_once(self):
        self.save(scope(1, 0, 6), job(1, 0, 4), job(2, 1, 2, parent=1), job(3, 3, 6, thread=2, parent=1))
        self.assertEqual(self.check([("j1", 3), ("j3", 3)], running=6)["work_ms"], 7)

    def test_scopes_are_chosen_by_name_by_order_or_by_time(self):
        times = {1: (0, 3), 2: (3, 9), 3: (9, 11), 4: (11, 12)}
        parts = [scope(k, *at, "ab"[k % 2]) + job(k, *at, scope=k) for k, at in times.items()]
        self.save(*parts)
        for flags, want in (
            ([], [1, 2, 3, 4]),
            (["--scope=a"], [2, 4]),
            (["--last=3", "--slowest=2"], [2, 3]),
        ):
            self.assertEqual([result["scope"] for result in self.scopes(*flags)], want)
        self.assertIn('"c"', self.sennet("trace", "t.json", "--scope=c", status=1))
        self.save(*parts, dropped=5)
        self.assertEqual([result["scope"] for result in self.scopes()], [2, 3, 4])

    def test_the_picture_marks_the_slowest_scopes_path(self):
        slow = scope(1, 0, 10) + job(1, 0, 5) + job(2, 5, 10, thread=2, after=[1])
        self.save(slow, scope(2, 6, 7), job(3, 6, 7, scope=2), span("host", "<draw>", 1, 0, 1))
        self.sennet("trace", "t.json", "--svg", "t.svg")
        picture = ElementTree.parse(self.folder / "t.svg")
        bars = {bar.findtext(SVG + "title"): bar.attrib for bar in picture.iter(SVG + "rect")}
        self.assertIn("<draw>", bars)
        points = [
            tuple(map(float, at.split(","))) for at in picture.find(SVG + "polyline").get("points").split()
        ]
        middles = [
            (float(bars[k]["x"]), int(bars[k]["y"]) + int(bars[k]["height"]) / 2) for k in ("j1", "j2")
        ]
        self.assertEqual(points[::2], middles)
        self.assertTrue(bars["j1"]["fill"] == bars["j2"]["fill"] != bars["j3"]["fill"])

    def test_a_file_that_is_no_trace_is_refused(self):
        self.save(scope(1, 0, 1), job(1, 0, 1))
        whole = (self.folder / "t.json").read_bytes()
        for data, words in (
            *((whole[:end], "truncated") for end in (0, 1, 15, 200, -1)),
            (b'{"traceEvents": []}', "this version"),
            (b'{"traceEvents": [1, {}], "otherData": {"threads": 1}}', "no finished scope"),
        ):
            self.write("t.json", data)
            self.assertIn(words, self.sennet("trace", "t.json", status=1))

    def test_a_graph_that_makes_no_sense_does_not_hang_or_crash(self):
        pick = random.Random(1).randrange
        for _ in range(20):
            slices = [
                job(pick(9), pick(4), pick(5), pick(4), 1 + pick(2), parent=pick(9), after=[pick(9)])
                for _ in range(20)
            ]
            self.save(scope(1, 0, 5), job(9, 0, 1), wait("pin", pick(9), 1, 2, after=[pick(9)]), *slices)
            self.assertEqual(len(self.scopes("--svg=t.svg")), 1)

    def test_a_real_trace_adds_up(self):
        digits = ROOT / "tools/digits/digits.onnx"
        for threads in (1, 3):
            flags = (
                "--shape=64x1x8x8",
                "--runs=4",
                "--in-flight=2",
                f"--threads={threads}",
                "--trace=t.json",
            )
            self.sennet("bench", digits, *flags)
            results = self.scopes("--scope=inference")
            self.assertEqual(len(results), 3 + 4)
            for result in results:
                self.assertAlmostEqual(sum(result["spent_ms"].values()), result["time_ms"], 4)
                self.assertAlmostEqual(result["simulated_ms"]["1"], result["work_ms"], 4)
                self.assertLess(result["span_ms"], result["work_ms"])
                self.assertGreaterEqual(result["simulated_ms"]["64"], result["span_ms"] - 1e-5)
            self.assertIn("conv", " ".join(step["name"] for step in results[-1]["path"]))

    @needs("a plain library")
    def test_a_real_scope_waits_for_an_event_or_a_pin_behind_another_scope(self):
        f32 = 1
        for cause in ("event", "pin"):
            runtime = call("runtime_create", None, None)
            setup = call("scope_begin", runtime, None)
            x = call("exp", setup, call("scalar", setup, f32, ctypes.c_double(1)))
            call("pin_release", call("tensor_pin", x, WRITE, FOREVER, None))  # x is ready after this
            call("trace_start", runtime, None, None)
            first, second = (call("scope_begin", runtime, None) for _ in range(2))
            if cause == "event":
                held = call("event_create", runtime, None, None)
                call("scope_after", first, call("event_fence", held))
            else:
                held = call("tensor_pin", x, WRITE, FOREVER, None)
            call("sqrt", first, x)
            call("scope_after", second, call("scope_end", first))
            call("neg", second, call("scalar", second, f32, ctypes.c_double(1)))
            for ending in (second, setup):
                call("scope_end", ending)
            call("event_complete" if cause == "event" else "pin_release", held)
            self.finish(runtime)
            result = self.scopes("--last=1")[0]
            names = [step["name"] for step in result["path"]]
            self.assertEqual(
                [name for name in names if name in (cause, "sqrt", "neg")], [cause, "sqrt", "neg"]
            )
            self.assertGreater(min(result["spent_ms"][key] for key in (cause, "other_scopes", "running")), 0)

    def traced_scalar(self) -> tuple[ctypes.c_void_p, ctypes.c_void_p]:
        """A runtime that is tracing, and a finished tensor that may be written."""
        runtime = call("runtime_create", None, None)
        setup = call("scope_begin", runtime, None)
        x = call("tensor_retain", call("exp", setup, call("scalar", setup, 1, ctypes.c_double(1))))
        call("scope_end", setup)
        call("runtime_wait", runtime, FOREVER)
        call("trace_start", runtime, None, None)
        return runtime, x

    def finish(self, runtime: ctypes.c_void_p) -> None:
        call("runtime_wait", runtime, FOREVER)
        call("trace_save", runtime, bytes(self.folder / "t.json"), None)
        call("runtime_destroy", runtime)

    @needs("a plain library")
    def test_a_scope_that_a_pin_fails_is_marked_and_has_waited_for_that_pin(self):
        runtime, x = self.traced_scalar()
        pin = call("tensor_pin", x, WRITE, FOREVER, None)
        call("pin_set_label", pin, b"camera")
        frame = call("scope_begin", runtime, None)
        call("neg", frame, call("sqrt", frame, x))
        call("scope_end", frame)
        call("pin_fail", pin, b"short read")
        self.finish(runtime)
        (result,) = self.scopes()
        self.assertEqual((result["status"], result["failure"]), ("job failed", "short read"))
        steps = [(step["name"], step["node"], step["skipped"]) for step in result["path"]]
        self.assertEqual(steps, [("pin", "write camera", False), ("sqrt", "", True), ("neg", "", True)])
        self.assertEqual(result["path"][0]["at_ms"], 0)
        self.assertEqual(result["spent_ms"]["pin"], result["path"][0]["took_ms"])
        self.assertEqual((result["jobs"], result["work_ms"]), (0, 0))
        text = self.sennet("trace", "t.json", "--svg=t.svg")
        for words in ("FAILED (job failed): short read", "pin  write camera  (failed)", "neg  (skipped)"):
            self.assertIn(words, text)
        self.assertIn("failed: short read", (self.folder / "t.svg").read_text())

    @needs("a plain library")
    def test_a_bad_call_marks_its_scope_and_no_other(self):
        runtime, x = self.traced_scalar()
        for operand in (None, x):
            frame = call("scope_begin", runtime, None)
            call("neg", frame, operand)
            call("scope_end", frame)
        self.finish(runtime)
        self.assertEqual(sorted(result["status"] for result in self.scopes()), ["bad argument", "ok"])


unittest.main()
