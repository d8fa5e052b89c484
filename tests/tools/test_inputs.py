"""The command's literals, archives and sounds."""

import ctypes
import io
import struct
import unittest
import wave
import zipfile

import numpy as np
from harness import BOOL, F32, F64, I16, I64, U8, U64, Case, needs, passthrough


class Literals(Case):
    def read(self, literal, dtype=F32, shape=("n",)):
        self.write("m.onnx", passthrough({"x": (dtype, shape)}))
        return self.values("-i", f"x={literal}")["X"]

    def test_numbers_take_the_inputs_type_exactly(self):
        for literal, dtype, value in (
            ("16000", I64, 16000),
            ("16e3", I64, 16000),
            ("010", U8, 10),
            (1 - 2**63, I64, 1 - 2**63),
            (2**64 - 1, U64, 2**64 - 1),
            ("-.1", F64, -0.1),
            ("-inf", F32, "-Infinity"),
            ("True", BOOL, True),
            ("0", BOOL, False),
        ):
            self.assertEqual(repr(self.read(literal, dtype, ())), repr(value))

    def test_a_list_may_be_typed_in_any_usual_way(self):
        for literal in ("1,2,3", "1, 2, 3", "[1, 2, 3]", "(1,2,3,)", "[1. 2. 3.]", " 1 2 3 ", "[[1,2,3]]"):
            self.assertEqual(self.read(literal, shape=("batch", "n")), [[1, 2, 3]], literal)
        for literal in ("[[1, 2], [3, 4]]", "[[1 2]\n [3 4]]", "1,2,3,4"):
            for shape in ((2, 2), ("n", 2)):
                self.assertEqual(self.read(literal, shape=shape), [[1, 2], [3, 4]], literal)
        self.assertEqual(self.read("[]"), [])

    def test_a_lone_number_fills_the_shape_that_the_others_imply(self):
        self.write(
            "m.onnx", passthrough({"mask": (I64, ["b", "n"]), "ids": (I64, ["b", "n"]), "h": (F32, [2, "b"])})
        )
        got = self.values("-i", "mask=1", "-i", "ids=7,8,9", "-i", "0")
        self.assertEqual(got, {"MASK": [[1, 1, 1]], "IDS": [[7, 8, 9]], "H": [[0], [0]]})

    def test_a_file_of_that_name_comes_first(self):
        with open(self.folder / "5", "wb") as file:
            np.save(file, [6])
        self.assertEqual(self.read("5"), [6])

    def test_what_does_not_fit_is_refused(self):
        for literal, dtype, words in (
            ("1.5", I64, "1.5"),
            (2**63, I64, "cannot hold"),
            ("nan", I64, "cannot hold"),
            ("256", U8, "256"),
            ("2", BOOL, "cannot hold"),
            ("1e39", F32, "cannot hold"),
            ("1e999", F64, "cannot hold"),
            ("16,000", I64, "2 numbers"),
            ("16k", I64, "cannot read 16k"),
            *((uneven, F32, "uneven") for uneven in ("[[1],[2,3]]", "[1,[2]]", "[1", "1]", "1,,2", "[" * 99)),
        ):
            self.write("m.onnx", passthrough({"x": (dtype, [])}))
            self.assertIn(words, self.sennet("run", "m.onnx", "-i", f"x={literal}", status=1))
        self.assertIn("twice", self.sennet("run", "m.onnx", "-i", "x=1", "-i", "x=2", status=1))


@needs("archives")
class Archives(Case):
    def setUp(self):
        super().setUp()
        self.write("m.onnx", passthrough({"a": (F32, ["n"]), "b/é": (I64, ["m"])}))

    def test_arrays_go_to_the_inputs_of_their_names(self):
        for save in (np.savez, np.savez_compressed):
            save(self.folder / "x.npz", **{"b/é": [3], "label": ["cat"], "a": [1.0, 2.0]})
            self.assertEqual(self.values("-i", "x.npz"), {"A": [1, 2], "B/É": [3]})
        self.assertEqual(self.values("-i", "x.npz", "-i", "a=9"), {"A": [9], "B/É": [3]})
        self.assertEqual(self.values("-i", "a=x.npz", "-i", "b/é=9"), {"A": [1, 2], "B/É": [9]})

    def test_a_lone_array_needs_no_name(self):
        np.savez(self.folder / "x.npz", [4])
        self.assertEqual(self.values("-i", "a=x.npz", "-i", "x.npz"), {"A": [4], "B/É": [4]})

    def test_a_wrong_or_damaged_archive_is_refused(self):
        def refusal():
            return self.sennet("run", "m.onnx", "-i", "x.npz", "-i", "b/é=1", status=1)

        np.savez(self.folder / "x.npz", [1], [2])
        self.assertIn("arr_0, arr_1", refusal())
        np.savez(self.folder / "x.npz", a=np.float32([1234]))
        data = (self.folder / "x.npz").read_bytes()
        for edited in (data[:-30], data[:2], data.replace(np.float32(1234).tobytes(), bytes(4))):
            self.write("x.npz", edited)
            self.assertIn("damaged", refusal())
        with zipfile.ZipFile(self.folder / "x.npz", "w") as archive:
            archive.writestr("data.pkl", "")
        self.assertIn("no .npy", refusal())


