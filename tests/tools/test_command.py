import json
import unittest

import numpy as np
from harness import F32, I64, U8, Case, field, graph_model, model, passthrough


class Arrays(Case):
    def run_on(self, data, dtype=F32, status=0):
        self.write("m.onnx", model({"x": (dtype, ["n"] * data.ndim)}))
        np.save(self.folder / "x.npy", data)
        text = self.sennet("run", "m.onnx", "-i", "x.npy", "-o", "out/deep", status=status)
        return text if status else np.load(self.folder / "out/deep/output_0.npy")

    def test_every_form_of_an_array_gives_the_same_values(self):
        x = np.arange(24).reshape(2, 3, 4)
        for form in (x.astype(">f4"), np.asfortranarray(x, ">i2"), x.astype("f2"), x.astype("u8")):
            np.testing.assert_array_equal(self.run_on(form), x.astype("f4"), strict=True)
        for shape in ((), (0, 3)):
            self.assertEqual(self.run_on(np.ones(shape)).shape, shape)

    def test_a_conversion_that_loses_something_is_refused(self):
        for data, dtype, words in (([1.5], I64, "1.5"), ([-1], U8, "-1"), ([0, 1e300], F32, "element 1")):
            self.assertIn(words, self.run_on(np.array(data), dtype, status=1))
        self.assertIn("c16", self.run_on(np.array([1j]), status=1))
        self.assertFalse((self.folder / "out").exists())

    def test_a_wrong_or_missing_name_lists_the_right_ones(self):
        self.write("m.onnx", model({"left": (F32, [1]), "right": (F32, [1])}, "Add"))
        np.save(self.folder / "a=b.npy", np.ones(1))
        self.assertIn("left, right", self.sennet("run", "m.onnx", "-i", "lfet=a=b.npy", status=1))
        self.assertIn('"right"', self.sennet("run", "m.onnx", "-i", "left=a=b.npy", status=1))
        self.assertEqual(
            self.sennet("run", "m.onnx", "-i", "left=a=b.npy", "-i", "right=a=b.npy"), "y: f32 1 [2]\n"
        )

    def test_labels_may_be_saved_in_any_usual_way(self):
        self.write("m.onnx", model({"x": (F32, [1, 3])}))
        np.save(self.folder / "x.npy", np.array([[3, 1, 2]]))
        command = ("run", "m.onnx", "-i", "x.npy", "--top", "2", "--labels", "labels.txt")
        for text in ("é\nb\nc d\n", "\ufeffé\r\nb\r\nc d", "é \rb\rc d\r\r"):
            self.write("labels.txt", text.encode())
            lines = [line.split() for line in self.sennet(*command).splitlines()[-2:]]
            self.assertEqual(lines, [["0", "3", "é"], ["2", "2", "c", "d"]])
        for data, words in (("a\nb\nc".encode("utf-16"), "UTF-16"), (b"a\nb\n", "2 labels")):
            self.write("labels.txt", data)
            self.assertIn(words, self.sennet(*command, status=1))


class ExternalData(Case):
    def test_links_may_lead_only_to_where_the_model_really_is(self):
        place = field(13, field(1, "location") + field(2, "w.bin")) + field(14, 1)
        weights = field(1, 1) + field(2, F32) + field(8, "w") + place
        for folder in ("blobs", "snapshot", "elsewhere"):
            (self.folder / folder).mkdir()
        self.write("blobs/m", model({}, weights=weights, operands=["w"]))
        (self.folder / "snapshot/m.onnx").symlink_to("../blobs/m")
        for folder, status, words in (("blobs", 0, "[42]"), ("elsewhere", 1, "outside")):
            self.write(f"{folder}/w", np.float32(42).tobytes())
            (self.folder / "snapshot/w.bin").unlink(missing_ok=True)
            (self.folder / "snapshot/w.bin").symlink_to(f"../{folder}/w")
            self.assertIn(words, self.sennet("run", "snapshot/m.onnx", status=status))


