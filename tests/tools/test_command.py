import json
import resource
import unittest

import numpy as np
from harness import F32, I64, U8, Case, field, model
from PIL import Image, ImageOps

RNG = np.random.default_rng(1)
PIXELS = RNG.integers(0, 256, (6, 10, 3), np.uint8)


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

    def test_outputs_and_traces_appear_whole_or_not_at_all(self):
        self.write("m.onnx", model({"x": (F32, ["n"])}, "Relu"))
        np.save(self.folder / "x.npy", np.ones(1000, "f4"))
        for flags in (["-o", "."], ["--trace", "t.json"]):
            full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))}
            self.assertIn(
                "cannot write", self.sennet("run", "m.onnx", "-i", "x.npy", *flags, status=1, **full)
            )
            self.assertEqual({path.name for path in self.folder.iterdir()}, {"m.onnx", "x.npy"})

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


class Images(Case):
    def run_on(self, picture, *flags, shape=("h", "w", 3), dtype=U8, name="x.png", **saving):
        self.write("m.onnx", model({"x": (dtype, shape)}))
        picture.save(self.folder / name, **saving)
        self.sennet("run", "m.onnx", "-i", name, "-o", ".", *flags)
        return np.load(self.folder / "output_0.npy")

    def decoded(self, name):
        with Image.open(self.folder / name) as picture:
            return np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))

    def test_every_kind_of_png_and_jpeg_decodes_as_pillow_does(self):
        kinds = [(mode, "x.png", {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
        kinds += [
            (mode, "x.jpg", {"progressive": twice})
            for mode in ("RGB", "L", "CMYK")
            for twice in (False, True)
        ]
        for mode, name, saving in kinds:
            got = self.run_on(Image.fromarray(PIXELS).convert(mode), name=name, **saving)
            np.testing.assert_allclose(got.astype(int), self.decoded(name), atol=mode == "CMYK", err_msg=mode)
        deep = Image.fromarray(PIXELS[..., 0].astype("u2") * 257)
        np.testing.assert_array_equal(self.run_on(deep, shape=("h", "w")), PIXELS[..., 0])

    def test_exif_turns_an_image_upright(self):
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x0112] = orientation
            for name in ("x.jpg", "x.png"):
                got = self.run_on(Image.fromarray(PIXELS), name=name, exif=exif.tobytes())
                np.testing.assert_array_equal(got, self.decoded(name))

    def test_an_image_is_resized_normalised_and_laid_out(self):
        picture = Image.fromarray(PIXELS)
        flags = ("--mean", "0.1,0.2,0.3", "--std=2", "--bgr")
        got = self.run_on(picture, *flags, shape=("n", 3, 5, 7), dtype=F32)
        want = (np.asarray(picture.resize((7, 5), Image.BILINEAR))[..., ::-1] / 255 - [0.1, 0.2, 0.3]) / 2
        np.testing.assert_allclose(got, want.transpose(2, 0, 1)[None], atol=0.6 / 255)
        grey = self.run_on(picture, shape=(1, "h", "w", 1))
        np.testing.assert_allclose(grey[0, ..., 0].astype(int), np.asarray(picture.convert("L")), atol=1)

    def test_a_cut_off_image_is_refused(self):
        for name in ("x.png", "x.jpg"):
            self.run_on(Image.fromarray(PIXELS), name=name)
            self.write(name, (self.folder / name).read_bytes()[:-30])
            self.assertIn("truncated", self.sennet("run", "m.onnx", "-i", name, status=1))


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
        names = "load_ms first_run_ms median_ms p99_ms runs_per_s submit_us peak_rss_mb"
        self.assertEqual(list(figures), names.split())

    def test_inspect_describes_a_model_that_cannot_run(self):
        self.write("m.onnx", model({"x": (F32, ["batch", 4])}, "Frob"))
        text = self.sennet("inspect", "m.onnx")
        for words in ("x: f32 <batch>x4", "1 Frob", "operator Frob"):
            self.assertIn(words, text)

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
