"""Texts or labels by the names of their media: a list with a name and a value on each line, or a folder of texts."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from shardwright import urls
from shardwright.recipe.models import column_name
from shardwright.sources.columns import roles_of
from shardwright.sources.layouts.folder import TEXT_ENDINGS
from shardwright.sources.row import kind_or_video
from shardwright.sources.source_path import SourcePath

_NAME_THEN_VALUE = re.compile(r'\s*(?:"([^"]+)"|([^\t|]+?)(?=\s*[\t|])|([^\s,;]+))\s*([\t|,; ])\s*(.*)')


class Entry(NamedTuple):
    name: str
    """A path, without a medium's ending."""
    value: str | None
    url: str | None = None
    stamp: str | None = None
    """These two are of a text file."""


def stem_of(path: str) -> str:
    path = path.strip().replace("\\", "/").removeprefix("./")
    return path.rpartition(".")[0] if kind_or_video(path) else path


def entries_of(where: SourcePath, role: str) -> Iterator[Entry]:
    return _in_folder(where) if where.is_folder else _in_list(where, role)


def name_and_value(line: str) -> Entry | None:
    if (found := _NAME_THEN_VALUE.fullmatch(line)) is None:
        return None
    value = found[5].strip().rstrip("\t|" + found[4] * (found[4] == ";"))
    if len(value) > 1 and value[0] == value[-1] == '"' and found[4] != " ":
        value = value[1:-1].replace('""', '"')
    return Entry(stem_of(found[1] or found[2] or found[3]), value)


def _in_folder(where: SourcePath) -> Iterator[Entry]:
    for path, files in where.walk():
        for file in files:
            ending = max((end for end in TEXT_ENDINGS if file.name.lower().endswith(end)), key=len, default="")
            if ending and file.size <= where.recipe.limits.line:
                name = stem_of(f"{path}/{file.name[: -len(ending)]}".lstrip("/"))
                yield Entry(name, None, urls.join(where.url, path, file.name), file.stamp)


def _in_list(where: SourcePath, role: str) -> Iterator[Entry]:
    lines = (line for _, line in where.lines() if line and line.strip(" \t,;"))
    first = next(lines, "")
    mark = max("\t|;,", key=first.count)
    names = [column_name(name.strip('" ')) for name in first.rstrip(mark).split(mark)]
    if len(names) < 3 or not all(re.fullmatch(r"\w*", name) for name in names):
        yield from filter(None, map(name_and_value, chain([first], lines)))
        return
    roles = roles_of(names, where)
    if role not in roles:
        raise where.error(
            f"which of {', '.join(names)} is the {role}? Say it with {where.setting(f'columns.{role}')}=NAME", 1
        )
    key = next((roles[one] for one in ("audio", "image", "file", "id") if one in roles), next(filter(None, names)))
    for cells in csv.DictReader(
        lines, names, restval="", delimiter=mark, quoting=csv.QUOTE_MINIMAL if mark in ",;" else csv.QUOTE_NONE
    ):
        yield Entry(stem_of(cells[key]), cells[roles[role]].strip())
