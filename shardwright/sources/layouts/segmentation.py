"""Photos with masks: images/ beside masks/, paired by name. Splits may stand above or below the two."""

from collections.abc import Iterator

from shardwright import urls
from shardwright.sources.layouts.folder import MASK_FOLDERS, media_rows
from shardwright.sources.place import Layout, Place
from shardwright.sources.row import Row, is_hidden, is_split

_PHOTO_FOLDERS = {"images", "image", "imgs", "img", "photos", "jpegimages"}


def _pairs(place: Place) -> Iterator[tuple[Place, Place]]:
    folders = {name.lower(): name for name, file in place.neighbours.items() if file.is_folder}
    photos, masks = sorted(folders.keys() & _PHOTO_FOLDERS), sorted(folders.keys() & MASK_FOLDERS)
    if photos and masks:
        yield place.at(folders[photos[0]], is_folder=True), place.at(folders[masks[0]], is_folder=True)
    else:
        for name in filter(is_split, folders.values()):
            yield from _pairs(place.at(name, split=name, is_folder=True))


def _by_name(place: Place) -> Iterator[tuple[str, Row]]:
    for path, files in place.storage.walk(place.url, skip=is_hidden):
        for row in media_rows(place, path, files):
            row.split = next(filter(is_split, path.split("/")), place.split)
            yield f"{path}/{urls.name(row.path).rpartition('.')[0].removesuffix('_mask')}", row


def _rows(place: Place) -> Iterator[Row]:
    for photos, mask_folder in _pairs(place):
        masks = dict(_by_name(mask_folder))
        unused = set(masks)
        for name, row in _by_name(photos):
            row.mask_url = masks[name].url if name in masks else None
            unused.discard(name)
            yield row
        for name in sorted(unused):
            yield masks[name].reject("missing", "this mask has no photo")


LAYOUT = Layout(
    "segmentation", lambda place: any(next(_by_name(masks), None) for _, masks in _pairs(place)), _rows, of_folder=True
)
