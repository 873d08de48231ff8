"""What the exports share: a version's samples in order of id, and a folder to write to."""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple

from shardwright import urls
from shardwright.dataset import tar
from shardwright.dataset.store import Version
from shardwright.errors import UsageError
from shardwright.loading.dataset import Dataset, key_of
from shardwright.progress import advance

_AT_ONCE = 32


class Clip(NamedTuple):
    name: str
    """Its id, after its source's name if there are several."""
    url: str
    text: str
    fields: dict[str, Any]
    ref_url: str | None
    ref_samples: int


class Export:
    def __init__(self, version: Version, out: str, max_samples: int) -> None:
        self.version, self.info, self.out, self.max_samples = version, version.info, out, max_samples
        self.splits = list(version.info.splits)
        self.files: list[str] = []
        """The manifests, as against the media."""
        self.record: tuple[str, bytes] | None = None
        """Written with the first files, so that a refused export leaves nothing, and a broken one can be run again."""
        self._storage, self._done = version.store.storage, 0

    def require(self, *roles: str) -> None:
        if missing := [role for role in roles if role not in self.info.members]:
            raise UsageError(
                f"This format needs {' and '.join(roles)}, and the dataset has no {missing[0]}. Choose another format."
            )

    def unless_rate(self, rate: int, trainer: str) -> Iterator[str]:
        if self.info.sample_rate != rate:
            yield f"The audio is at {self.info.sample_rate} Hz, and {trainer} usually takes {rate}."

    def dataset(self, split: str) -> Dataset:
        return Dataset(self.version, split)

    def names(self, data: Dataset) -> list[str]:
        ids = data.column("id")
        return list(ids if len(self.info.sources) == 1 else data.column("source") + "/" + ids)

    def samples(self, data: Dataset) -> Iterator[bytes]:
        """In the order in which they are stored, which is the fastest to read."""
        for sample in data.stream(range(len(data))):
            yield sample
            self._done += 1
            advance("Exporting", self._done, self.info.kept)

    def clips(self, split: str) -> list[Clip]:
        """Write each clip to audio/ as it is stored, and describe them in order of name."""
        data, members, codec, clips = self.dataset(split), self.info.members, self.info.recipe["audio"]["codec"], []

        def files() -> Iterator[tuple[str, bytes]]:
            for sample, name, ref_samples in zip(
                self.samples(data), self.names(data), data.column("ref_num_samples"), strict=True
            ):
                content, key = tar.unpack(sample), key_of(sample)
                path, ref_path = f"audio/{key[:2]}/{key}.{codec}", f"audio/{key[:2]}/{key}_ref.{codec}"
                reference = content.get(members.get("ref_audio", ""))
                yield path, content[members["audio"]]
                if reference:
                    yield ref_path, reference
                text, fields = content.get(members.get("text", ""), b"").decode(), json.loads(content[members["json"]])
                ref = (urls.join(self.out, ref_path), int(ref_samples)) if reference else (None, 0)
                clips.append(Clip(name, urls.join(self.out, path), text, fields, *ref))

        self.write_all(files())
        return sorted(clips, key=lambda clip: clip.name)

    def write_all(self, files: Iterable[tuple[str, bytes]]) -> None:
        files = chain([self.record] if self.record else [], files)
        self.record = None
        with ThreadPoolExecutor(16) as threads:
            while some := list(islice(files, _AT_ONCE)):
                list(threads.map(lambda file: self._storage.write(urls.join(self.out, file[0]), file[1]), some))

    def write_lines(self, name: str, lines: Iterable[str]) -> None:
        self._storage.write(urls.join(self.out, name), "".join(line + "\n" for line in lines).encode())
        self.files.append(name)
