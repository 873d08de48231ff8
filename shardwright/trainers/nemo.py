"""NeMo's manifests."""

import json
from collections.abc import Iterator
from typing import Any

from shardwright.trainers.export import Clip, Export


def export(job: Export) -> Iterator[str]:
    """SPLIT_manifest.json beside audio/."""
    job.require("audio")
    for split in job.splits:
        job.write_lines(f"{split}_manifest.json", (json.dumps(_line(clip, job)) for clip in job.clips(split)))
    yield from job.unless_rate(16000, "NeMo")


def _line(clip: Clip, job: Export) -> dict[str, Any]:
    line = {"audio_filepath": clip.url, "duration": clip.fields["duration"], "id": clip.name}
    line |= {"text": clip.text} if "text" in job.info.members else {}
    line |= {"speaker": clip.fields["speaker"]} if clip.fields["speaker"] else {}
    # A kept offset would have NeMo cut the clip again.
    return line | {name: value for name, value in clip.columns.items() if name not in (*line, "offset")}