class NamedSizes(Case):
    def setUp(self):
        super().setUp()
        ports = {
            "ids": ["batch", "length"],
            "mask": ["batch", "past + length"],
            "cache": ["batch", "past", "?"],
        }
        self.write("m.onnx", passthrough({name: (I64, shape) for name, shape in ports.items()}))

    def shapes(self, *flags):
        figures = json.loads(self.sennet("bench", "m.onnx", "--runs=1", "--json", *flags))
        return [port["shape"] for port in figures["inputs"]]

    def test_a_named_size_reaches_every_input(self):
        np.save(self.folder / "ids.npy", np.ones((8, 16), "i8"))
        for flags in (
            ["--shape", "ids=8x16"],
            ["--dim", "batch=8", "--dim=length=16"],
            ["--dim", "batch = 8, length=16"],
            ["-i", "ids=ids.npy"],
        ):
            self.assertEqual(self.shapes(*flags), [[8, 16], [8, 17], [8, 1, 1]])
        self.assertEqual(self.shapes("--dim", "past=0,length=5"), [[1, 5], [1, 5], [1, 0, 1]])
        self.assertEqual(self.shapes("--dim", "past + length=9")[1], [1, 9])

    def test_an_inputs_own_shape_wins(self):
        self.assertEqual(self.shapes("--shape=ids=2x3", "--shape=mask=4x5"), [[2, 3], [4, 5], [2, 1, 1]])

    def test_bench_prints_its_shapes(self):
        self.assertIn("mask: i64 8x2\n", self.sennet("bench", "m.onnx", "--runs=1", "--dim", "batch=8"))

    def test_a_size_that_cannot_apply_is_refused(self):
        for flags, status, words in (
            (["--dim", "bacth=8"], 1, "batch, length, past + length, past\n"),
            (["--dim", "batch=8", "--shape", "ids=2x3"], 1, "batch=2"),
            (["--dim", "batch=8", "-i", "ids=[[1],[2]]"], 1, "batch=2"),
            (["--dim", "batch"], 2, "batch=8"),
            (["--dim", "batch=-1"], 2, "batch=8"),
        ):
            self.assertIn(words, self.sennet("bench", "m.onnx", *flags, status=status))


class Verbs(Case):
    def test_usage_errors_exit_with_2(self):
        for words in ([], ["walk"], ["run"], ["run", "m", "--runs", "1"], ["bench", "m", "--runs", "x"]):
            self.assertIn("--help", self.sennet(*words, status=2))
        self.assertIn("1y3", self.sennet("bench", "m", "--shape", "1y3", status=2))
        for verb in ("run", "bench", "inspect", "check"):
            self.assertIn(f"Usage: sennet {verb}", self.sennet(verb, "--help"))

    def test_a_seed_may_be_0_and_a_count_may_not(self):
        self.write("m.onnx", model({"x": (F32, [4])}, "RandomUniformLike"))
        np.save(self.folder / "x.npy", np.zeros(4, np.float32))
        self.assertEqual(
            self.sennet("run", "m.onnx", "-i", "x.npy", "--seed", "0"),
            self.sennet("run", "m.onnx", "-i", "x.npy"),
        )
        self.assertIn("--runs", self.sennet("bench", "m.onnx", "--runs", "0", status=2))

    def test_bench_takes_a_shape_however_it_is_typed(self):
        self.write("m.onnx", model({"x": (F32, ["n", "c", 4])}, "Relu"))
        for shape in ("2x3x4", "x=2,3,4", "[2, 3, 4]", "2×3×4"):
            self.assertIn(
                "f32[2x3x4]", self.sennet("bench", "m.onnx", "--runs", "3", "--shape", shape, "--nodes")
            )
        figures = json.loads(
            self.sennet("bench", "m.onnx", "--runs", "9", "--in-flight", "4", "--json", "--profile")
        )
        names = "load_ms first_run_ms median_ms p99_ms runs_per_s submit_us peak_rss_mb inputs"
        self.assertEqual(list(figures), names.split())

    def test_inspect_describes_a_model_that_cannot_run(self):
        self.write("m.onnx", model({"x": (F32, ["batch", 4])}, "Frob"))
        text = self.sennet("inspect", "m.onnx")
        for words in ("x: f32 <batch>x4", "1 Frob", "operator Frob"):
            self.assertIn(words, text)

    def test_inspect_gives_metadata_and_whole_names_as_text_and_as_json(self):
        long = "past_sequence_length + sequence_length" * 20
        notes = {"names": 'a "b"\n\té'.encode(), "raw": b"\xff\xed\xa0\x80"}
        ports = {"x": (I64, [long, 4, ""])}
        self.write("m.onnx", graph_model(ports, {"y": ("Frob", "x")}, notes))
        text = self.sennet("inspect", "m.onnx")
        for words in (f"x: i64 <{long}>x4x<?>\n", 'names: a "b"\\n\\x09é\n'):
            self.assertIn(words, text)
        about = json.loads(self.sennet("inspect", "m.onnx", "--json"))
        self.assertEqual(about["inputs"], [{"name": "x", "dtype": "i64", "shape": [long, 4, None]}])
        self.assertEqual(about["outputs"], [{"name": "y", "dtype": None, "shape": None}])
        self.assertEqual(about["metadata"], {"names": 'a "b"\n\té', "raw": "\ufffd" * 4})
        self.assertEqual((about["operators"], about["unsupported"]), ({"Frob": 1}, ["operator Frob"]))

    def test_check_fails_on_a_wrong_value(self):
        (self.folder / "case/test_data_set_0").mkdir(parents=True)
        self.write("case/model.onnx", model({"x": (F32, [])}, "Neg"))
        self.write("case/test_data_set_0/input_0.pb", field(2, F32) + field(9, np.float32(1).tobytes()))
        for value, status in ((1, 1), (-1, 0)):
            self.write(
                "case/test_data_set_0/output_0.pb", field(2, F32) + field(9, np.float32(value).tobytes())
            )
            text = self.sennet("check", ".", status=status)
        self.assertEqual(text, "1 passed, 0 failed\n")


unittest.main()
