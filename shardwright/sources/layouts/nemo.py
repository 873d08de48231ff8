"""NeMo: JSON Lines with audio_filepath, where an offset makes the duration a cut."""

from shardwright.sources.layouts import json_manifest
from shardwright.sources.source_path import Layout

LAYOUT = Layout("nemo", lambda where: "audio_filepath" in json_manifest.first_keys(where), json_manifest.rows)
