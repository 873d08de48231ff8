"""The built-in scores that need no model, and the signatures, by their names."""

import base64
import io
from importlib import import_module

from PIL import Image

from shardwright.dataset.ledger import LedgerRow
from shardwright.loading.decode import DECODERS
from shardwright.recipe import Recipe
from shardwright.samples.scores import SIGNATURE
from shardwright.scores import clip_signature, picture_signature
from shardwright.scores.media import Clip, Picture


def open_medium(stored: bytes, row: LedgerRow, recipe: Recipe) -> Clip | Picture:
    """Always as it is stored, so that an old shard gives the same values as the source."""
    if recipe.kind == "audio":
        return Clip(DECODERS["audio"](stored), recipe.audio.sample_rate)
    image = Image.open(io.BytesIO(stored), formats=("JPEG", "PNG"))
    return Picture(image, (row.source_width or image.width, row.source_height or image.height))


def recorded_value(name: str, medium: Clip | Picture) -> str:
    if name != SIGNATURE:
        return repr(float(getattr(import_module(f"shardwright.scores.{name}"), name)(medium)))
    signature = clip_signature.signature(medium) if isinstance(medium, Clip) else picture_signature.signature(medium)
    return base64.b64encode(signature).decode()
