"""Time whole builds from a 3-hour MP3, by subtitles and by speech, and Lhotse's voice activity detection beside them.

SAMPLES is a folder with librispeech and ljspeech.
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import repeat
from pathlib import Path
from unittest.mock import patch

import soundfile

from benchmarks.joined import RATE, Samples, clips_of, join, subtitles, write_mp3
from benchmarks.measure import measure

TARGETS = {"subtitles": 300, "speech": 50}  # times real time
MOST_MB = 600


def lhotse_speed(samples: Samples, work: Path) -> float:
    """Of one core, on 16 kHz FLAC, after its start. It gets the model from Silero's package in place of GitHub."""
    import silero_vad
    from lhotse import Recording
    from lhotse.workflows.activity_detection import SileroVAD16k

    soundfile.write(work / "lhotse.flac", samples, RATE)
    with patch("torch.hub.load", return_value=(silero_vad.load_silero_vad(), [silero_vad.get_speech_timestamps])):
        detector = SileroVAD16k()
    recording, started = Recording.from_file(work / "lhotse.flac"), time.perf_counter()
    detector(recording)
    return float(recording.duration / (time.perf_counter() - started))


def own_speed(samples: Samples) -> float:
    """Of the same step."""
    from shardwright.cutting.speech import chances_of_speech, phrases_of_speech

    chances_of_speech(samples[:RATE])
    started = time.perf_counter()
    phrases_of_speech(chances_of_speech(samples), 20)
    return len(samples) / RATE / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--hours", type=float, default=3)
    options, missed = parser.parse_args(), []
    clips = [clip for name in ("librispeech", "ljspeech") for clip in clips_of(options.samples.resolve() / name)]
    samples, spoken = join(clips, repeat(0.7))
    period = len(samples) / RATE
    times = round(3600 * options.hours / period)
    print("| by | clips | seconds | times real time | largest worker |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="cut-speed-") as folder:
        (raw := Path(folder, "raw")).mkdir()
        write_mp3(raw / "talk.mp3", samples, times)
        (raw / "talk.vtt").write_text("".join(subtitles(spoken, period, times)))
        for way, target in TARGETS.items():
            flags = ["--no-prefect", "--json", "--set", f"sources.0.segment={way}"]
            log = Path(folder, f"{way}.json")
            usage = measure([sys.executable, "-m", "shardwright", "build", raw, Path(folder, way), *flags], {}, log)
            kept, speed = json.loads(log.read_text())["kept"], period * times / usage.seconds
            print(f"| {way} | {kept:,} | {usage.seconds:.1f} | {speed:.0f} | {usage.worker_mb:.0f} MB |")
            missed += [way] * (speed < target or usage.worker_mb > MOST_MB)
        longer, _ = join(clips * 6, repeat(0.7))
        ours, theirs = own_speed(longer), lhotse_speed(longer, Path(folder))
    print(f"\nVoice activity alone, on one core: {ours:.0f} times real time, and Lhotse {theirs:.0f}.")
    if missed:
        raise SystemExit(f"Missed a target: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
