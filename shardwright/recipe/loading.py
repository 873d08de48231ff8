"""From a YAML file or a mapping, and KEY=VALUE overrides, to a Recipe or one clear message."""

import copy
import difflib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from shardwright import urls
from shardwright.errors import UsageError
from shardwright.recipe.credentials import resolve_references
from shardwright.recipe.cutting import switched
from shardwright.recipe.models import Recipe
from shardwright.recipe.scores import by_name
from shardwright.recipe.section import section_in
from shardwright.recipe.yaml_limits import MAX_DEPTH, YAML_FAULTS, check_structure
from shardwright.storage import Storage

RecipeLike = str | os.PathLike[str] | Mapping[str, Any] | None
MAX_RECIPE_BYTES = 4 << 20
_SHORT_FOR = {"encoder": "name", "segment": "by", "transcribe": "model"}  # the key that a word alone stands for


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text, so that speaker 007 stays 007 and the class "no" stays a word."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" stands twice', problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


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


def load_recipe(
    recipe: RecipeLike, overrides: Sequence[str] = (), blocks: Callable[[str], Any] | None = None
) -> Recipe:
    """Relative paths are taken from the recipe's folder, and in an override from the working folder.

    `blocks` looks up a `{{ prefect.blocks... }}` reference; only a flow has one.
    """
    where, text = "", ""
    if recipe is None or isinstance(recipe, Mapping):
        settings = _plain(recipe or {})
        _anchor_paths(settings, os.getcwd())
    else:
        where = urls.absolute(recipe)
        text = _read(where)
        settings = _parse(text, where)
        _anchor_paths(settings, urls.parent(where))
    for override in overrides:
        for one in _for_each_source(override, settings):
            _apply(settings, one)
    _anchor_paths(settings, os.getcwd())
    settings["storage_options"] = resolve_references(settings.get("storage_options") or {}, blocks)
    try:
        return Recipe.model_validate({key: value for key, value in settings.items() if value is not None})
    except ValidationError as error:
        raise UsageError(_explain(error.errors()[0], error.errors(), where, text, overrides)) from None


def as_overrides(**shortcuts: object) -> list[str]:
    """The common settings, which are flags of the command and fields of the flow's form."""
    given = {_SHORTCUTS[name]: value for name, value in shortcuts.items() if value is not None}
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items()]


def with_segment(overrides: Sequence[str], segment: bool) -> list[str]:
    """The flag --segment as an override: after those that may add a source, and before those that refine it."""
    flag = ["sources.*.segment.by=auto"] if segment else []
    return sorted([*flag, *overrides], key=lambda override: segment and ".segment" in override.partition("=")[0])


def _for_each_source(override: str, settings: dict[str, Any]) -> list[str]:
    if not override.startswith("sources.*."):
        return [override]
    _anchor_paths(settings, os.getcwd())  # which makes the sources a list
    return [override.replace("*", str(index), 1) for index in range(len(settings.get("sources") or ()))]


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise UsageError(f"The recipe is nested more than {MAX_DEPTH} deep, or holds itself. Write its values out.")
    if isinstance(value, Mapping):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else copy.copy(value)


def _read(url: str) -> str:
    _refuse_credentials(url)
    storage = Storage()
    file = storage.stat(url)
    if file is None or file.is_folder or file.size > MAX_RECIPE_BYTES or urls.suffix(url) in (".jsonl", ".csv", ".tsv"):
        problem = "does not exist" if file is None else "is not a recipe"
        raise UsageError(f"{url} {problem}. Give a recipe's YAML file, or a source and a destination.")
    try:
        return storage.read_text(url)
    except UnicodeError:
        raise UsageError(f"{url} is not UTF-8 text. Save the recipe as UTF-8.") from None


def _parse(text: str, where: str) -> dict[str, Any]:
    try:
        check_structure(text, where)
        settings = yaml.load(text, _TextLoader)
        if "options" in text:
            _take_options(settings, yaml.safe_load(text))
    except UsageError:
        raise
    except YAML_FAULTS as error:
        # The parser's own message quotes the line, which may hold a credential.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "unreadable")
        line = f", line {mark.line + 1}" if mark else ""
        raise UsageError(
            f"{where}{line}: not valid YAML ({problem}). Check the indentation, and quote values with *, : or {{{{."
        ) from None
    if not isinstance(settings, dict):
        raise UsageError(f"{where} is not a recipe. It needs the keys destination and sources.")
    return settings


