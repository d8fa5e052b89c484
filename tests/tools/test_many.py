"""`sennet run` on many files."""

import json
import os
import pty
import signal
import subprocess
import unittest

import numpy as np
from harness import F32, SENNET, U8, Case, graph_model, model, needs
from PIL import Image

COUNT = 12
NAMES = [f"{number}.npy" for number in range(COUNT)]


class Many(Case):
    def setUp(self):
        super().setUp()
        self.write("m.onnx", graph_model({"x": (F32, ["n"]), "k": (F32, [])}, {"y": ("Mul", "x", "k")}))
        (self.folder / "in").mkdir()
        for number, name in enumerate(NAMES):
            np.save(self.folder / "in" / name, np.full(1 + number % 3, number))

    def lines(self, *words, status=0):
        text = self.sennet("run", "m.onnx", "-i", "k=2", "--json", *words, status=status, stream="stdout")
        return [json.loads(line) for line in text.splitlines()]

    def test_words_that_name_no_file_say_so(self):
        self.assertIn("no file matches in/*.png", self.sennet("run", "m.onnx", "-i", "x=in/*.png", status=1))
        self.assertIn("nor a list of numbers", self.sennet("run", "m.onnx", "-i", "x=1,2,3o", status=1))
        self.assertIn('"x" is given no value', self.sennet("run", "m.onnx", "-i", "x=", status=1))

    def test_a_folder_that_is_named_like_an_array_gets_a_warning(self):
        text = self.sennet("run", "m.onnx", "-i", "k=2", "-i", "x=3", "-o", "y.npy", stream="stderr")
        self.assertIn("y.npy will be a folder", text)
        self.assertEqual(np.load(self.folder / "y.npy/output_0.npy").tolist(), [6])

    def test_each_file_gets_its_own_result_in_order_however_they_are_named(self):
        paths = [f"in/{name}" for name in NAMES]
        want = [(path, [2 * number] * (1 + number % 3)) for number, path in enumerate(paths)]
        for words in (
            ["in"],
            ["-i", "x=in/", "--in-flight=1", "--threads=1"],
            ["-i", *paths, "--in-flight=100"],
            [f"--input=x={path}" for path in paths],
            ["-i", "x=in/*.npy"],
            ["-i", "x=in/?.npy", "-i", "x=in/1?.npy"],
        ):
            got = [(line["file"], line["outputs"][0]["values"]) for line in self.lines(*words)]
            self.assertEqual(got, want, words)
        self.assertEqual(self.sennet("run", "m.onnx", "-i", "k=2", "in/3.npy"), "in/3.npy\ny: f32 1 [6]\n\n")

    def test_a_bad_file_is_named_and_the_others_are_kept(self):
        self.write("in/2.npy", b"<html>")
        np.save(self.folder / "in/5.npy", np.ones((2, 2)))
        np.save(self.folder / "in/6.npy", [1e300])
        text = self.sennet("run", "m.onnx", "-i", "k=2", "in", "gone/7.npy", "-o", "out", status=1)
        bad = ["in/2.npy", "in/5.npy", "in/6.npy", "gone/7.npy"]
        for line, words in zip(text.splitlines(), [*bad, "4 of 13 files failed"], strict=True):
            self.assertIn(words, line)
        self.assertEqual(
            self.files("out"), {f"{name}.output_0.npy" for name in NAMES if f"in/{name}" not in bad}
        )
        self.assertEqual(np.load(self.folder / "out/7.npy.output_0.npy").tolist(), [14, 14])
        self.assertEqual([line["file"] for line in self.lines("in", status=1) if "error" in line], bad[:3])

    def test_a_folders_other_entries_are_skipped_with_a_note(self):
        for name in ("in/README", "in/._0.npy"):
            self.write(name, b"text")
        (self.folder / "in/sub.npy").mkdir()
        self.assertIn("2 of 14", self.sennet("run", "m.onnx", "-i", "k=2", "in", stream="stderr"))
        self.assertIn("has no", self.sennet("run", "m.onnx", "-i", "k=2", "in/sub.npy", status=1))

    def test_files_of_one_name_keep_their_results_apart_and_inside_the_folder(self):
        (self.folder / "in2").mkdir()
        np.save(self.folder / "in2/1.npy", [50])
        self.lines("in/1.npy", "in/../in2/1.npy", "-o", "out")
        self.assertEqual(self.files("out"), {"in/1.npy.output_0.npy", "in2/1.npy.output_0.npy"})
        self.assertEqual(np.load(self.folder / "out/in2/1.npy.output_0.npy").tolist(), [100])

    def test_only_one_input_of_run_takes_many(self):
        self.assertIn("only one", self.sennet("run", "m.onnx", "-i", "k=in", "in", status=1))
        self.assertIn("only run", self.sennet("bench", "m.onnx", "-i", "x=in", status=1))

    @needs("archives")
    def test_archives_give_each_run_several_inputs_and_take_every_result(self):
        for number in (1, 2):
            np.savez(self.folder / f"{number}.npz", x=[number], k=10 * number)
        self.sennet("run", "m.onnx", "1.npz", "gone.npz", "2.npz", "-o", "out.npz", status=1)
        self.sennet("run", "m.onnx", "gone.npz", "-o", "out.npz", status=1)
        with np.load(self.folder / "out.npz") as arrays:
            self.assertEqual(
                {key: arrays[key].tolist() for key in arrays}, {"1.npz/y": [10], "2.npz/y": [40]}
            )

    @needs("images")
    def test_images_are_decoded_by_jobs(self):
        self.write("m.onnx", model({"x": (U8, [1, 1])}))
        for shade in range(COUNT):
            Image.new("L", (9 + shade, 7), 20 * shade).save(
                self.folder / f"{shade}.{('PNG', 'jpg')[shade % 2]}"
            )
        text = self.sennet("run", "m.onnx", ".", "--json", "--trace", "t.json")
        got = [json.loads(line)["outputs"][0]["values"] for line in text.splitlines()]
        self.assertEqual(got, [[[20 * shade]] for shade in range(COUNT)])
        events = json.loads((self.folder / "t.json").read_text())["traceEvents"]
        self.assertEqual(sum(event["ph"] == "X" and event["name"] == "decode" for event in events), COUNT)

    def test_a_terminal_shows_progress(self):
        ours, theirs = pty.openpty()
        self.sennet("run", "m.onnx", "-i", "k=2", "in", stderr=theirs)
        self.assertIn(b"0 of 12", os.read(ours, 1000))
        os.close(ours)
        os.close(theirs)
        self.assertEqual(self.sennet("run", "m.onnx", "-i", "k=2", "in", stream="stderr"), "")

    @needs("archives")
    def test_a_signal_keeps_the_results_so_far(self):
        # The run cannot get past the pipe before the test closes it.
        os.mkfifo(self.folder / "gate")
        words = [SENNET, "run", "m.onnx", "-i", "k=2", "in", "gate", "in", "-o", "out.npz", "--in-flight=1"]
        with subprocess.Popen(
            words, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as run:
            with open(self.folder / "gate", "wb"):
                run.terminate()
            self.assertIn(b"stopped after", run.stderr.read())
        self.assertEqual(run.returncode, -signal.SIGTERM)
        with np.load(self.folder / "out.npz") as arrays:
            self.assertEqual(arrays["in/9.npy/y"].tolist(), [18])
            self.assertLessEqual(len(arrays), COUNT)
        self.assertFalse(list(self.folder.glob(".*")))


unittest.main()
