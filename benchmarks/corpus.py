"""A corpus of any size: a JSONL manifest, and hard links to a few hundred distinct files."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import synthesis

DISTINCT = 200
Row = dict[str, Any]


class Media(NamedTuple):
    name: str
    suffix: str
    make: Callable[[np.random.Generator, Path], synthesis.Facts]


SPEECH = Media("speech", "flac", synthesis.speech)
STUDIO = Media("studio", "wav", synthesis.studio)
BLIPS = Media("blips", "flac", synthesis.blip)
PHOTOS = Media("photos", "jpg", synthesis.photo)
THUMBNAILS = Media("thumbnails", "jpg", synthesis.thumbnail)


@dataclass(frozen=True)
class Corpus:
    """A row depends only on its number, so a larger corpus begins with the smaller one."""

    work: Path
    media: Media
    rows: int

    @property
    def is_image(self) -> bool:
        return self.media.suffix == "jpg"

    @property
    def name(self) -> str:
        return f"{self.media.name}-{self.rows}"

    def row(self, number: int) -> Row:
        facts = self._originals[number % DISTINCT]
        # The number makes each text unique, so that a text beside the wrong media shows.
        return {"id": f"s{number:07d}", "path": self._path(number), **facts, "text": f"{facts['text']} {number}"}

    def original(self, number: int) -> Path:
        return self._originals_folder / f"{number % DISTINCT}.{self.media.suffix}"

    def manifest(self) -> Path:
        """Make the corpus, unless it is there."""
        manifest = self.work / "corpora" / self.name / "manifest.jsonl"
        if not manifest.exists():
            print(f"Making {self.name}", file=sys.stderr)
            self.write(manifest)
        return manifest

    def manifest_repeated(self, times: int) -> Path:
        """A manifest that names each file that often, under ids and texts of its own."""
        manifest = self.manifest().with_name(f"{times}-times.jsonl")
        if not manifest.exists():
            partial = manifest.with_suffix(".partial")
            with partial.open("w") as lines:
                for number in range(times * self.rows):
                    lines.write(json.dumps(self.row(number) | {"path": self._path(number % self.rows)}) + "\n")
            partial.replace(manifest)
        return manifest

    def write(self, manifest: Path) -> None:
        """Files that are there already stay untouched. The manifest comes last, and marks the corpus as whole."""
        manifest.parent.mkdir(parents=True, exist_ok=True)
        partial = manifest.with_suffix(".partial")
        with partial.open("w") as lines:
            for number in range(self.rows):
                row = self.row(number)
                if not (path := manifest.parent / row["path"]).exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    os.link(self.original(number), path)
                lines.write(json.dumps(row) + "\n")
        partial.replace(manifest)

    def warm(self) -> None:
        """Bring it into the page cache, so that the first tool to run does not pay for the disk."""
        for number in range(min(self.rows, DISTINCT)):
            self.original(number).read_bytes()

    def _path(self, number: int) -> str:
        return f"data/{number // 500:04d}/s{number:07d}.{self.media.suffix}"

    @property
    def _originals_folder(self) -> Path:
        return self.work / "corpora" / self.media.name

    @cached_property
    def _originals(self) -> list[Row]:
        index = self._originals_folder / "index.json"
        if not index.exists():
            index.parent.mkdir(parents=True, exist_ok=True)
            random, originals = np.random.default_rng(0), []
            for number in range(DISTINCT):
                facts = self.media.make(random, self.original(number))
                count = 10 if self.is_image else 1 + int(2.6 * facts["frames"] / facts["rate"])
                originals.append({**facts, "text": synthesis.words(random, count)})
            index.write_text(json.dumps(originals))
        return list(json.loads(index.read_text()))
