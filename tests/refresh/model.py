"""What a dataset should hold, worked out from the manual's rules with none of the product's code."""

import hashlib
from collections import Counter
from typing import NamedTuple

RATE = 16000


class Medium(NamedTuple):
    """A file, by what it was made from. `size` is a clip's samples or a photo's width, and None if it is damaged."""

    seed: int
    size: int | None
    fault: str | None = None


class Sample(NamedTuple):
    split: str
    path: str
    medium: Medium
    cut: tuple | None
    companion: Medium | None
    text: str | None
    label: str | None


def expected(rows, files, recipe):
    """The samples, and the number of rows rejected for each reason."""
    rejected, samples, seen = Counter(), [], set()
    usable = []
    for row in rows:
        # Only whole repeats and other captions, cuts or splits share an id here.
        if _is_excluded(row, recipe):
            rejected["excluded"] += 1
        elif (whole := tuple(sorted(row.items()))) in seen:
            rejected["duplicate"] += 1
        else:
            seen.add(whole)
            usable.append(row)
    for row in usable:
        if not row["text"] and not recipe.get("text", {}).get("allow_missing"):
            rejected["no_text"] += 1
        elif reason := _fault(row, files, recipe):
            rejected[reason] += 1
        else:
            samples.append(_sample(row, files, recipe))
    if recipe.get("dedup"):
        distinct = {}
        for sample in sorted(samples, key=lambda sample: sample.split == "train"):
            distinct.setdefault(sample[2:], sample)
        rejected["duplicate"] += len(samples) - len(distinct)
        samples = list(distinct.values())
    return samples, +rejected


def _is_excluded(row, recipe):
    conditions = recipe.get("filter", {}).get("columns", {})
    by_score = "score" in conditions and row["score"] < conditions["score"]["min"]
    return by_score or row["speaker"] in conditions.get("speaker", {}).get("exclude", ())


def _fault(row, files, recipe):
    limits = recipe.get("filter", {})
    if row.get("duration", 9) < limits.get("min_duration", 0):  # judged by the manifest, before any look at the file
        return "too_short"
    media = [files.get(row[column]) for column in ("file", "ref_audio", "mask") if row.get(column)]
    if None in media:
        return "missing"
    if fault := next(filter(None, (medium.fault for medium in media)), None):
        return fault
    size = media[0].size
    if size < limits.get("min_duration", 0) * RATE:
        return "too_short"
    return "too_small" if size < limits.get("min_side", 0) else None


def _sample(row, files, recipe):
    text = row["text"].lower() if recipe.get("text", {}).get("case") else row["text"]
    cut = (row["offset"], row["duration"]) if "offset" in row else None
    companion = files.get(row.get("ref_audio") or row.get("mask"))
    return Sample(_split(row, recipe), row["file"], files[row["file"]], cut, companion, text, row.get("label"))


def _split(row, recipe):
    settings = recipe.get("splits", {})
    if row["split"] != "train":
        return row["split"]
    draw = int(hashlib.md5(f"\x1f{row[settings.get('by', 'file')]}".encode()).hexdigest()[:13], 16) / 16**13
    return "validation" if draw < settings.get("validation", 0) else "train"
