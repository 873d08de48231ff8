"""Datasets that several tests look at, each built once."""

import json

import pytest

from tests.corpora import babble, clip, encoded, jsonl, photo, write

MARKUP = '<script>document.title = "ran"</script>{{x}} {% raw %} &amp; "><img src=x>'
UNBROKEN = "W" * 3000


@pytest.fixture(scope="session")
def build(full_build):
    """With its report."""
    return full_build


@pytest.fixture(scope="session")
def hostile_speech(build, tmp_path_factory):
    """Markup in each place that holds users' text, and a clip too large to show whole."""
    folder = tmp_path_factory.mktemp("hostile")
    rows = [
        {"audio": "0.wav", "id": f"kept {MARKUP}", "text": MARKUP, "speaker": MARKUP},
        {"audio": "1.wav", "id": UNBROKEN, "text": UNBROKEN, "speaker": UNBROKEN},
        {"audio": "2.wav", "text": "a bell \a and مرحبا"},
        {"audio": "long.wav", "text": "on and on"},
        {"audio": "absent.wav", "id": f"gone {MARKUP}", "text": "never uploaded"},
    ]
    clips = {f"{n}.wav": clip(0.5 + n / 4, n) for n in range(3)} | {"long.wav": clip(40)}
    write(folder, clips | {"rows.jsonl": jsonl(rows)})
    build(folder / "rows.jsonl", folder / "<b>{{out}}", filter={"min_duration": 0.25, "max_duration": 60})
    return folder / "<b>{{out}}"


@pytest.fixture(scope="session")
def cleaned(build, tmp_path_factory):
    """Markup in the ids and texts of a near copy, and of clips on both sides of a threshold."""
    folder = tmp_path_factory.mktemp("cleaned")
    clips = {f"{n}.wav": encoded(babble(n % 3, 1) / (1 + 9 * (n == 2))) for n in range(4)}
    rows = ({"audio": name, "id": f"{name} {MARKUP} {UNBROKEN}", "text": MARKUP + UNBROKEN} for name in clips)
    write(folder, clips | {"rows.jsonl": jsonl(rows)})
    build(folder / "rows.jsonl", folder / "out", filter={"scores": {"loudness": {"min": -35}}}, dedup="near")
    return folder / "out"


@pytest.fixture(scope="session")
def many_classes(build, tmp_path_factory):
    """Two classes of 10 samples, and 40 of one. The first class has one picture ten times."""
    folder = tmp_path_factory.mktemp("classes")
    labels = [MARKUP] * 10 + [UNBROKEN] * 10 + [f"class{n}" for n in range(40)]
    pictures = {f"{n}.jpg": photo(640 + 8 * max(n, 9), 480, max(n, 9)) for n in range(len(labels))}
    rows = ({"image": name, "label": label} for name, label in zip(pictures, labels, strict=True))
    build(write(folder, pictures | {"rows.jsonl": jsonl(rows)}) / "rows.jsonl", folder / "out")
    return folder / "out"


@pytest.fixture(scope="session")
def limited(build, tmp_path_factory):
    """Clip n lasts (n + 1) / 10 s, and with its two bytes of text has a length of 5 + n at 10 frames a second.

    Of the 40, max_length 24 keeps 20. The manifest's durations reject the last 10, of which 3 are fetched as a check.
    """
    folder = tmp_path_factory.mktemp("limited")
    rows = [
        {"audio": f"{n}.wav", "text": f"{n:02}"} | ({"duration": (n + 1) / 10} if n >= 30 else {}) for n in range(40)
    ]
    write(folder, {f"{n}.wav": clip((n + 1) / 10, n) for n in range(40)} | {"rows.jsonl": jsonl(rows)})
    build(folder / "rows.jsonl", folder / "out", length={"frames_per_second": 10}, filter={"max_length": 24})
    return folder / "out"


def info_of(destination):
    return json.loads((destination / "versions/latest/info.json").read_text())
