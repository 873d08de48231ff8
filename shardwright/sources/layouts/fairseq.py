"""fairseq: SPLIT.tsv, whose first line is the audio's folder, with SPLIT.wrd or SPLIT.ltr line by line."""

import re
from collections.abc import Iterator
from itertools import islice, repeat

from shardwright import urls
from shardwright.progress import count
from shardwright.sources.row import Row, is_split, kind_of
from shardwright.sources.source_path import Layout, Place
from shardwright.sources.tables import find_header


def _recognises(place: Place) -> bool:
    if ".tsv" not in place.name.lower() or len(place.head) < 2:
        return False
    root, *entries = place.head
    if "\t" in root.strip():
        return False
    header = find_header(place)  # the folder may well be called audio
    return any(kind_of(line.partition("\t")[0].strip()) for line in entries[:3] if "\t" in line) and not (
        header and len(header.names) > 1
    )


def _entries(place: Place) -> Iterator[tuple[int, str | None]]:
    return islice(((number, line) for number, line in place.lines() if line is None or line.strip()), 1, None)


def _check_pairing(labels: Place, tsv: Place, clips: int) -> None:
    lines = filled = 0
    for lines, line in labels.lines():
        filled = lines if line is None or line.strip() else filled
    # Blank lines at the end count as texts only where empty ones are expected, or they could hide a lost line.
    if not filled <= clips <= (lines if labels.recipe.text.allow_missing else filled):
        raise labels.error(
            f"it has {count(filled, 'line')}, but {tsv.name} lists {count(clips, 'clip')}. They pair by line, so "
            "texts would land on the wrong clips. Write both files again"
            + ", or set text.allow_missing if the last texts are meant to be empty"
            * (filled < clips <= lines)
        )


def _texts(labels: Place) -> Iterator[str | None]:
    for _, line in labels.lines():
        yield line and ("".join(line.split()).replace("|", " ") if ".ltr" in labels.name.lower() else line).strip(" \t")


def _rows(place: Place) -> Iterator[Row]:
    if not place.head:
        return
    stem = re.sub(r"\.\w+(\.gz)?$", "", place.name)
    found = [labels for suffix in (".wrd", ".ltr") if (labels := place.beside(stem + suffix))]
    clips = sum(1 for _ in _entries(place))
    for labels in found:
        _check_pairing(labels, place, clips)
    if found and (dictionary := place.beside("dict.ltr.txt")) and place.recipe.text.tokenizer == "bytes":
        place.warn(f"To tokenize with the dictionary beside {place.title}, add --tokenizer {dictionary.url}")
    root = "" if place.source.root else place.head[0].strip().replace("\\", "/").rstrip("/") + "/"
    base, split = place.source.root or place.folder, stem if is_split(stem) else None
    if not place.holder((root + line.partition("\t")[0] for line in place.head[1:17]), [""]) and not urls.is_url(root):
        place.warn(
            f"The first clips of {place.title} were not found in {root or base}. If they are in another folder, "
            f"name it with {place.setting('root')}=FOLDER"
        )
    for (number, line), text in zip(_entries(place), _texts(found[0]) if found else repeat(""), strict=False):
        if line is None or text is None:
            yield place.long_line(number)
            continue
        name = line.partition("\t")[0].strip()
        row = place.row(place.origin(number), name if name.startswith("/") else root + name, base)
        row.text, row.split, row.kind = text if found else None, split, "audio"
        yield row


LAYOUT = Layout("fairseq", _recognises, _rows)
