"""Pictures with awkward metadata, few bits in many, or black and white masks."""

import io
import struct
import zlib

import av
import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests.corpora import photo, stored, write
from tests.samples.test_image import flat, made, palette, refusal, saved, seen

LARGE = zlib.compress(bytes(2 << 20))
TURNED = b'<x tiff:Orientation="6"/>'
PICTURE = Image.open(io.BytesIO(photo(form="PNG")))


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


PNG_CHUNKS = {
    "profile": chunk(b"iCCP", b"p\0\0" + LARGE),
    "zTXt": chunk(b"zTXt", b"k\0\0" + LARGE),
    "iTXt": chunk(b"iTXt", b"k\0\1\0\0\0" + LARGE),
    "many texts": chunk(b"zTXt", b"k\0\0" + zlib.compress(bytes(1_000_000))) * 70,
    "unknown compression": chunk(b"zTXt", b"k\0\7x"),
    "short pHYs": chunk(b"pHYs", b"\0"),
    "bad CRC": chunk(b"tEXt", b"k\0v")[:-4] + bytes(4),
}


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize("name", PNG_CHUNKS)
def test_no_png_chunk_of_metadata_costs_a_picture_or_its_orientation(name, at):
    for clean in (saved(PICTURE), saved(PICTURE, orientation=6), saved(palette([[0, 1]]), transparency=0)):
        data = clean[:at] + PNG_CHUNKS[name] + clean[at:]
        media = made(data, data if len(clean) < 1000 else None)
        assert np.array_equal(seen(media), seen(made(clean)))
        assert "bad_metadata" in media.notes


def test_an_orientation_in_oversized_xmp_holds():
    clean = saved(PICTURE)
    xmp = chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(TURNED + b" " * (2 << 20)))
    assert np.array_equal(seen(made(clean[:33] + xmp + clean[33:])), seen(made(saved(PICTURE, orientation=6))))


def test_a_cut_picture_with_a_large_profile_is_still_cut():
    assert refusal(saved(PICTURE, icc_profile=bytes(2 << 20))[:-100]).reason == "truncated"


@pytest.mark.parametrize(
    ("marker", "body"),
    [(0xE0, b"JFIF\0"), (0xEE, b"Adobe"), (0xE2, b"ICC_PROFILE\0"), (0xED, b"Photoshop 3.0\08BIM\4\4")],
)
def test_no_jpeg_segment_of_metadata_does(marker, body):
    clean = saved(PICTURE, "JPEG", 6)
    data = clean[:2] + struct.pack(">BBH", 255, marker, len(body) + 2) + body + clean[2:]
    assert np.array_equal(seen(made(data)), seen(made(clean)))


def test_nor_does_damaged_exif_in_avif_or_xmp_in_tiff():
    exif = Image.Exif()
    exif[0x010F] = "maker"
    avif = saved(PICTURE, "AVIF", exif=exif)
    assert np.array_equal(seen(made(avif.replace(b"MM\0*", b"????"))), seen(made(avif)))
    tiff = saved(PICTURE, "TIFF", tiffinfo={700: b"some words"})
    as_text = tiff.replace(struct.pack("<HH", 700, 1), struct.pack("<HH", 700, 2))
    assert as_text != tiff
    assert np.array_equal(seen(made(as_text)), PICTURE)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "GIF"])
def test_nor_does_large_metadata_in_any_format(form):
    exif = Image.Exif()
    exif[0x010E] = "x" * (60_000 if form == "JPEG" else 2 << 20)
    data = saved(PICTURE, form, exif=exif, icc_profile=bytes(2 << 20), comment=b"x" * 60_000)
    assert seen(made(data)).shape == (32, 48, 3)


