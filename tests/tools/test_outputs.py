"""What the command prints and writes, and what a failure leaves behind."""

import json
import os
import resource
import socket
import subprocess
import unittest

import numpy as np
from harness import F32, SENNET, Case, graph_model, needs

RUN = ("run", "m.onnx", "-i", "x=1,-2,4")
FULL_DISK = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (130, 130))}


class WithModel(Case):
    def setUp(self):
        super().setUp()
        outputs = {"minus": ("Neg", "x"), "/a,é": ("Abs", "x"), "log": ("Log", "x")}
        self.write("m.onnx", graph_model({"x": (F32, ["n"])}, outputs))


class Outputs(WithModel):
    def test_outputs_are_picked_by_name(self):
        self.assertEqual(self.values("-i", "1,-2", "--select", "/a,é"), {"/a,é": [1, 2]})
        self.assertEqual(
            list(self.values("-i", "1", "--select=log, minus", "--select=log")), ["log", "minus"]
        )
        self.assertIn("minus, /a,é, log", self.sennet(*RUN, "--select", "plus", status=1))
        self.sennet(*RUN, "--select", "/a,é", "-o", "out")
        self.assertEqual(self.files("out"), {"output_1.npy"})
        self.assertNotIn("neg", self.sennet("bench", "m.onnx", "--runs=1", "--select=log", "--profile"))

    @needs("archives")
    def test_an_archive_has_the_outputs_by_name(self):
        self.sennet(*RUN, "-o", "new/out.npz")
        with np.load(self.folder / "new/out.npz") as arrays:
            self.assertEqual(list(arrays), ["minus", "/a,é", "log"])
            np.testing.assert_array_equal(arrays["/a,é"], np.float32([1, 2, 4]), strict=True)
        self.sennet(*RUN, "-o", "folder.npz/")
        self.assertIn("output_0.npy", self.files("folder.npz"))

    def test_json_is_strict_and_loses_no_bit(self):
        text = self.sennet("run", "m.onnx", "-i", "0.1,0,-1", "--json")
        minus, _, log = json.loads(text, parse_constant=self.fail)["outputs"]
        self.assertEqual((minus["dtype"], minus["shape"]), ("f32", [3]))
        np.testing.assert_array_equal(np.float32(minus["values"]), -np.float32([0.1, 0, -1]))
        self.assertEqual(log["values"][1:], ["-Infinity", "NaN"])

    def test_json_has_the_highest_classes(self):
        self.write("labels.txt", b'a\n"b"\nc\n')
        result = json.loads(self.sennet(*RUN, "--json", "--top=2", "--labels=labels.txt", "-o", "out"))
        best = [{"index": 1, "score": 2, "label": '"b"'}, {"index": 0, "score": -1, "label": "a"}]
        self.assertEqual(result["top"], [best])
        self.assertNotIn("values", result["outputs"][0])


class Failures(WithModel):
    def test_a_failed_write_leaves_no_new_file_and_keeps_the_old_one(self):
        for flag, value, name in (
            ("-o", ".", "output_0.npy"),
            ("--trace", "t", "t"),
            ("-o", "o.npz", "o.npz"),
        ):
            self.sennet(*RUN, flag, value, status=1, **FULL_DISK)
            self.assertEqual(self.files(), {"m.onnx"})
            self.write(name, b"old")
            self.sennet(*RUN, flag, value, status=1, **FULL_DISK)
            self.assertEqual(self.files(), {"m.onnx", name})
            self.assertEqual((self.folder / name).read_bytes(), b"old")
            (self.folder / name).unlink()

    def test_a_later_output_that_fails_keeps_the_earlier_files(self):
        self.write("output_0.npy", b"old")
        (self.folder / "output_2.npy").mkdir()
        self.assertIn("cannot write ./output_2.npy", self.sennet(*RUN, "-o", ".", status=1))
        (self.folder / "output_2.npy").rmdir()
        self.assertIn("cannot write no/t", self.sennet(*RUN, "-o", ".", "--trace", "no/t", status=1))
        self.assertEqual(self.files(), {"m.onnx", "output_0.npy"})
        self.assertEqual((self.folder / "output_0.npy").read_bytes(), b"old")

    def test_standard_output_that_takes_nothing_leaves_no_files(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open("/dev/full", "w") as full, open(writer, "w") as broken:
            for how in ({"preexec_fn": lambda: os.close(1)}, {"stdout": full}, {"stdout": broken}):
                self.assertIn("standard output", self.sennet(*RUN, "-o", ".", "--trace=t", status=1, **how))
            for words in (["bench", "m.onnx", "--runs=1", "--trace=t"], ["inspect", "m.onnx"], ["--version"]):
                self.assertIn("standard output", self.sennet(*words, status=1, stdout=full))
        self.assertEqual(self.files(), {"m.onnx"})


class Links(WithModel):
    def test_a_link_is_written_through_and_a_file_keeps_its_mode(self):
        for folder in ("out", "real"):
            (self.folder / folder).mkdir()
        for link, name in (("out/t", "trace"), ("out/output_0.npy", "array")):
            (self.folder / link).symlink_to(f"../real/to-{name}")
            (self.folder / f"real/to-{name}").symlink_to(name)
        trace, array = self.folder / "real/trace", self.folder / "real/array"
        for existed in (False, True):
            self.sennet(*RUN, "-o", "out", "--trace", "out/t")
            self.assertIn("traceEvents", json.loads(trace.read_text()))
            self.assertEqual(np.load(array).tolist(), [-1, 2, -4])
            self.assertEqual(sum(path.is_symlink() for path in self.folder.glob("*/*")), 4)
            for path in (trace, array):
                self.assertEqual(path.stat().st_mode & 0o777 == 0o700, existed)
                path.write_text("old")
                path.chmod(0o700)

    def test_a_loop_of_links_is_refused(self):
        (self.folder / "output_0.npy").symlink_to("output_0.npy")
        for flags in (["-o", "."], ["--trace", "output_0.npy"]):
            self.assertIn("symbolic links", self.sennet(*RUN, *flags, status=1))

    def test_a_trace_can_go_to_standard_output_of_any_kind(self):
        # This is what /dev/stdout is. A fault replaces the test's link, and not the system's.
        (self.folder / "stdout").symlink_to("/proc/self/fd/1")
        words = (*RUN, "--trace", "stdout")
        texts = [self.sennet(*words)]
        self.write("log", b"earlier\n")
        with open(self.folder / "log", "a") as log:
            self.sennet(*words, stdout=log)
        self.assertEqual((self.folder / "log").read_text()[:8], "earlier\n")
        texts.append((self.folder / "log").read_text()[8:])
        ours, theirs = socket.socketpair()
        with (
            ours,
            subprocess.Popen([SENNET, *words], cwd=self.folder, stdout=theirs),
            ours.makefile() as stream,
        ):
            theirs.close()
            texts.append(stream.read())
        for text in texts:
            *printed, trace = text.split("\n", 3)
            self.assertEqual(printed[0], "minus: f32 3 [-1, 2, -4]")
            self.assertIn("traceEvents", json.loads(trace))
        self.assertTrue((self.folder / "stdout").is_symlink())


unittest.main()
