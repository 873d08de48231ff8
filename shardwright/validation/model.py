"""A tiny model, whose only purpose is that every tensor of a batch takes part in a forward and a backward pass."""

from typing import Any

import torch
from torch import nn

_WIDTH = 16
_ROWS = 1024
_FRAME = 160
_MAX_SIDE = 512


class TinyModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frames = nn.Linear(_FRAME, _WIDTH)
        self.pixels = nn.Conv2d(3, _WIDTH, 8, stride=8, padding=4)
        self.ids = nn.Embedding(_ROWS, _WIDTH)
        self.head = nn.Linear(_WIDTH, _ROWS)

    def forward(self, batch: dict[str, Any], packed: dict[str, torch.Tensor] | None = None) -> torch.Tensor:
        """The loss."""
        if "audio" in batch:
            audio = nn.functional.pad(batch["audio"], (0, -batch["audio"].shape[1] % _FRAME))
            hidden = self.frames(audio.reshape(len(audio), -1, _FRAME)).tanh().mean(1)
        else:
            step = -(-max(batch["images"].shape[2:]) // _MAX_SIDE)  # a huge photo as floats would fill the memory
            hidden = self.pixels(batch["images"][:, :, ::step, ::step] / 255).tanh().mean((2, 3))
        if "tokens" in batch and batch["tokens"].shape[1]:
            hidden = hidden + self.ids(batch["tokens"] % _ROWS).mean(1)
        if "features" in batch:
            hidden = hidden + batch["features"].flatten(1).float().mean(1, keepdim=True).tanh()
        if packed is not None:
            sequence = self.ids(packed["text_tokens"] % _ROWS) * packed["text_mask"][..., None]
            hidden = hidden + (
                sequence + (packed["audio_feats"].mean((2, 3)) * packed["loss_mask"])[..., None]
            ).tanh().mean(1)
        return nn.functional.cross_entropy(self.head(hidden), batch.get("labels", batch["lengths"]) % _ROWS)
