"""Which encoder a recipe means, and its fingerprint. Nothing here loads a model."""

import json
import os
from pathlib import Path

import xxhash

from shardwright.errors import UsageError
from shardwright.recipe import Recipe
from shardwright.samples.blueprint import EncoderIdentity
from shardwright.samples.code import Code, is_import_path

_MODEL_FILES = (".bin", ".ckpt", ".json", ".npy", ".npz", ".onnx", ".pt", ".pth", ".safetensors", ".yaml")


def identify_encoder(recipe: Recipe) -> EncoderIdentity | None:
    if (settings := recipe.encoder) is None:
        return None
    name, code, revision = settings.name, None, None
    # Weights that an option names by absolute path count by their content.
    named = {key: found for key, value in settings.options.items() if (found := _model_files(str(value)))}
    files = [path for key in sorted(named) for path in named[key]]
    if name == "logmel":
        origin = f"logmel {recipe.length.frames_per_second}"
    elif os.path.isdir(name):
        origin, files = "folder", [*_model_files(name), *files]
    elif is_import_path(name):
        code = Code.find("encoder.name", name)
        origin = code.fingerprint
    else:
        origin = revision = _commit(name, settings.revision)
    options = {key: value for key, value in settings.options.items() if key not in named}
    facts = [origin, options, settings.revision, settings.dtype, recipe.length.patch_size or 1]
    digest = xxhash.xxh3_64(json.dumps(facts, sort_keys=True).encode())
    for path in files:
        with path.open("rb") as file:
            while block := file.read(8 << 20):
                digest.update(block)
    return EncoderIdentity(digest.hexdigest(), code, revision)


def _model_files(location: str) -> list[Path]:
    if not os.path.isabs(location) or not os.path.exists(location):
        return []
    paths = [Path(location), *sorted(Path(location).glob("*"))]
    return [path for path in paths if path.suffix in _MODEL_FILES and path.is_file()]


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
