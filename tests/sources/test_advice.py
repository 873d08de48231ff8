"""Where a layout is not known, the build names the files, and its advice leads to the right dataset."""

import re
import shlex

import pytest

import shardwright
from shardwright.errors import UsageError
from shardwright.recipe import load_recipe
from shardwright.sources.lists import entries_of
from shardwright.sources.source_path import Findings, SourcePath
from shardwright.storage import Storage
from tests.corpora import clip, photo, stored, version_of, write

CLIPS = {f"audio/{speaker}/{speaker}_{n}.wav": clip(seed=n) for speaker in ("ann", "bob") for n in (1, 2)}
NAMES = [path.rpartition("/")[2][:-4] for path in CLIPS]
PHOTOS = {f"train/img{n}.jpg": photo(seed=n) for n in range(4)}
RECIPE = load_recipe({"sources": ["/raw"], "destination": "/out"})


def lines(pattern, names=NAMES):
    return "".join(pattern.format(name=name, odd=index % 2) + "\n" for index, name in enumerate(names))


@pytest.fixture
def follow(build, monkeypatch, tmp_path):
    """Builds, takes the advice of each message that has the words, and gives the final dataset's samples."""
    real = shardwright.build

    def run(source, words):
        overrides = []
        monkeypatch.setattr(shardwright, "build", lambda recipe, **flags: real(recipe, overrides=overrides, **flags))
        for attempt in range(4):
            try:
                messages = build(source, out := tmp_path / f"out{attempt}")["warnings"]
            except UsageError as error:
                messages = [str(error)]
            if not (message := next((one for one in messages if re.search(words, one)), None)):
                assert attempt
                return stored(out), version_of(out).info.classes
            if "Give it as the source" in message:
                source = re.search(r"though (\S+) may", message)[1]
            overrides += [shlex.split(one)[0].rstrip(";,") for one in re.findall(r"--set (\S+)", message)[:1]]
        raise AssertionError(messages)

    return run


@pytest.mark.parametrize(
    ("files", "source"),
    [
        ({"transcript/all.txt": lines("{name} I am {name}")}, ""),
        ({"transcript/all.txt": lines("{name} I am {name}")}, "audio"),
        ({"words.tsv": lines("{name}.wav\tI am {name}")}, ""),
        ({"words.csv": "Clip;Words\r\n" + lines('{name};"I am {name}"')}, "audio"),
        ({f"words/{name[:3]}/{name}.lab": f"I am {name}" for name in NAMES}, ""),
        ({f"txt/{name}.txt": f"I am {name}" for name in NAMES}, "audio"),
        (
            {"m.csv": "file_name,text\n" + "".join(f"{p},I am {n}\n" for p, n in zip(CLIPS, NAMES, strict=True))},
            "audio",
        ),
    ],
)
def test_texts_that_were_overlooked_are_named(follow, tmp_path, files, source):
    samples, _ = follow(write(tmp_path / "raw", CLIPS | files) / source, "may hold them")
    assert {name.rpartition("/")[2][:-4]: one.text for name, one in samples.items()} == {n: f"I am {n}" for n in NAMES}


@pytest.mark.parametrize(
    "files",
    [
        {"labels.csv": "id,breed\n" + lines("{name},dog{odd}", [f"img{n}" for n in range(4)])},
        {"labels.csv": "id,fold,breed,label\n" + lines("{name},1,x,dog{odd}", [f"img{n}" for n in range(4)])},
        {"meta/list.csv": "filename,fold,category\n" + lines("{name}.jpg,1,dog{odd}", [f"img{n}" for n in range(4)])},
    ],
)
def test_labels_that_were_overlooked_are_named(follow, tmp_path, files):
    samples, classes = follow(write(tmp_path / "raw", PHOTOS | files) / "train", "may hold them|may be the label")
    assert {name[-5]: classes[int(one.members["cls"])] for name, one in samples.items()} == {
        str(n): f"dog{n % 2}" for n in range(4)
    }


def test_texts_that_are_boxes_are_named(follow, tmp_path):
    boxes = {path.replace(".jpg", ".txt"): "0 0.51 0.42 0.2 0.3\n" for path in PHOTOS}
    samples, _ = follow(write(tmp_path / "raw", PHOTOS | boxes), r"columns of numbers, as in \S+img\d\.txt")
    assert [list(one.members) for one in samples.values()] == [["jpg", "json"]] * 4


def test_files_that_name_no_medium_earn_no_advice(build, tmp_path):
    files = PHOTOS | {"notes.txt": "Taken in 2019.\n", "README.txt": "img1 is blurred\n", "all.txt": "img1.jpg\n"}
    assert build(write(tmp_path / "raw", files) / "train", tmp_path / "out")["warnings"] == []


def test_a_name_that_could_mean_two_files_gives_no_text(build, tmp_path):
    files = {f"{path}.wav": clip() for path in ("a/1", "b/1", "a/2", "b/2")}
    raw = write(tmp_path, {f"raw/{path}": one for path, one in files.items()} | {"t.txt": "1 whose\nb/2 bees\n"})
    summary = build({"path": raw / "raw", "texts": raw / "t.txt"}, tmp_path / "out")
    assert {name: one.text for name, one in stored(tmp_path / "out").items()} == {"b/2.wav": "bees"}
    assert "has no text, or several, for 3 files" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("listed", "text"),
    [
        ("file,text,\na.wav,One,\nb.wav,Two,\n", "One"),
        ("a.wav,One,\nb.wav,Two,\n", "One"),
        ('text,file\n"One, more",a.wav\nTwo,b.wav\n', "One, more"),
        ('file,text\na.wav,"One\nmore"\nb.wav,Two\n', "One\nmore"),
        ("file,text\na.wav,One\tmore\nb.wav,Two\n", "One\tmore"),
        ("id,fold,text\na,1,One, more\nb,1,Two\n", "One, more"),
        ("Our list\n\nID;Text;Fold\r\na;One;1\r\n;;\r\nb;Two;1\r\n", "One"),
    ],
)
def test_a_list_of_texts_as_people_save_it(tmp_path, listed, text):
    where = SourcePath(
        Storage(), RECIPE, RECIPE.sources[0], Findings(), str(write(tmp_path, {"t": listed}) / "t"), False
    )
    found = {entry.name: entry.value for entry in entries_of(where, "text")}
    assert found == {"a": text, "b": "Two"}


def test_a_stray_separator_in_a_list_of_texts_is_named(build, tmp_path):
    write(tmp_path, {"raw/a.wav": clip(), "t.csv": "id,text,fold\na,One, more,1\n"})
    with pytest.raises(UsageError, match=r"t\.csv, line 2: it has more cells"):
        build({"path": tmp_path / "raw", "texts": tmp_path / "t.csv"}, tmp_path / "out")
