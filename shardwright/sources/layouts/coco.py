"""COCO captions: one sample for each caption."""

import re
from collections import defaultdict
from collections.abc import Iterator

from shardwright.sources.layouts import json_manifest
from shardwright.sources.place import Layout, Place
from shardwright.sources.row import Row, as_name


def _recognises(place: Place) -> bool:
    start = json_manifest.opening(place).lstrip()
    has_lists = re.search(r'"(images|annotations)"\s*:\s*\[\s*\{', start) and ".jsonl" not in place.name
    return bool(has_lists) and start.startswith("{") and bool({"id", "image_id"} & json_manifest.first_keys(place))


def _rows(place: Place) -> Iterator[Row]:
    document = json_manifest.document(place)
    try:
        images = {as_name(image["id"]): image for image in document["images"]}
        captions = defaultdict(list)
        for note in document["annotations"]:
            captions[as_name(note["image_id"])].append((as_name(note.get("id")), str(note["caption"])))
        names = {number: str(image["file_name"]) for number, image in images.items()}
    except (KeyError, TypeError, AttributeError) as error:
        raise place.error(
            f"COCO captions need images and annotations with captions, and here {error} is missing"
        ) from None
    part = place.name.rpartition("_")[2].partition(".")[0]  # annotations/captions_val2017.json has val2017/
    base = place.find_base(names.values(), ("", "images", part, f"../{part}", f"../images/{part}", "../images"))
    for number, name in names.items():
        for caption_id, caption in captions.pop(number, [(None, "")]):
            row = place.row(f"{place.title}, image {number}", name, base)
            row.id, row.text, row.kind, row.columns = (
                caption_id and f"{row.path}#{caption_id}",
                caption,
                "image",
                images[number],
            )
            yield row
    for number, orphans in captions.items():
        for caption_id, _ in orphans:
            yield Row(f"{place.title}, annotation {caption_id}").reject("missing", f"its image {number} is not listed")


LAYOUT = Layout("coco", _recognises, _rows)
