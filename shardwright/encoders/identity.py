"""Which encoder a recipe means, and its fingerprint. Nothing here loads a model."""

import json
import os
from pathlib import Path

import xxhash

from shardwright.errors import UsageError
from shardwright.recipe import Recipe
from shardwright.samples.code import Code, is_import_path
from shardwright.samples.schema import EncoderIdentity

_MODEL_FILES = {".bin", ".ckpt", ".h5", ".json", ".npy", ".npz", ".onnx", ".pt", ".pth", ".safetensors", ".th", ".yaml"}


def identify_encoder(recipe: Recipe) -> EncoderIdentity | None:
    if (settings := recipe.encoder) is None:
        return None
    name, code, revision = settings.name, None, None
    # Weights that an option names by absolute path count by their content too.
    named = (str(value) for key, value in sorted(settings.options.items()) if "cache" not in key)
    files = [path for value in named for path in _model_files(value)]
    if name == "logmel":
        origin = f"logmel {recipe.length.frames_per_second}"
    elif os.path.isdir(name):
        origin, files = "folder", [*_files_in(name), *files]
    elif is_import_path(name):
        code = Code.find("encoder.name", name)
        origin = code.fingerprint
    else:
        origin = revision = _commit(name, settings.revision)
    facts = [origin, settings.options, settings.revision, settings.dtype, recipe.length.patch_size or 1]
    digest = xxhash.xxh3_64(json.dumps(facts, sort_keys=True).encode())
    for path in files:
        with path.open("rb") as file:
            while block := file.read(8 << 20):
                digest.update(block)
    return EncoderIdentity(digest.hexdigest(), code, revision)


def _files_in(folder: str) -> list[Path]:
    paths = sorted(Path(folder).rglob("*"))
    return [path for path in paths if path.is_file() and "/." not in f"/{path.relative_to(folder)}"]


def _model_files(location: str) -> list[Path]:
    """By suffix, since an option may also name a log."""
    if not os.path.isabs(location) or not os.path.exists(location):
        return []
    paths = _files_in(location) if os.path.isdir(location) else [Path(location)]
    return [path for path in paths if _MODEL_FILES.intersection(path.suffixes)]


def _commit(name: str, revision: str | None) -> str:
    """Settled once, so that all workers load the same weights."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # the hub's client has many
        raise UsageError(
            f'encoder.name: cannot get "{name}" from Hugging Face ({type(error).__name__}). Give logmel, a model\'s '
            "name or folder, or an import path such as package.module:Class."
        ) from None
