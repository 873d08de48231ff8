"""An image as the dataset stores it: upright, RGB, in one codec, and its mask in the same geometry."""

import io
import warnings
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from shardwright.errors import BadRowError
from shardwright.recipe import Recipe
from shardwright.recipe.models import Image as Settings
from shardwright.samples.media import Media, describe_junk

# Named, because Pillow would hand an EPS file to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM", "ICO", "PCX", "QOI", "TGA")
_CODECS = {"JPEG": "jpg", "MPO": "jpg", "PNG": "png"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_JPEG_MAX_SIDE = 65500
NO_CLASS = 255
Box = tuple[float, float, float, float]
Size = tuple[int, int]


def make_image(data: bytes, mask: bytes | None, recipe: Recipe) -> Media:
    settings, notes = recipe.image, set[str]()
    picture, stored_size, extent = _decode(data, recipe.limits.pixels, _least_side(settings))
    form, animated = picture.format or "", _is_animated(picture)
    orientation = _orientation(picture, notes)
    size = _target(stored_size, settings.size, settings.crop)
    if size[0] * size[1] > recipe.limits.pixels or (settings.codec == "jpg" and max(size) > _JPEG_MAX_SIDE):
        raise BadRowError("too_large", f"it would be stored at {size[0]} x {size[1]} pixels")
    fits = (_CODECS.get(form), picture.mode, size) == (settings.codec, "RGB", stored_size)
    if not fits or animated or notes or orientation in _TURNS or picture.has_transparency_data:
        noticed = {
            "enlarged": min(size) > min(stored_size),
            "first_frame": animated,
            "alpha_blended": picture.has_transparency_data,
            "lossless_to_jpeg": settings.codec == "jpg" and _is_lossless(form, data),
        }
        notes |= {note for note, holds in noticed.items() if holds}
        result = _reshape(_rgb(picture, settings.background), extent, size, settings.crop, Image.Resampling.LANCZOS)
        data = _encode(_turn(result, orientation), settings.codec, settings.quality)
    (width, height), source = (s[::-1] if orientation in (5, 6, 7, 8) else s for s in (size, stored_size))
    members = {"image": data}
    if mask is not None:
        members["mask"] = _make_mask(mask, recipe, stored_size, size, orientation)
    return Media(
        members, {"width": width, "height": height, "source_width": source[0], "source_height": source[1]}, notes
    )


def blank_mask(width: int, height: int) -> bytes:
    """For a photo without a mask, in a dataset that has them: an empty member would stop stock decoders."""
    return _encode(Image.new("L", (width, height), NO_CLASS), "png")


def _least_side(settings: Settings) -> int | None:
    """Decoding a JPEG close to its final size loses less than encoding it does, unless that is nearly lossless."""
    return settings.size and settings.size * (2 if settings.codec == "png" or settings.quality >= 95 else 1)


def _decode(
    data: bytes, max_pixels: int, shorter_side: int | None = None
) -> tuple[Image.Image, Size, tuple[float, float]]:
    """The loaded picture, its full size, and its extent as decoded: a JPEG can be decoded at a fraction."""
    if not data:
        raise BadRowError("empty", "the file has 0 bytes")
    too_large = BadRowError("too_large", f"it has more pixels than limits.pixels allows ({max_pixels:,})")
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = Image.open(io.BytesIO(data), formats=_FORMATS)
            size = picture.size
            if size[0] * size[1] > max_pixels:
                raise too_large
            if picture.format == "PNG":  # only this checks the chunks' CRCs
                Image.open(io.BytesIO(data), formats=("PNG",)).verify()
            _is_animated(picture)  # a GIF reads on to tell, and keeps the answer
            drafted = picture.draft(None, _target(size, shorter_side, "none")) if shorter_side else None
            picture.load()
    except (BadRowError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        if data.startswith((b"\xff\xd8\xff", b"\x89PNG")) or data[4:12] == b"ftypavif":
            raise BadRowError("truncated", "the file is cut or damaged within its header") from None
        raise BadRowError("unreadable", describe_junk(data, "an image")) from None
    except Exception as error:  # Pillow's plugins raise all kinds
        is_cut = data[:4] == b"RIFF" and int.from_bytes(data[4:8], "little") > len(data)
        if is_cut or "truncated" in str(error).lower():
            raise BadRowError("truncated", "the file is cut: it ends before the picture does") from None
        raise BadRowError("unreadable", f"the picture is cut or damaged ({error})") from None
    return (picture, size, drafted[1][2:]) if drafted else (picture, picture.size, picture.size)


def _is_animated(picture: Image.Image) -> bool:
    return picture.format != "MPO" and getattr(picture, "is_animated", False)  # a phone's photo with its depth map


def _orientation(picture: Image.Image, notes: set[str]) -> int | None:
    try:
        with warnings.catch_warnings(action="error"):
            if isinstance(raw := picture.info.get("exif"), bytes):
                Image.Exif().load(raw)  # anew, since opening a JPEG has read it and kept quiet
            orientation = picture.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # bad metadata on a good picture
        notes.add("bad_exif")
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return int(picture.getexif()[ExifTags.Base.Orientation])
        return None
    return orientation if isinstance(orientation, int) else None


def _is_lossless(form: str, data: bytes) -> bool:
    return b"VP8L" in data[:64] if form == "WEBP" else form not in ("JPEG", "MPO", "AVIF", "JPEG2000")


def _rgb(picture: Image.Image, background: str) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # convert() would clip these instead of scaling
        values = np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)
        top = float(values.max())
        is_tiff = picture.format == "TIFF"  # other formats stretch their values to 16 bits
        ranges = (
            (1, 255, 65535) if picture.mode == "F" else (255, 65535) if picture.mode == "I" and is_tiff else (65535,)
        )
        white = next((limit for limit in ranges if top <= limit), top)
        grey = Image.fromarray(np.rint(np.clip(values, 0, None) * (255 / white)).astype(np.uint8))
        if isinstance(hidden := picture.info.get("transparency"), int):
            grey.putalpha(Image.fromarray(np.where(values == hidden, 0, 255).astype(np.uint8)))
        picture = grey
    elif picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError, OSError):  # without a usable profile, the plain formula serves
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, background), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _target(size: Size, shorter_side: int | None, crop: str) -> Size:
    side = shorter_side or min(size)
    if crop == "center":
        return side, side
    return round(size[0] * side / min(size)), round(size[1] * side / min(size))


