"""KEY=VALUE, and the flags and form fields that stand for one."""

import json
import os
from collections.abc import Sequence
from typing import Any

import yaml

from shardwright.errors import UsageError
from shardwright.recipe.cutting import switched
from shardwright.recipe.paths import anchor_paths
from shardwright.recipe.scores import by_name
from shardwright.recipe.yaml_limits import MAX_DEPTH, YAML_FAULTS, check_structure
from shardwright.recipe.yaml_text import TextLoader, take_options

_SHORT_FOR = {"encoder": "name", "segment": "by", "transcribe": "model"}  # the key that a word alone stands for
_SHORTCUTS = {
    "source": "sources.0.path",
    "destination": "destination",
    "tokenizer": "text.tokenizer",
    "sample_rate": "audio.sample_rate",
    "image_size": "image.size",
    "max_length": "filter.max_length",
    "shard_size": "shards.size",
    "device": "validation.device",
}


def as_overrides(**shortcuts: object) -> list[str]:
    """The common settings, which are flags of the command and fields of the flow's form."""
    given = {_SHORTCUTS[name]: value for name, value in shortcuts.items() if value is not None}
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items()]


def with_segment(overrides: Sequence[str], segment: bool) -> list[str]:
    """The flag --segment as an override: after those that may add a source, and before those that refine it."""
    flag = ["sources.*.segment.by=auto"] if segment else []
    return sorted([*flag, *overrides], key=lambda override: segment and ".segment" in override.partition("=")[0])


def for_each_source(override: str, settings: dict[str, Any]) -> list[str]:
    if not override.startswith("sources.*."):
        return [override]
    anchor_paths(settings, os.getcwd())  # which makes the sources a list
    return [override.replace("*", str(index), 1) for index in range(len(settings.get("sources") or ()))]


def apply_override(settings: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise UsageError(f'The override "{key}" has no value. Write KEY=VALUE, as in filter.max_length=512.')
    path: list[str] = key.strip().split(".")
    if len(path) > MAX_DEPTH:
        raise UsageError(f"The override {key[:40]}... is nested more than {MAX_DEPTH} deep. Check its dots.")
    is_option = path[0] == "storage_options"
    if is_option and len(path) > 2:  # a URL prefix may hold dots of its own
        is_mapping = text.startswith("{") and not text.startswith("{{")
        nested = next((i for i, part in enumerate(path) if part.endswith("_kwargs")), len(path) - (not is_mapping))
        path = [path[0], ".".join(path[1:nested]), *path[nested:]]
    is_typed = is_option or ("options" in path and "columns" not in path)
    is_yaml = text.startswith(("[", "{", '"', "'")) or text in ("", "null") or is_typed
    value: Any = text
    try:
        if is_yaml and not text.startswith("{{"):
            check_structure(text, f"The value for {key}")
            value = yaml.load(text, yaml.SafeLoader if is_typed else TextLoader)
            if "options" in text and "columns" not in path:
                take_options(value, yaml.safe_load(text))
    except UsageError:
        raise
    except YAML_FAULTS:
        raise UsageError(f"The value for {key} is not valid YAML. Check its brackets and quotes.") from None
    holder: Any = settings
    for depth, part in enumerate(path):
        step: str | int = part
        if part == "scores" and isinstance(holder, dict):
            holder[part] = by_name(holder.get(part))
        if isinstance(holder, list):
            if not part.isdigit() or int(part) > len(holder):
                raise UsageError(
                    f"In {key}, {'.'.join(path[:depth])} is a list. Follow it with a number up to {len(holder)}."
                )
            step = int(part)
            holder += [None] * (step + 1 - len(holder))
        else:
            holder.setdefault(step, None)
        if depth == len(path) - 1:
            holder[step] = value
        elif not isinstance(holder[step], dict | list):
            named = (part in _SHORT_FOR and switched(_SHORT_FOR[part], holder[step])) or {}
            holder[step] = [] if path[: depth + 1] == ["sources"] else named
        holder = holder[step]
