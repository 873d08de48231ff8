"""After any edits, a refresh holds what a model of the rules says. SEEDS=50 tries more."""

import io
import os
import random
from collections import Counter

import numpy as np
import pytest
import soundfile
from PIL import Image

from shardwright.refresh import partitions
from tests.corpora import clip, jsonl, mask, photo, stored, version_of, wave, write
from tests.refresh.model import RATE, Medium, expected

HEIGHT = 40
EDITS = ["add", "copy", "repeat", "caption", "cut", "label", "companion", "media", "break", "text", "drop"]
EDITS += 2 * ["recipe"]
FILTERS = [{}, {"columns": {"speaker": {"exclude": ["s1"]}}}, {"columns": {"score": {"min": 2}}}]
SETTINGS = {
    "splits": [{}, {"validation": 0.3}, {"validation": 0.5, "by": "speaker"}],
    "text": [{}, {"case": "lower"}, {"allow_missing": True}],
    "length": [{}, {"patch_size": 2}],
    "shards": [{"max_samples": 5}, {"size": "40KB"}],
    "members": [{}, {"tokens": "ids.npy"}],
    "dedup": [True, True, False],
}
OF_KIND = {
    "audio": {"filter": [*FILTERS, {"min_duration": 0.12}], "audio": [{}, {"codec": "wav"}]},
    "image": {"filter": [*FILTERS, {"min_side": 30}], "image": [{}, {"quality": 50}]},
}


class Corpus:
    """A manifest and its files, which are edited at random."""

    def __init__(self, folder, kind, chance):
        self.folder, self.kind, self.chance = folder, kind, chance
        self.rows, self.files, self.recipe = [], {}, {"kind": kind, "shards": {"max_samples": 6}}
        self.companion = "ref_audio" if kind == "audio" else "mask"
        for _ in range(16):
            self.add()

    def new_file(self, name=None, like=None):
        seed, step = self.chance.randrange(10**6), self.chance.randint(2, 5)
        medium = like or Medium(seed, step * (800 if self.kind == "audio" else 8))
        name = name or f"{seed}.{'wav' if self.kind == 'audio' else 'jpg'}"
        self.files[name] = medium
        write(self.folder, {name: content(medium, name)})
        return name

    def add(self, **cells):
        chance, split = self.chance, self.chance.choice(["train", "train", "test"])
        row = {"text": f"Text {chance.randrange(99)}", "speaker": f"s{chance.randrange(4)}", "split": split}
        if chance.random() < 0.5:  # ids start anew in each split
            row["id"] = str(1 + max([int(r.get("id", 0)) for r in self.rows if r["split"] == split], default=0))
        self.rows.append({"file": self.new_file(), "score": chance.randrange(6), **row, **cells})

    def again(self, row, **cells):
        """Other rows of one file are left alone afterwards, so that they stay whole repeats or wholly distinct."""
        self.rows.append(row | cells)

    def edit(self):
        chance = self.chance
        row = chance.choice(self.rows)
        medium, is_alone = self.files.get(row["file"]), sum(r["file"] == row["file"] for r in self.rows) == 1
        is_whole = medium is not None and not medium.fault
        match chance.choice(EDITS):
            case "add":
                self.add()
            case "copy" if is_whole:
                self.add(file=self.new_file(like=medium), text=row["text"])
            case "repeat":
                self.again(row)
            case "caption":
                self.again(row, text=f"Caption {chance.random()}")
            case "cut" if self.kind == "audio" and is_alone:
                self.rows.remove(row)
                self.again(row, offset=0, duration=0.05)
                self.again(row, offset=0.05, duration=0.05)
            case "label" if is_alone:
                row["label"] = chance.choice(["cat", "dog", None])
            case "companion" if is_alone and is_whole and self.kind == "audio":
                row["ref_audio"] = chance.choice([self.new_file(), "gone.wav", None])
            case "companion" if is_alone and is_whole:
                seed = chance.randrange(2)
                row["mask"] = self.new_file(f"mask-{seed}-{medium.size}.png", Medium(seed, medium.size))
            case "media" if not any(r.get("mask") for r in self.rows if r["file"] == row["file"]):
                self.new_file(row["file"])
            case "break" if chance.random() < 0.3:
                self.files.pop(row["file"], None)
                (self.folder / row["file"]).unlink(missing_ok=True)
            case "break":
                self.new_file(row["file"], Medium(0, None, chance.choice(["empty", "unreadable"])))
            case "text" if is_alone:
                row["text"] = chance.choice(["", "Short", "A MUCH longer text than before"])
            case "drop":
                self.rows.remove(row)
            case "recipe":
                key, values = chance.choice(list((SETTINGS | OF_KIND[self.kind]).items()))
                self.recipe[key] = chance.choice(values)

    def manifest(self):
        return write(self.folder, {"m.jsonl": jsonl(self.rows)}) / "m.jsonl"


