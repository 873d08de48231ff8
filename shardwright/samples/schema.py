"""What every sample of a dataset looks like. It is fixed before any work, so that all samples agree."""

import io
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from shardwright.dataset.ledger import LedgerRow
from shardwright.dataset.tar import checksum
from shardwright.errors import UsageError
from shardwright.recipe import Recipe
from shardwright.recipe.changes import settings_to_hash
from shardwright.samples import thresholds
from shardwright.samples.code import Code
from shardwright.samples.length import Extent, choose_model
from shardwright.samples.tokens import Tokenizer, normalise

NO_TEXT = "it has no text; text.allow_missing keeps such rows"
_JSON = json.JSONEncoder(ensure_ascii=False)
_COMMON_FIELDS = {"id": "string", "path": "string", "length": "int64", "dataset_id": "int64"}
_FIELDS = {
    "audio": {
        "num_samples": "int64",
        "sample_rate": "int64",
        "duration": "float64",
        "speaker": "string",
        "is_prompt": "bool",
    },
    "image": {"width": "int64", "height": "int64"},
}


class EncoderIdentity(NamedTuple):
    fingerprint: str
    code: Code | None
    revision: str | None


@dataclass(frozen=True)
class Blueprint:
    recipe: Recipe
    """With its kind and length model settled, and without credentials."""
    members: dict[str, str]
    json_fields: dict[str, str]
    tokenizer: Tokenizer | None
    encoder: EncoderIdentity | None
    function: Code | None

    @classmethod
    def draw(
        cls, recipe: Recipe, kind: str, has: Collection[str], tokenizer: Tokenizer, encoder: EncoderIdentity | None
    ) -> "Blueprint":
        """`has` names what any row has, of text, label, ref_audio and mask."""
        length = recipe.length.model_copy(update={"model": choose_model(recipe, kind)})
        recipe = recipe.model_copy(update={"kind": kind, "length": length, "storage_options": {}})
        codec = recipe.audio.codec if kind == "audio" else recipe.image.codec
        names = recipe.members
        members = {kind: getattr(names, kind) or codec}
        if kind == "audio" and "ref_audio" in has:
            members["ref_audio"] = f"ref_{codec}"
        if kind == "image" and "mask" in has:
            members["mask"] = "mask_png" if codec == "png" else "png"
        if "text" in has:
            members |= {"text": names.text, "tokens": names.tokens}
        if "label" in has:
            members["label"] = names.label
        if encoder:
            members["features"] = "npz"
        members["json"] = "json"
        if len(set(members.values())) < len(members):
            raise UsageError(f"Two members would have one name: {members}. Change `members` in the recipe.")
        extra = {"extra": "string"} if any(source.keep for source in recipe.sources) else {}
        function = Code.find("filter.function", recipe.filter.function) if recipe.filter.function else None
        fields = _COMMON_FIELDS | _FIELDS[kind] | extra
        return cls(recipe, members, fields, tokenizer if "text" in has else None, encoder, function)

    @property
    def kind(self) -> str:
        return str(self.recipe.kind)

    @cached_property
    def limits(self) -> list[tuple[thresholds.Limit, float]]:
        return thresholds.active_limits(self.recipe)

    @property
    def media_settings(self) -> str:
        """A fingerprint of the settings that shape the media."""
        return _fingerprint(self.kind, settings_to_hash(getattr(self.recipe, self.kind)))

    @property
    def label_settings(self) -> str:
        """A fingerprint of the settings that shape all the other members, and of the function that judges them."""
        text = self.tokenizer and [self.tokenizer.info.fingerprint, self.text_settings]
        code = [self.encoder_fingerprint, self.function and self.function.fingerprint]
        return _fingerprint(self.members, self.json_fields, text, settings_to_hash(self.recipe.length), code)

    @property
    def encoder_fingerprint(self) -> str | None:
        """A dataset with reference clips has their array in every sample."""
        return self.encoder.fingerprint + "+ref" * ("ref_audio" in self.members) if self.encoder else None

    @property
    def text_settings(self) -> str:
        settings = settings_to_hash(self.recipe.text)
        del settings["tokenizer"], settings["split_chinese"]  # the tokenizer's own fingerprint has them
        return _fingerprint(settings)

    @property
    def limit_settings(self) -> str:
        return _fingerprint(self.recipe.limits.model_dump(include={"file_size", "seconds", "pixels", "line"}))

    def tokenize(self, text: str | None) -> tuple[str, list[int]]:
        """The text as it is stored, and its ids."""
        if self.tokenizer is None:
            return "", []
        text = normalise(text or "", self.recipe.text)
        return text, self.tokenizer.encode(text)

    def count_tokens(self, tokens: list[int]) -> tuple[int | None, int | None]:
        """All of them, and the unknown ones."""
        if self.tokenizer is None:
            return None, None
        unknown = self.tokenizer.unknown_id
        return len(tokens), 0 if unknown is None else tokens.count(unknown)

    def assemble(
        self,
        row: LedgerRow,
        media: Mapping[str, bytes],
        text: str,
        tokens: list[int],
        is_prompt: bool,
        extra: str | None,
    ) -> dict[str, bytes]:
        """A sample's members by name, in order."""
        rate = self.recipe.audio.sample_rate
        derived = {
            "sample_rate": rate,
            "duration": (row.num_samples or 0) / rate,
            "speaker": row.speaker or "",
            "is_prompt": is_prompt,
            "extra": extra or "{}",
        }
        fields = {name: derived[name] if name in derived else getattr(row, name) for name in self.json_fields}
        content = {"ref_audio": b"", **media, "json": _JSON.encode(fields).encode()}
        if "mask" in self.members and "mask" not in media:
            from shardwright.samples.image import blank_mask

            content["mask"] = blank_mask(row.width or 1, row.height or 1)
        if self.tokenizer is not None:
            content |= {"text": text.encode(), "tokens": _npy_header(len(tokens)) + np.array(tokens, "<i4").tobytes()}
        content["label"] = b"%d" % (-1 if row.label is None else row.label)
        return {name: content[role] for role, name in self.members.items()}


@lru_cache(4096)
def _npy_header(tokens: int) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i4", "fortran_order": False, "shape": (tokens,)})
    return header.getvalue()


def extent_of(row: LedgerRow) -> Extent:
    side = min(row.source_width or 0, row.source_height or 0)
    sizes = row.num_samples, row.ref_num_samples, row.width, row.height, side, row.num_frames, row.ref_num_frames
    return Extent(row.num_tokens or 0, *[size or 0 for size in sizes])


def _fingerprint(*settings: Any) -> str:
    return checksum(json.dumps(settings, sort_keys=True).encode())


def text_hash(text: str, label: int | None) -> str:
    """With the media's hash, this tells duplicates."""
    return checksum(f"{label} {text}".encode())
