"""An image file without its metadata, for when Pillow refuses a good picture over that."""

import re
import struct
import zlib
from contextlib import suppress
from typing import Any, NamedTuple

# The PNG chunks that the pixels depend on, besides those that are named with a capital.
_PNG_NEEDS = (b"tRNS", b"acTL", b"fcTL", b"fdAT")
_XMP = "XML:com.adobe.xmp"
_ORIENTING_TEXTS = (_XMP, "Raw profile type exif")
_MOST_TEXT = 16 << 20
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
# Names, dates, resolution and XMP. From 32768 on come the private tags, with EXIF, IPTC and the colour profile.
_TIFF_METADATA = {269, 270, 271, 272, 282, 283, 285, 296, 305, 306, 315, 316, 700}
_TIFF_PRIVATE = 32768


class Stripped(NamedTuple):
    data: bytes
    info: dict[str, Any]
    """What may say which way is up, under Pillow's names."""


def strip(data: bytes) -> Stripped:
    with suppress(struct.error):
        if data.startswith(b"\x89PNG"):
            return _png(data)
        if data.startswith(b"\xff\xd8"):
            return _jpeg(data)
        if data.startswith((b"II*\0", b"MM\0*")):
            return _tiff(data)
    if data[4:8] == b"ftyp":  # AVIF's readers pass over an item of an unknown type, and its rotation is not in these
        return Stripped(re.sub(rb"(infe\x02.{7})(Exif|mime)", rb"\1skip", data, flags=re.S), {})
    return Stripped(data, {})


def _png(data: bytes) -> Stripped:
    kept, info, position = [data[:8]], dict[str, Any](), 8
    while position + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, position)
        end = position + 12 + size
        if end > len(data) or not name.isalpha():
            break
        body = data[position + 8 : end - 4]
        if name[:1].isupper() or name in _PNG_NEEDS:
            kept.append(data[position:end])
        elif name == b"eXIf":
            info["exif"] = body
        elif name in (b"tEXt", b"zTXt", b"iTXt"):
            with suppress(zlib.error):
                info |= _orienting_text(name, body)
        position = end
    return Stripped(b"".join([*kept, data[position:]]), info)


def _orienting_text(name: bytes, body: bytes) -> dict[str, str]:
    key, _, text = body.partition(b"\0")
    if key.decode("latin-1") not in _ORIENTING_TEXTS:
        return {}
    is_compressed = name == b"zTXt" or (name == b"iTXt" and text.startswith(b"\1"))
    if name == b"zTXt":
        text = text[1:]
    elif name == b"iTXt":
        text = text[2:].split(b"\0", 2)[-1]  # past the language and the translated key
    if is_compressed:
        text = zlib.decompressobj().decompress(text, _MOST_TEXT)
    return {key.decode(): text.decode("latin-1")}


def _jpeg(data: bytes) -> Stripped:
    kept, info, position = [data[:2]], dict[str, Any](), 2
    while data.startswith(b"\xff", position):
        marker, size = struct.unpack_from(">BH", data, position + 1)
        end = position + 2 + size
        if marker in (0xDA, 0xFF) or end > len(data):  # 0xDA begins the pixels
            break
        body = data[position + 4 : end]
        names_colours = body.startswith((b"JFIF", b"Adobe")) and len(body) >= 12
        if marker < 0xE0 or names_colours:
            kept.append(data[position:end])
        elif body.startswith(b"Exif\0\0"):
            info.setdefault("exif", body)
        elif body.startswith(_JPEG_XMP):
            info[_XMP] = body.decode("latin-1")
        position = end
    return Stripped(b"".join([*kept, data[position:]]), info)


def _tiff(data: bytes) -> Stripped:
    """The first page's list of tags is shortened where it stands, so that no offset changes."""
    order = "<" if data.startswith(b"II") else ">"
    (start,) = struct.unpack_from(f"{order}I", data, 4)
    (count,) = struct.unpack_from(f"{order}H", data, start)
    end = start + 2 + 12 * count
    kept = []
    for position in range(start + 2, end, 12):
        (tag,) = struct.unpack_from(f"{order}H", data, position)
        if tag < _TIFF_PRIVATE and tag not in _TIFF_METADATA:
            kept.append(data[position : position + 12])
    tags = b"".join([struct.pack(f"{order}H", len(kept)), *kept, data[end : end + 4]])
    return Stripped(data[:start] + tags + data[start + len(tags) :], {})
