"""The trainer's side of a loader benchmark: take every batch of an epoch, and leave a record to check."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

BATCH_SIZE = 32
_KEPT = 16


def consume(batches: Iterable[dict[str, Any]], output: str) -> None:
    """Records each sample's text and size, and the padded arrays of the first few."""
    seen: list[tuple[str, list[int], int]] = []
    Path(output).mkdir(parents=True, exist_ok=True)
    for batch in batches:
        if "audio" in batch:
            media, sizes = batch["audio"], batch["audio_lengths"][:, None]
        else:
            media, sizes = batch["images"], batch["sizes"].flip(1)
        if not seen:
            np.savez(Path(output, "first.npz"), media=media[:_KEPT].numpy(), tokens=batch["tokens"][:_KEPT].numpy())
        seen += zip(batch["texts"], sizes.tolist(), batch["token_lengths"].tolist(), strict=True)
    Path(output, "seen.json").write_text(json.dumps(seen))
