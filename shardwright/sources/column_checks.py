"""What is wrong with a manifest's columns, and what to do about it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from shardwright.errors import UsageError
from shardwright.recipe.models import column_name
from shardwright.sources.nested import leaves
from shardwright.sources.row import Row, as_number, kind_of
from shardwright.sources.source_path import SourcePath

MEDIA = ("audio", "image", "file")
_STARTS = ("start", "start_time", "begin", "begin_time")


def no_media_column(names: Iterable[str], where: SourcePath, early: Iterable[Row] = ()) -> UsageError:
    for role, name in where.source.columns.items():
        if role in MEDIA:
            return _no_such_column(role, name, names, where)
    remedy = f"Name it with {where.setting('columns.audio')}=NAME (or columns.image), or add a header if there is none"
    cells = (cell for row in early for cell in leaves(row.columns or {}))
    if media := next(
        ((name, kind) for name, value in cells if isinstance(value, str) and (kind := kind_of(value))), None
    ):
        remedy = f"Name it with {where.setting(f'columns.{media[1]}')}={media[0]}"
    if where.title in where.findings.chosen:
        remedy += f". If this is no manifest, ignore it with {where.setting('layout')}=folder"
    return where.error(f"no audio or image column among {_among(names)}. {remedy}", line=1)


def _no_such_column(role: str, name: str, names: Iterable[str], where: SourcePath) -> UsageError:
    return where.error(f'no column "{name}" among {_among(names)}. Correct {where.setting(f"columns.{role}")}', line=1)


def _among(names: Iterable[str]) -> str:
    return ", ".join(f'"{name[:40]}"' for name in islice(names, 20))


def check_columns(names: list[str], roles: set[tuple[str, str]], early: list[Row], where: SourcePath) -> None:
    recipe, found = where.recipe, {role for role, _ in roles}
    for role, name in where.source.columns.items():
        if column_name(name) not in names:
            raise _no_such_column(role, name, names, where)
    if not found.intersection(MEDIA):
        raise no_media_column(names, where, early)
    unused = set(names) - {"", *(name for _, name in roles), *map(column_name, where.source.keep)}
    where.findings.left_out |= unused
    clips = [row for row in early if row.kind == "audio"]
    # Some corpora give the times of cuts to make, and others those of the cuts that their clips already are.
    if clips and "offset" not in found and (start := next((name for name in _STARTS if name in unused), None)):
        where.warn(
            f'The column "{start}" was ignored, and each file is taken whole. If it holds the second at which to cut, '
            f"add {where.setting('columns.offset')}={start} and name columns.end likewise."
        )
    if not found & {"text", "label"} and not (where.source.texts or where.source.labels):
        unused -= set(map(column_name, (*recipe.filter.columns, recipe.splits.by)))
        _check_unused(names, unused, early, bool(clips), where)


def _check_unused(names: list[str], unused: set[str], early: list[Row], is_audio: bool, where: SourcePath) -> None:
    """Media without a text or a label usually have one in a column that was not recognised."""
    words: dict[str, list[str]] = defaultdict(list)
    for row in early:
        for name, value in leaves({name: cell for name, cell in (row.columns or {}).items() if name in unused}):
            if isinstance(value, str) and value.strip() and as_number(value) is None:
                words[name].append(value)
    settings = where.recipe.text
    if not words or settings.allow_missing or settings.transcribe or where.source.segment:
        return
    likeliest = max(words, key=lambda name: _likeness_to_text(name, words[name]))
    role = "label" if _looks_like_labels(likeliest, words[likeliest]) else "text"
    remedy = f"Name it with {where.setting(f'columns.{role}')}={likeliest}"
    if is_audio and any("." not in name for name in words):
        raise where.error(
            f"no text column among {_among(names)}. {remedy}, or build without text with --set text.allow_missing=true",
            line=1,
        )
    if role == "label" or _likeness_to_text(likeliest, words[likeliest])[:2] > (False, False):
        where.warn(f'{where.title} gives no text or label, though its column "{likeliest}" may be the {role}. {remedy}')


def _likeness_to_text(name: str, values: list[str]) -> tuple[bool, bool, bool, int]:
    is_named = re.search(r"text|transcript|sentence|caption|words|prompt|descr", name.rpartition(".")[2]) is not None
    has_words = 2 * sum(" " in value.strip() for value in values) > len(values)
    return is_named, has_words, _looks_like_labels(name, values), len(set(values))


def _looks_like_labels(name: str, values: list[str]) -> bool:
    is_named = re.search(r"categ|class|label|genre|emotion|species|breed|intent", name) is not None
    return is_named or (1 < len(set(values)) <= len(values) / 4 and not any(" " in value for value in values))
