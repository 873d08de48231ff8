"""A file or folder of a source, with what a layout needs to read it."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from shardwright import urls
from shardwright.errors import UsageError
from shardwright.recipe import Recipe, Source
from shardwright.sources.lines import read_lines
from shardwright.sources.row import Row, is_hidden, kind_of
from shardwright.storage import File, Storage


@dataclass
class Findings:
    """What reading one source showed, besides its rows."""

    root: str = ""
    """The folder that ids are relative to."""
    layouts: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)
    chosen: list[str] = field(default_factory=list)
    """The manifests that were found in a folder."""
    left_out: set[str] = field(default_factory=set)
    classes: list[str] | None = None

    @property
    def layout(self) -> str:
        return ", ".join(self.layouts) + (f" ({', '.join(self.chosen[:6])})" if self.chosen else "")


@dataclass(frozen=True)
class Place:
    storage: Storage
    recipe: Recipe
    source: Source
    findings: Findings
    url: str
    is_folder: bool
    split: str | None = None
    only: frozenset[str] | None = None
    """The media files that a pattern matched, if it did not match the whole folder."""

    @property
    def name(self) -> str:
        return urls.name(self.url)

    @property
    def folder(self) -> str:
        return self.url if self.is_folder else urls.parent(self.url)

    @cached_property
    def title(self) -> str:
        return self.name_of(self.url) or self.name

    @cached_property
    def neighbours(self) -> dict[str, File]:
        """What stands in this folder, or beside this file."""
        return {file.name: file for file in self.storage.ls(self.folder) if not is_hidden(file.name)}

    @cached_property
    def head(self) -> list[str]:
        """The first lines that hold anything."""
        return list(islice((line for _, line in self.lines() if line and line.strip()), 50))

    def at(self, *path: str, split: str | None = None, is_folder: bool = False) -> "Place":
        return replace(self, url=urls.join(self.folder, *path), is_folder=is_folder, split=split or self.split)

    def beside(self, *names: str) -> "Place | None":
        """The first of these files that exists in this folder, plain or compressed."""
        for name in (name + suffix for name in names for suffix in ("", ".gz")):
            file = self.storage.stat(urls.join(self.folder, name))
            if file is not None and not file.is_folder:
                return self.at(name)
        return None

    def name_of(self, url: str) -> str:
        inside = urls.relative(url, self.findings.root)
        return url if inside is None else inside

    def lines(self) -> Iterator[tuple[int, str | None]]:
        """Numbered lines without their ends; None for one that is past the limit."""
        return read_lines(self.storage, self.url, self.source.encoding, self.recipe.limits, self.setting("encoding"))

    def origin(self, line: int) -> str:
        return f"{self.title}, line {line}"

    def long_line(self, line: int) -> Row:
        return Row(self.origin(line)).reject(
            "too_large", f"the line is over limits.line ({self.recipe.limits.line:,} bytes)"
        )

    def warn(self, message: str) -> None:
        self.findings.warnings[message] = None

    def setting(self, key: str) -> str:
        return f"--set sources.{self.recipe.sources.index(self.source)}.{key}"

    def error(self, message: str, line: int | None = None) -> UsageError:
        return UsageError(f"{self.url}{f', line {line}' if line else ''}: {message}")

    def find_base(self, paths: Iterable[str], candidates: Iterable[str]) -> str:
        """The folder that relative paths start from: the first candidate that holds one of the first few."""
        if self.source.root:
            return self.source.root
        some = [path for path in islice(map(_posix, paths), 8) if path and not _is_absolute(path) and "\0" not in path]
        for base in (urls.join(self.folder, candidate) for candidate in candidates):
            tried = (urls.join(base, path) for path in some if path.isprintable())
            if any(self._may_read(url) and self.storage.stat(url) for url in tried):
                return base
        return self.folder

    def row(self, origin: str, path: str, base: str) -> Row:
        """A row for the media file that a manifest names."""
        row = Row(origin, _posix(path))
        row.url, row.kind = self.locate(row, path, base), kind_of(row.path)
        return row

    def locate(self, row: Row, path: str, base: str) -> str | None:
        """A manifest is data, so a path that it may not name rejects the row."""
        path = _posix(path)
        if not path or "\0" in path:
            row.reject("bad_row", "it names no file")
        elif urls.holds_credentials(path):
            row.path = ""
            row.reject("bad_row", "its URL holds a password or a signature; use storage_options instead")
        else:
            url = urls.absolute(path) if _is_absolute(path) else urls.join(base, path)
            if self._may_read(url):
                return url
            row.reject(
                "bad_row",
                f"a manifest in remote storage may not point to {path}. To trust it, {self.setting('allow_paths')}=PREFIX",
            )
        return None

    def _may_read(self, url: str) -> bool:
        if self._reach is None or _reach(url) == self._reach:
            return True
        prefixes = (*self.source.allow_paths, *filter(None, [self.source.root]))
        plain = not urls.is_chained(url) and "/../" not in url + "/"
        return plain and any(urls.relative(url, prefix) is not None for prefix in prefixes)

    @cached_property
    def _reach(self) -> tuple[str, ...] | None:
        return _reach(self.url) if urls.is_url(self.url) else None


class Layout(NamedTuple):
    name: str
    recognises: Callable[[Place], bool]
    rows: Callable[[Place], Iterator[Row]]
    of_folder: bool = False


def _reach(url: str) -> tuple[str, ...]:
    """What two URLs share if they are on one host. Buckets of one object store are."""
    protocol, path, tail = urls.split(url)
    return protocol, tail, "" if tail or protocol in ("s3://", "gs://") else re.split(r"[/?#]", path)[0]


def _posix(path: str) -> str:
    return path.strip().replace("\\", "/")


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or urls.is_url(path)
