"""Making the paths in a recipe's settings absolute, before they are validated."""

import os
from itertools import product
from typing import Any

from shardwright import urls
from shardwright.errors import UsageError
from shardwright.recipe.cutting import switched
from shardwright.recipe.scores import by_name


def anchor_paths(settings: dict[str, Any], base: str) -> None:
    def anchor(holder: Any, key: Any) -> None:
        value = holder[key] if isinstance(holder, list) else holder.get(key)
        if isinstance(value, str) and value:
            refuse_credentials_in(value)
            holder[key] = urls.absolute(value, base)

    anchor(settings, "destination")
    anchor(settings, "classes")
    if isinstance(settings.get("sources"), str | dict):
        settings["sources"] = [settings["sources"]]
    sources = settings.get("sources") or []
    for index, source in enumerate(sources if isinstance(sources, list) else []):
        if isinstance(source, str):
            source = sources[index] = {"path": source}
        if isinstance(source, dict):
            anchor(source, "path")
            anchor(source, "root")
            anchor(source, "labels")
            if str(source.get("texts")).lower() == "none":
                source["texts"] = source.get("texts") and "none"
            else:
                anchor(source, "texts")
            allowed = source.get("allow_paths") or []
            source["allow_paths"] = allowed = allowed if isinstance(allowed, list) else [allowed]
            for position in range(len(allowed)):
                anchor(allowed, position)
    # A tokenizer is a name on the Hub unless it is there as a file or folder.
    text = settings.get("text")
    if isinstance(text, dict) and isinstance(name := text.get("tokenizer"), str) and name != "bytes":
        is_file = name.startswith((".", "~", "/")) or urls.is_url(name) or name.endswith((".txt", ".json"))
        if is_file or os.path.exists(urls.absolute(name, base)):
            anchor(text, "tokenizer")
    if isinstance(settings.get("encoder"), str):
        settings["encoder"] = {"name": settings["encoder"]}
    settings["scores"] = scores = by_name(settings.get("scores"))
    filters = [one.get("filter") for one in (settings, *_mappings(sources))]
    for holder in _mappings(filters):
        anchor(holder, "blocklist")
    if isinstance(text, dict):
        text["transcribe"] = switched("model", text.get("transcribe"))
    models = [*(one.get("segment") for one in _mappings(sources)), *(one["transcribe"] for one in _mappings([text]))]
    naming_code = _mappings([*filters, *models, *(scores.values() if isinstance(scores, dict) else ())])
    for holders, keys in ((_mappings([settings.get("encoder")]), ["name"]), (naming_code, ["function", "model"])):
        for holder, key in product(holders, keys):
            if isinstance(holder.get(key), str):
                holder[key] = _beside(holder[key], base)


def _mappings(values: Any) -> list[dict[str, Any]]:
    """What is not as it should be is left for the validation to explain."""
    return [value for value in values if isinstance(value, dict)] if isinstance(values, list) else []


def _beside(name: str, base: str) -> str:
    """Code or a model that lies in `base`, by its path. Any other name stays as it is."""
    module, _, attribute = name.rpartition(":" if ":" in name else ".")
    file = urls.absolute(module if module.endswith(".py") else f"{module.replace('.', '/')}.py", base)
    if module and os.path.isfile(file):
        return f"{file}:{attribute}"
    return folder if name and name != "logmel" and os.path.isdir(folder := urls.absolute(name, base)) else name


def refuse_credentials_in(location: str) -> None:
    if urls.holds_credentials(location):
        raise UsageError("A URL holds a password or a signature, which would be recorded. Move it to storage_options.")
