"""fairseq: SPLIT.tsv, whose first line is the audio's folder, with SPLIT.wrd or SPLIT.ltr line by line."""

import re
from collections.abc import Iterator
from itertools import islice

from shardwright import urls
from shardwright.sources.place import Layout, Place
from shardwright.sources.row import Row, is_split

_ENTRY = re.compile(r"([^\t]+)\t\s*\d+\s*")


def _recognises(place: Place) -> bool:
    if ".tsv" not in place.name.lower() or len(place.head) < 2:
        return False
    return "\t" not in place.head[0].strip() and _ENTRY.fullmatch(place.head[1]) is not None


def _texts(labels: Place, expected: int, tsv: Place) -> list[str | None]:
    texts = [line for _, line in labels.lines()]
    while len(texts) > expected and texts[-1] is not None and not texts[-1].strip():
        texts.pop()
    if len(texts) != expected:
        raise labels.error(
            f"it has {len(texts)} lines, but {tsv.name} lists {expected} clips. They pair by line, so texts would "
            "land on the wrong clips. Write both files again"
        )
    if ".ltr" in labels.name:
        return [text and "".join(text.split()).replace("|", " ").strip() for text in texts]
    return texts


def _rows(place: Place) -> Iterator[Row]:
    def entries() -> Iterator[tuple[int, str | None]]:
        return islice(((number, line) for number, line in place.lines() if line is None or line.strip()), 1, None)

    stem = place.name.lower().rpartition(".tsv")[0]
    stem, count = place.name[: len(stem)], sum(1 for _ in entries())
    found = [labels for suffix in (".wrd", ".ltr") if (labels := place.beside(stem + suffix))]
    texts = [_texts(labels, count, place) for labels in found]
    if (dictionary := place.beside("dict.ltr.txt")) and place.recipe.text.tokenizer == "bytes":
        place.warn(f"To tokenize with the dictionary beside {place.title}, add --tokenizer {dictionary.url}")
    root = place.head[0].strip().replace("\\", "/") if place.head else ""
    for index, (number, line) in enumerate(entries()):
        if line is None or (texts and texts[0][index] is None):
            yield place.long_line(number)
            continue
        name = line.partition("\t")[0].strip()
        row = place.row(
            place.origin(number),
            name if place.source.root else urls.join(root, name),
            place.source.root or place.folder,
        )
        row.text, row.split = texts[0][index] if texts else None, stem if is_split(stem) else None
        yield row if _ENTRY.fullmatch(line) else row.reject("bad_row", "it is not a path, a tab and a sample count")


LAYOUT = Layout("fairseq", _recognises, _rows)