def _reshape(
    picture: Image.Image, extent: tuple[float, float], size: Size, crop: str, method: Image.Resampling
) -> Image.Image:
    width, height = extent
    box: Box = (0, 0, width, height)
    if crop == "center":
        side = min(extent)
        left, top = (width - side) / 2, (height - side) / 2
        if side == size[0]:  # whole pixels, with no resampling
            return picture.crop((int(left), int(top), int(left) + size[0], int(top) + size[1]))
        box = (left, top, left + side, top + side)
    return picture if extent == size else picture.resize(size, method, box)


def _turn(picture: Image.Image, orientation: int | None) -> Image.Image:
    return picture.transpose(_TURNS[orientation]) if orientation in _TURNS else picture


def _encode(picture: Image.Image, codec: str, quality: int = 90) -> bytes:
    picture.info = {}  # a large colour profile makes a PNG that Pillow refuses to open
    file = io.BytesIO()
    picture.save(file, "JPEG" if codec == "jpg" else "PNG", quality=quality)
    return file.getvalue()


def _make_mask(data: bytes, recipe: Recipe, stored: Size, size: Size, orientation: int | None) -> bytes:
    """The sizes are the photo's, before it is turned."""
    try:
        mask = _decode(data, recipe.limits.pixels)[0]
    except BadRowError as error:
        raise BadRowError(error.rejection.reason, f"its mask: {error.rejection.detail}") from None
    values = np.asarray(mask)  # of a palette image, the indices
    if mask.mode.startswith("RGB") and not (values[..., :3] == values[..., :1]).all():
        raise BadRowError("unreadable", "its mask holds colours, not class indices; save it as a palette or grey PNG")
    values = values[..., 0] if values.ndim == 3 else values
    if values.min() < 0 or values.max() > 65535 or (values.dtype.kind == "f" and (values != np.rint(values)).any()):
        raise BadRowError("unreadable", "its mask holds other values than class indices from 0 to 65,535")
    indices = Image.fromarray(values.astype(np.uint16 if values.max() > 255 else np.uint8))
    # A mask lies on the photo's stored pixels, unless its own tag or its shape says that it is upright. Then it is
    # turned back, so that it is cropped by the very same pixels.
    if (own := _orientation(mask, set())) in _TURNS or mask.size != stored:
        indices = _turn(_turn(indices, own), {6: 8, 8: 6}.get(orientation or 1, orientation))
    if indices.size != stored:
        raise BadRowError(
            "bad_row", f"its mask is {mask.width} x {mask.height}, and the photo {stored[0]} x {stored[1]}"
        )
    return _encode(
        _turn(_reshape(indices, stored, size, recipe.image.crop, Image.Resampling.NEAREST), orientation), "png"
    )