def wav(samples: np.ndarray, rate: int = 16000, width: int = 2) -> bytes:
    """`samples` are frames x channels, from -1 to 1."""
    codes = np.round(samples * 2 ** (8 * width - 1)).astype("<i8") + (128 if width == 1 else 0)
    with io.BytesIO() as data:
        with wave.open(data, "wb") as file:
            file.setparams((samples.shape[1], width, rate, 0, "NONE", ""))
            file.writeframes(codes.reshape(-1, 1).view("u1")[:, :width].tobytes())
        return data.getvalue()


@needs("audio")
class Sounds(Case):
    STEREO = np.random.default_rng(1).integers(-128, 128, (20, 2)) / 128

    def read(self, data, shape, *flags, dtype=F32):
        self.write("m.onnx", passthrough({"x": (dtype, shape)}))
        self.write("x.wav", data)
        return np.array(self.values("-i", "x.wav", *flags)["X"])

    def test_every_sample_format_gives_the_same_values(self):
        floats = self.STEREO.astype("<f4").tobytes()
        header = wav(self.STEREO, width=4)[:44]
        unknown_length = b"RIFF" + b"\xff" * 4 + wav(self.STEREO)[8:40] + b"\xff" * 4 + wav(self.STEREO)[44:]
        files = [wav(self.STEREO, width=width) for width in (1, 2, 3, 4)]
        for data in (*files, header[:20] + struct.pack("<H", 3) + header[22:] + floats, unknown_length):
            np.testing.assert_array_equal(self.read(data, ["n", 2]), self.STEREO)

    def test_flac_gives_the_same_values_unless_it_is_cut_off(self):
        write_mode, flac_of_16_bits = 0x20, 0x170002
        sndfile = ctypes.CDLL("libsndfile.so.1")
        sndfile.sf_open.restype = ctypes.c_void_p
        info = ctypes.create_string_buffer(struct.pack("q6i", 0, 16000, 2, flac_of_16_bits, 0, 0, 0))
        file = ctypes.c_void_p(sndfile.sf_open(bytes(self.folder / "x.flac"), write_mode, info))
        sndfile.sf_writef_short(file, (self.STEREO * 32768).astype("i2").tobytes(), ctypes.c_int64(20))
        sndfile.sf_close(file)
        data = (self.folder / "x.flac").read_bytes()
        np.testing.assert_array_equal(self.read(data, ["n", 2]), self.STEREO)
        self.write("x.flac", data[:-10])
        self.assertIn("truncated", self.sennet("run", "m.onnx", "-i", "x.flac", status=1))

    def test_the_channels_are_mixed_unless_the_input_has_room_for_them(self):
        data, mono = wav(self.STEREO), self.STEREO.mean(1)
        for shape, want in (
            (["n"], mono),
            (["batch", "n"], mono[None]),
            (["batch", 20], mono[None]),
            (["batch", "n", 1], mono[None, :, None]),
            (["batch", 2, "n"], self.STEREO.T[None]),
        ):
            np.testing.assert_array_equal(self.read(data, shape), want, strict=True)
        np.testing.assert_array_equal(self.read(data, ["n"], dtype=I16), mono * 32768)

    def test_resampling_keeps_a_tone_and_drops_what_the_new_rate_cannot_hold(self):
        def tone(hertz, rate):
            return 0.4 * np.sin(2 * np.pi * hertz * np.arange(rate // 10) / rate)

        got = self.read(wav((tone(440, 44100) + tone(12000, 44100))[:, None], 44100), ["n"], "--rate=16000")
        np.testing.assert_allclose(got[100:-100], tone(440, 16000)[100:-100], atol=1e-3)

    def test_a_sound_that_is_cut_off_or_does_not_fit_is_refused(self):
        data = wav(self.STEREO)
        for edited, port, words in (
            (data[:-4], (F32, ["n"]), "truncated"),
            (data[:12] + bytes(len(data)), (F32, ["n"]), "cannot be decoded"),
            (wav(self.STEREO[:0]), (F32, ["n"]), "no samples"),
            (data, (F32, [1, 512]), "20 samples"),
            (data, (F32, [6, "n"]), "channel count is 2"),
            (data, (F32, ["batch", 80, 3000]), "not a waveform"),
            (data, (I64, ["n"]), "not a waveform"),
        ):
            self.write("m.onnx", passthrough({"x": port}))
            self.write("x.wav", edited)
            self.assertIn(words, self.sennet("run", "m.onnx", "-i", "x.wav", status=1))


unittest.main()
