"""The exported trace is strict JSON that follows Perfetto's rules, whatever the names and the locale."""

import ctypes
import json
import locale
import os
import re
import subprocess
import unittest
from itertools import pairwise, product

from harness import F32, ROOT, Case, graph_model, model


class Trace(Case):
    def events(self):
        text = (self.folder / "t.json").read_bytes().decode("utf-8")
        events = json.loads(text, parse_constant=self.fail)["traceEvents"]
        return {phase: [event for event in events if event["ph"] == phase] for phase in "XsfbeCM"}

    def test_slices_nest_and_arrows_end_inside_them(self):
        digits = ROOT / "tools/digits/digits.onnx"
        self.sennet(
            "bench", digits, "--shape=64x1x8x8", "--runs=8", "--in-flight=4", "--threads=3", "--trace=t.json"
        )
        events = self.events()
        self.assertLessEqual({"op", "pack", "free"}, {event["cat"] for event in events["X"]})
        self.assertEqual({event["name"] for event in events["C"]}, {"live bytes", "ready jobs"})
        self.assertEqual([event["id"] for event in events["b"]], [event["id"] for event in events["e"]])
        spans = {event["tid"]: [] for event in events["M"] if "tid" in event}
        for event in events["X"]:
            spans[event["tid"]].append((round(event["ts"] * 1e3), round((event["ts"] + event["dur"]) * 1e3)))
        for thread in spans.values():
            for first, second in pairwise(sorted(thread, key=lambda span: (span[0], -span[1]))):
                self.assertTrue(second[0] >= first[1] or second[1] <= first[1])
        self.assertGreater(len(events["s"]), 8)
        for start, end in zip(events["s"], events["f"], strict=True):
            self.assertTrue(start["id"] == end["id"] and start["ts"] <= end["ts"] and end["bp"] == "e")
            for point in (start, end):
                self.assertTrue(any(a <= round(point["ts"] * 1e3) <= b for a, b in spans[point["tid"]]))

    def test_the_profile_adds_up_to_the_run_though_jobs_overlap(self):
        branches = {name: (name, "x") for name in ("Exp", "Tanh", "Erf", "Sqrt")}
        self.write("m.onnx", graph_model({"x": (F32, [1 << 17])}, branches))
        for flag, threads in product(("--profile", "--nodes"), (1, 3)):
            table = self.sennet("bench", "m.onnx", "--runs=8", f"--threads={threads}", flag)
            *rows, total = re.findall(r"(?m)^(\S+(?: [a-z)]+)*) +(\d*) +(-?[\d.]+) +(-?[\d.]+)%", table)
            self.assertEqual((rows[-1][0], total[0]), ("(between jobs)", "(the traced run)"))
            self.assertEqual([jobs for name, jobs, _, _ in rows if name.title() in branches], ["1"] * 4)
            for column in (2, 3):  # microseconds and percent, each rounded to a tenth
                figures = [float(row[column]) for row in rows]
                self.assertGreaterEqual(min(figures), 0)
                self.assertAlmostEqual(sum(figures), float(total[column]), delta=0.05 * (len(rows) + 1))

    def test_any_bytes_in_a_name_are_escaped(self):
        self.write("m.onnx", model({"x": (F32, [4])}, "Relu", name=b'a "b" \\ \n \xff \xc3\xa9'))
        self.sennet("bench", "m.onnx", "--runs=1", "--trace=t.json")
        self.assertIn('a "b" \\   ? é', {event["args"]["node"] for event in self.events()["X"]})

    def test_a_decimal_comma_does_not_reach_the_file(self):
        subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", self.folder / "de_DE.UTF-8"], check=True)
        os.environ["LOCPATH"] = str(self.folder)
        locale.setlocale(locale.LC_NUMERIC, "de_DE.UTF-8")
        self.addCleanup(locale.setlocale, locale.LC_NUMERIC, "C")
        self.assertEqual(locale.localeconv()["decimal_point"], ",")

        def call(name, *arguments):
            function = getattr(ctypes.CDLL(os.environ["LIBSENNET"]), name)
            function.restype = ctypes.c_void_p
            return ctypes.c_void_p(function(*arguments))

        runtime = call("sn_runtime_create", None, None)
        call("sn_trace_start", runtime, None, None)
        scope = call("sn_scope_begin", runtime, None)
        call("sn_exp", scope, call("sn_scalar", scope, 1, ctypes.c_double(1)))
        call("sn_fence_release", call("sn_scope_end", scope))
        call("sn_runtime_wait", runtime, ctypes.c_uint64(-1))
        call("sn_trace_save", runtime, bytes(self.folder / "t.json"), None)
        call("sn_runtime_destroy", runtime)
        self.assertIn("exp", {event["name"] for event in self.events()["X"]})


unittest.main()
