"""Plain folders: split folders above class folders, and a text file beside each medium."""

from collections import Counter
from collections.abc import Iterator

from shardwright import urls
from shardwright.progress import count
from shardwright.sources.place import Layout, Place
from shardwright.sources.row import Row, is_hidden, is_split, kind_of
from shardwright.storage import File

_NO_CLASS = {
    "audio",
    "audios",
    "wav",
    "wavs",
    "flac",
    "clips",
    "recordings",
    "images",
    "image",
    "imgs",
    "img",
    "photos",
    "jpegimages",
    "data",
}
_TEXTS = (".txt", ".normalized.txt", ".lab", ".caption")
_CLASS_FILES = ("classes.txt", "class_names.txt", "classnames.txt", "synset_words.txt", "loc_synset_mapping.txt")
MASK_FOLDERS = {"masks", "mask", "segmentationclass", "segmentationobject", "annotations"}


def media_rows(place: Place, path: str, files: list[File]) -> Iterator[Row]:
    """The media of one folder, each with the text file that bears its name."""
    folder = urls.join(place.url, path)
    texts = {file.name.lower(): file for file in files if file.name.lower().endswith(_TEXTS)}
    texts |= {file.name: file for file in files if file.name.endswith(_TEXTS)}
    for file in files:
        kind = kind_of(file.name)
        if kind is None:
            continue
        url = urls.join(folder, file.name)
        name = place.name_of(url)
        if place.only is None or url in place.only:
            row = Row(name, name, url, kind=kind, incidental=True, bytes=file.size, stamp=file.stamp or None)
            stems = (file.name.rpartition(".")[0], file.name) if texts else ()
            names = [stem + suffix for stem in stems for suffix in _TEXTS]
            if text := next(filter(None, (texts.get(name) or texts.get(name.lower()) for name in names)), None):
                row.text_url, row.text_stamp = urls.join(folder, text.name), text.stamp
                if text.size > place.recipe.limits.line:
                    row.reject("too_large", f"{text.name} is over limits.line ({place.recipe.limits.line:,} bytes)")
            yield row


def split_and_class(folders: list[str]) -> tuple[str | None, str | None]:
    named = [name for name in folders if name and name.lower() not in _NO_CLASS]
    if named and is_split(named[0]):
        return named[0], next(iter(named[1:]), None)
    if len(named) > 2 and is_split(named[1]):  # an archive's own folder above the splits
        return named[1], named[2]
    return None, next(iter(named), None)


def _rows(place: Place) -> Iterator[Row]:
    ignored: Counter[str] = Counter()
    for path, files in place.storage.walk(place.url, skip=is_hidden):
        split, label = split_and_class(place.name_of(urls.join(place.url, path)).split("/"))
        for file in files:
            if not path and file.name.lower() in _CLASS_FILES:
                place.findings.classes = [
                    line.strip() for _, line in place.at(file.name).lines() if line and line.strip()
                ]
            elif path and not kind_of(file.name) and not file.name.lower().endswith(_TEXTS):
                ignored[urls.suffix(file.name) or file.name] += 1
        for row in media_rows(place, path, files):
            row.split, row.label = split, label
            yield row
    if ignored and place.only is None:
        kinds = ", ".join(suffix for suffix, _ in ignored.most_common(5))
        place.warn(f"Ignored {count(ignored.total(), 'file')} that hold no audio or image by their names ({kinds}).")


LAYOUT = Layout("folder", lambda place: True, _rows, of_folder=True)