def content(medium, name):
    if medium.fault:
        return b"" if medium.fault == "empty" else b"junk"
    if name.endswith(".wav"):
        return clip(medium.size / RATE, medium.seed)
    return mask(medium.seed, medium.size, HEIGHT) if name.endswith(".png") else photo(medium.size, HEIGHT, medium.seed)


def as_it_should_be(sample, kind):
    if kind == "image":
        media = content(sample.medium, ".jpg")
        companion = sample.companion and pixels(content(sample.companion, ".png"))
    else:
        start, length = sample.cut or (0, 9)
        media = sound(sample.medium)[round(start * RATE) :][: round(length * RATE)]
        companion = sample.companion and sound(sample.companion).tobytes()
    return sample.split, hash(bytes(media)), companion and hash(companion), sample.text, sample.label


def as_it_is(sample, info):
    members = {role: sample.members[name] for role, name in info.members.items()}
    label = int(members.get("label", -1))
    if info.kind == "image":
        media, companion = members["image"], members.get("mask") and pixels(members["mask"])
    else:
        reference = members.get("ref_audio")
        media = sample.audio.tobytes()
        companion = reference and soundfile.read(io.BytesIO(reference), dtype="float32")[0].tobytes()
    return (
        sample.split,
        hash(media),
        hash(companion) if companion else None,
        sample.text,
        None if label < 0 else info.classes[label],
    )


def sound(medium):
    return wave(medium.size / RATE, medium.seed) + 0.0  # which turns -0.0 into 0.0


def pixels(png):
    """None for the blank mask of a photo that has none."""
    values = np.asarray(Image.open(io.BytesIO(png)))
    return None if (values == 255).all() else values.tobytes()


def tally(samples, recipe):
    """Of copies in two evaluation splits, dedup may keep either."""
    return Counter((split == "train" if recipe.get("dedup") else split, *rest) for split, *rest in samples)


@pytest.mark.parametrize("kind", ["audio", "image"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_a_refresh_holds_what_it_should(build, full_build, tmp_path, monkeypatch, seed, kind):
    if seed % 2:
        monkeypatch.setattr(partitions, "_ROWS", 12)
    chance, out = random.Random(f"{seed} {kind}"), tmp_path / "out"
    corpus = Corpus(tmp_path / "raw", kind, chance)
    for one_build in [build] * 4 + [full_build]:
        for _ in range(chance.randint(4, 14)):
            corpus.edit()
        summary = one_build(corpus.manifest(), out, allow=["broken", "shrink"], **corpus.recipe)
        samples, rejected = expected(corpus.rows, corpus.files, corpus.recipe)
        info = version_of(out).info
        assert summary["rejected"] == rejected
        held = [as_it_is(sample, info) for sample in stored(out).values()]
        should = [as_it_should_be(sample, kind) for sample in samples]
        assert tally(held, corpus.recipe) == tally(should, corpus.recipe)
        assert ("label" in info.members) == any(sample.label for sample in samples)
        assert (corpus.companion in info.members) == any(sample.companion for sample in samples)
    again = build(corpus.manifest(), out, **corpus.recipe)
    assert (again["published"], again["fetched"]) == (False, 0)