def _take_options(settings: Any, typed: Any) -> None:
    """From the same YAML as it is usually read: arguments for other people's code need real booleans and numbers."""
    if isinstance(settings, list):
        for item, typed_item in zip(settings, typed, strict=True):
            _take_options(item, typed_item)
    elif isinstance(settings, dict):
        for key in settings.keys() & typed.keys():
            if key == "storage_options" or (key == "options" and isinstance(typed[key], dict)):
                settings[key] = typed[key]
            elif key != "columns":  # whose names are the user's
                _take_options(settings[key], typed[key])


def _apply(settings: dict[str, Any], override: str) -> None:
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
            value = yaml.load(text, yaml.SafeLoader if is_typed else _TextLoader)
            if "options" in text and "columns" not in path:
                _take_options(value, yaml.safe_load(text))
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


def _anchor_paths(settings: dict[str, Any], base: str) -> None:
    def anchor(holder: Any, key: Any) -> None:
        value = holder[key] if isinstance(holder, list) else holder.get(key)
        if isinstance(value, str) and value:
            _refuse_credentials(value)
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


def _refuse_credentials(location: str) -> None:
    if urls.holds_credentials(location):
        raise UsageError("A URL holds a password or a signature, which would be recorded. Move it to storage_options.")


def _explain(error: ErrorDetails, errors: list[ErrorDetails], where: str, text: str, overrides: Sequence[str]) -> str:
    # A misspelt key also makes the right one "missing"; the misspelling is the cause.
    error = next((other for other in errors if other["type"] == "extra_forbidden"), error)
    location = [part for part in error["loc"] if part != "[key]" and "[" not in str(part)]
    key = ".".join(map(str, location))
    if error["type"] == "extra_forbidden":
        problem = f'unknown key "{key}". {_suggestion(location)}'
    elif error["type"] == "missing":
        problem = f"{key} is missing. Add it."
    else:
        given = error["input"]
        shown = (
            f' cannot be "{given}"'
            if isinstance(given, str | int | float) and location[:1] != ["storage_options"]
            else ""
        )
        problem = f"{key or 'the recipe'}{shown}: {error['msg'].removeprefix('Value error, ')}."
    if not where or (key and any(f"{override.partition('=')[0]}.".startswith(f"{key}.") for override in overrides)):
        return f"In the settings, {problem}"
    return f"{where}, line {_line(text, location)}: {problem}"


def _suggestion(location: list[str | int]) -> str:
    model: type[BaseModel] = Recipe
    for part in location[:-1]:
        if part in model.model_fields:
            model = section_in(model.model_fields[str(part)].annotation) or model
    wrong = str(location[-1]).lower()
    if close := difflib.get_close_matches(wrong, model.model_fields, n=1):
        return f'Did you mean "{close[0]}"?'
    for section, field in Recipe.model_fields.items():
        if wrong in getattr(field.annotation, "model_fields", ()):
            return f'Did you mean "{section}.{wrong}"?'
    return f"The keys here are {', '.join(model.model_fields)}."


def _line(text: str, location: list[str | int]) -> int:
    node, line = yaml.compose(text, _TextLoader), 0
    for part in location:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == part:
                    node, line = value, key.start_mark.line
    return line + 1


def load_storage(
    recipe: str | None, locations: Sequence[str | None], blocks: Callable[[str], Any] | None = None
) -> tuple[Storage, str]:
    """Storage with the recipe's options for `locations`, and the first location, by default the recipe's destination.

    Other options stay unresolved, so that a machine which only validates needs no credentials for the sources.
    """
    settings: dict[str, Any] = {}
    if recipe:
        where = urls.absolute(recipe)
        settings = _parse(_read(where), where)
        _anchor_paths(settings, urls.parent(where))
    destination = locations[0] or settings.get("destination")
    if not destination:
        raise UsageError("Give the dataset's destination, or the recipe that names it.")
    used = [urls.absolute(location) for location in (destination, *locations[1:]) if location]
    _refuse_credentials(" ".join(used))
    given = settings.get("storage_options") or {}
    given = resolve_references(given, blocks) if isinstance(given, str) else given
    if not isinstance(given, dict):
        raise UsageError(f"{recipe}: storage_options must map URL prefixes to options. Correct it.")
    options = {
        prefix: value
        for prefix, value in given.items()
        if any(Storage({prefix: {"fits": True}}).options_for(url) for url in used)
    }
    return Storage(resolve_references(options, blocks)), used[0]
