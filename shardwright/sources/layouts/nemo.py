"""NeMo: JSON Lines with audio_filepath, where an offset makes the duration a cut."""

from shardwright.sources.layout import Layout
from shardwright.sources.layouts import json_manifest

LAYOUT = Layout("nemo", lambda where: "audio_filepath" in json_manifest.first_keys(where), json_manifest.read)
