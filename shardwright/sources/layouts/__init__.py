"""One file for each corpus layout. They are tried in this order, the particular before the general."""

from shardwright.sources.layout import Layout
from shardwright.sources.layouts import (
    coco,
    commonvoice,
    fairseq,
    folder,
    funasr,
    huggingface,
    json_manifest,
    kaldi,
    librispeech,
    ljspeech,
    nemo,
    parquet,
    segmentation,
    table,
    tars,
    voxcpm,
)

_MODULES = (
    tars, parquet, huggingface, funasr, kaldi, coco, nemo, voxcpm, json_manifest, commonvoice, fairseq, table,
    ljspeech, librispeech, segmentation, folder,
)  # fmt: skip
LAYOUTS: dict[str, Layout] = {module.LAYOUT.name: module.LAYOUT for module in _MODULES}
FOLDER = folder.LAYOUT
"""For media that no manifest lists."""