def ramp(bits):
    return np.linspace(0, 2**bits - 1, 16).astype(np.uint16).reshape(1, 16)


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("form", ["TIFF", "PNG", "PPM", "JPEG2000"])
def test_few_bits_in_sixteen_are_noted_and_can_be_scaled(form, bits):
    data = saved(Image.fromarray(ramp(bits)), form)
    assert "few_bits" in made(data).notes
    scaled = made(data, bits=bits)
    assert (seen(scaled)[0, :, 0].tolist(), scaled.notes) == (list(range(0, 256, 17)), set())


def test_all_sixteen_bits_are_neither_noted_nor_clipped():
    data = saved(Image.fromarray(ramp(16)))
    assert made(data).notes == made(saved(flat("I;16", 0))).notes == set()
    assert made(data, bits=12) == made(data)


def test_a_tiff_that_declares_twelve_bits_needs_no_setting():
    data = saved(flat("I;16", 0xFFFF), "TIFF")
    media = made(data.replace(struct.pack("<HHIH", 258, 3, 1, 16), struct.pack("<HHIH", 258, 3, 1, 12)))
    assert (seen(media).min(), media.notes) == (255, set())


@pytest.mark.parametrize(("codec", "layout"), [("png", "rgb48be"), ("tiff", "rgb48le")])
def test_few_bits_of_colour_are_noted_too(codec, layout):
    def deep(bits):
        encoder = av.CodecContext.create(codec, "w")
        encoder.width, encoder.height, encoder.pix_fmt = 16, 1, layout
        frame = av.VideoFrame.from_ndarray(np.dstack([ramp(bits)] * 3), format=layout)
        return b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))

    assert (made(deep(12)).notes, made(deep(16)).notes) == ({"few_bits_colour"}, set())
    assert made(saved(flat("RGB", (9, 9, 9)))).notes == set()


OBJECT = np.zeros((32, 48), np.uint8)
OBJECT[5:21, 10:30] = 1
WHITE = Image.fromarray(OBJECT * 255)
BLACK_AND_WHITE = {
    "grey": saved(WHITE),
    "RGB": saved(WHITE.convert("RGB")),
    "palette": saved(WHITE.convert("P")),
    "16 bits": saved(Image.fromarray(OBJECT * np.uint16(65535))),
    "JPEG": saved(WHITE, "JPEG"),
    "soft edges": saved(Image.blend(WHITE, WHITE.filter(ImageFilter.BoxBlur(1)), 0.3)),
}


@pytest.mark.parametrize("name", BLACK_AND_WHITE)
def test_a_black_and_white_mask_is_noted_and_can_become_0_and_1(name):
    data, mask = saved(PICTURE), BLACK_AND_WHITE[name]
    assert made(data, mask).notes == {"binary_mask"}
    media = made(data, mask, binary_masks=True)
    assert (seen(media, "mask").tolist(), media.notes) == (OBJECT.tolist(), set())


def test_masks_of_classes_are_not_taken_for_those():
    data, bordered = saved(PICTURE), OBJECT * 15
    bordered[4] = 255
    assert made(data, saved(palette(bordered))).notes == set()
    for mask in (saved(palette(OBJECT)), saved(WHITE.convert("1"))):
        for media in (made(data, mask), made(data, mask, binary_masks=True)):
            assert (seen(media, "mask").tolist(), media.notes) == (OBJECT.tolist(), set())


def test_the_warnings_name_settings_that_end_them(tmp_path, build):
    files = {"images/a.tif": saved(Image.fromarray(OBJECT * np.uint16(4095)), "TIFF"), "masks/a.png": saved(WHITE)}
    raw = write(tmp_path / "raw", files)
    warnings = " ".join(build(raw, tmp_path / "out")["warnings"])
    assert ("--set image.bits=12" in warnings, "--set image.binary_masks=true" in warnings) == (True, True)
    assert build(raw, tmp_path / "out", image={"bits": 12, "binary_masks": True})["warnings"] == []
    assert stored(tmp_path / "out")["images/a.tif"].image.getpixel((20, 12)) == pytest.approx((255,) * 3, abs=3)
