"""The command's PNG and JPEG inputs."""

import struct
import unittest
import zlib

import numpy as np
from harness import F32, U8, Case, model, needs
from PIL import Image, ImageOps

PIXELS = np.random.default_rng(1).integers(0, 256, (6, 10, 3), np.uint8)


def exif(orientation: int) -> bytes:
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


@needs("images")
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
            for name in ("x.jpg", "x.png"):
                got = self.run_on(Image.fromarray(PIXELS), name=name, exif=exif(orientation))
                np.testing.assert_array_equal(got, self.decoded(name))

    def test_an_image_is_resized_normalised_and_laid_out(self):
        picture = Image.fromarray(PIXELS)
        flags = ("--mean", "0.1,0.2,0.3", "--std=2", "--bgr")
        got = self.run_on(picture, *flags, shape=("n", 3, 5, 7), dtype=F32)
        want = (np.asarray(picture.resize((7, 5), Image.BILINEAR))[..., ::-1] / 255 - [0.1, 0.2, 0.3]) / 2
        np.testing.assert_allclose(got, want.transpose(2, 0, 1)[None], atol=0.6 / 255)
        grey = self.run_on(picture, shape=(1, "h", "w", 1))
        np.testing.assert_allclose(grey[0, ..., 0].astype(int), np.asarray(picture.convert("L")), atol=1)

    def test_the_channels_go_where_the_shape_has_room(self):
        picture = Image.new("RGB", (6, 5))
        for declared, want in [
            (("n", "c", "h", "w"), (1, 3, 5, 6)),
            (("n", "h", "w", 4), (1, 5, 6, 4)),
            ((1, 3, "h", 3), (1, 3, 5, 3)),
            (("n", "h", "w"), (1, 5, 6)),
            ((3, "h", "w"), (3, 5, 6)),
            ((1, "w", 3), (1, 6, 3)),
        ]:
            self.assertEqual(self.run_on(picture, shape=declared).shape, want)

    def test_a_cut_off_image_is_refused(self):
        for name in ("x.png", "x.jpg"):
            self.run_on(Image.fromarray(PIXELS), name=name)
            self.write(name, (self.folder / name).read_bytes()[:-30])
            self.assertIn("truncated", self.sennet("run", "m.onnx", "-i", name, status=1))

    def saved(self, name, mode="RGB", **saving):
        """The bytes of a file, and its pixels as the command reads them."""
        pixels = self.run_on(Image.fromarray(PIXELS).convert(mode), name=name, **saving)
        return (self.folder / name).read_bytes(), pixels

    def assert_reads(self, data, pixels):
        self.write("edited", data)
        self.sennet("run", "m.onnx", "-i", "edited", "-o", ".")
        np.testing.assert_array_equal(np.load(self.folder / "output_0.npy"), pixels)

    def test_a_png_is_read_whatever_follows_or_surrounds_its_pixels(self):
        data, pixels = self.saved("x.png")
        head, body, end = data[:33], data[33:-12], data[-12:]
        for edited in (
            head + body,
            head + body + end[:5],
            head + body + end[:-1] + b"\0",
            head + body + bytes(20),
            head + chunk(b"tEXt", b"a\0b")[:-4] + bytes(4) + body + end,
            head + chunk(b"iTXt", b"XML\0\0\0\0\0" + b"x" * 9_000_000) + body + end,
        ):
            self.assert_reads(edited, pixels)
        self.assert_reads(head + body + chunk(b"eXIf", exif(3)[6:]), pixels[::-1, ::-1])
        self.assertEqual(self.run_on(Image.new("1", (1_000_001, 1))).shape, (1, 1_000_001, 3))

    def test_a_jpeg_is_read_if_no_pixel_is_lost(self):
        for progressive in (False, True):
            data, pixels = self.saved("x.jpg", progressive=progressive)
            odd_transform = segment(0xEE, b"Adobe\0d\0\0\0\0\x09")
            self.assert_reads(data[:2] + odd_transform + data[20:], pixels)
            self.assert_reads(data[:-2], pixels)

    def test_a_jpeg_that_lacks_its_last_scan_or_part_of_it_is_refused(self):
        for progressive in (False, True):
            data, _ = self.saved("x.jpg", progressive=progressive)
            for end in (data.rindex(b"\xff\xc4"), data.rindex(b"\xff\xda"), -5):
                self.write("x.jpg", data[:end])
                self.assertIn("truncated", self.sennet("run", "m.onnx", "-i", "x.jpg", status=1))

    def test_the_first_orientation_counts(self):
        data, pixels = self.saved("x.jpg")
        as_long = b"Exif\0\0MM\0*" + struct.pack(">IHHHII", 8, 1, 0x0112, 4, 1, 3)
        for parts in (
            [exif(3), exif(1)],
            [exif(3), b"Exif\0\0" + bytes(range(99))],
            [Image.Exif().tobytes(), exif(3)],
            [as_long],
        ):
            segments = b"".join(segment(0xE1, part) for part in parts)
            self.assert_reads(data[:2] + segments + data[2:], pixels[::-1, ::-1])


unittest.main()
