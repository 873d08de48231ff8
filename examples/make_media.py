"""Makes the example media: words spoken by espeak-ng, and drawn shapes. Some rows are bad on purpose."""

import io
import json
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr
from PIL import Image, ImageDraw

HERE = Path(__file__).parent
VOICES = {"low": "en-us+m3", "high": "en-us+f3", "slow": "en-gb+m1"}
SENTENCES = [
    "Good morning.",
    "Turn left here.",
    "The kettle is on.",
    "Seven boats left at dawn.",
    "Please close the gate.",
    "Rain is likely by noon.",
    "Count the red ones first.",
    "The north road is open again.",
]


def speak(text: str, voice: str) -> bytes:
    wav = subprocess.run(["espeak-ng", "-v", voice, "--stdout", text], capture_output=True, check=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wav), dtype="int16")
    flac = io.BytesIO()
    soundfile.write(flac, samples, rate, format="FLAC")
    return flac.getvalue()


def make_speech(folder: Path) -> None:
    (folder / "clips").mkdir(parents=True, exist_ok=True)
    lines = []

    def add(name: str, text: str, speaker: str, content: bytes | None) -> None:
        if content is not None:
            (folder / "clips" / name).write_bytes(content)
        lines.append(json.dumps({"audio": f"clips/{name}", "text": text, "speaker": speaker}))

    for speaker, voice in VOICES.items():
        for number, text in enumerate(SENTENCES):
            add(f"{speaker}-{number}.flac", text, speaker, speak(text, voice))
    long_text = " ".join(SENTENCES[3:6])
    add("long.flac", long_text, "low", speak(long_text, VOICES["low"]))
    add("cut.flac", "This upload broke off.", "low", speak("This upload broke off.", VOICES["low"])[:9000])
    add("missing.flac", "This file was never uploaded.", "high", None)
    add("error-page.mp3", "This download failed.", "slow", b"<html><body>404 Not Found</body></html>\n")
    lines.append('{"audio": "clips/low-0.flac", "text": "This line was cut')
    (folder / "manifest.jsonl").write_text("\n".join(lines) + "\n")


def make_dirty(folder: Path) -> None:
    """The speech example's clips, with two of them for a test split, and seven that a scraper might add."""
    folder.mkdir(exist_ok=True)
    rows = [
        {"audio": f"../speech/clips/{speaker}-{number}.flac", "text": text, "speaker": speaker, "split": "train"}
        for speaker in VOICES
        for number, text in enumerate(SENTENCES)
    ]
    rows[3]["split"] = rows[14]["split"] = "test"

    def add(name: str, row: dict[str, str], samples: np.ndarray, rate: int) -> None:
        soundfile.write(folder / name, np.clip(samples, -1, 1), rate)
        rows.append(row | {"audio": name, "split": "train"})

    for name, row in (("leak.mp3", rows[3]), ("repost.mp3", rows[23])):
        samples, rate = soundfile.read(folder / row["audio"])
        add(name, row, np.pad(0.6 * samples, (rate // 3, 0)), rate)
    noise = np.random.default_rng(0).normal
    faults = {
        "hiss.flac": ("The train leaves at nine.", lambda clip: clip + noise(0, 0.03, len(clip)), 16000),
        "storm.flac": ("Hold on to the rail.", lambda clip: clip + noise(0, 0.1, len(clip)), 16000),
        "hush.flac": ("The library closes at six.", lambda clip: clip + noise(0, 0.01, len(clip)), 16000),
        "shout.flac": ("Mind the step.", lambda clip: 8 * clip, 16000),
        "phone.flac": ("Call me back later.", lambda clip: clip, 8000),
    }
    for name, (text, spoil, new_rate) in faults.items():
        samples, rate = soundfile.read(io.BytesIO(speak(text, VOICES["high"])))
        add(name, {"text": text, "speaker": "high"}, spoil(soxr.resample(samples, rate, new_rate)), new_rate)
    (folder / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "takedowns.txt").write_text("# Withdrawn by its speaker\n../speech/clips/slow-2.flac\n")


def make_talk(folder: Path) -> None:
    """One recording of two voices, with subtitles whose last cue is mistyped."""
    folder.mkdir(exist_ok=True)
    cues = [
        ("low", "Good morning, and welcome"),
        ("low", "to the harbour report."),
        ("low", "Seven boats left at dawn, and two are back."),
        ("high", "Thank you. [coughs] Rain is likely by noon,"),
        ("high", "so the <i>north</i> road may close."),
        ("low", "Then please close the gate behind you."),
    ]
    pieces, lines, rate = [], ["WEBVTT"], 22050
    for number, (speaker, text) in enumerate(cues, 1):
        spoken, _ = soundfile.read(io.BytesIO(speak(re.sub(r"<.*?>|\[.*?\]", "", text), VOICES[speaker])))
        start = sum(map(len, pieces)) / rate
        arrow = "->>" if number == len(cues) else "-->"
        lines.append(f"00:{start:06.3f} {arrow} 00:{start + len(spoken) / rate:06.3f}\n<v {speaker}>{text}")
        pieces += [spoken, np.zeros(rate // 3)]
    soundfile.write(folder / "harbour.mp3", np.concatenate(pieces), rate)
    (folder / "harbour.en.vtt").write_text("\n\n".join(lines) + "\n")


def make_shapes(folder: Path) -> None:
    chance = random.Random(0)
    for shape, corners in (("circle", 60), ("square", 4), ("triangle", 3)):
        (folder / shape).mkdir(parents=True, exist_ok=True)
        for number in range(12):
            size = chance.randrange(120, 220), chance.randrange(120, 220)
            picture = Image.new("RGB", size, tuple(chance.randrange(200, 256) for _ in range(3)))
            circle = size[0] / 2, size[1] / 2, min(size) * chance.uniform(0.25, 0.45)
            colour = tuple(chance.randrange(20, 180) for _ in range(3))
            ImageDraw.Draw(picture).regular_polygon(circle, corners, chance.randrange(360), colour)
            picture.save(folder / shape / f"{number}.{'png' if number % 6 == 5 else 'jpg'}")
    (folder / "circle/cut.jpg").write_bytes((folder / "circle/0.jpg").read_bytes()[:1200])
    (folder / "square/empty.jpg").write_bytes(b"")
    Image.new("RGB", (16, 16), "gray").save(folder / "triangle/thumbnail.jpg")


if __name__ == "__main__":
    make_speech(HERE / "speech")
    make_dirty(HERE / "dirty")
    make_talk(HERE / "talks")
    make_shapes(HERE / "shapes")
