"""An audio encoder that needs no weights."""

import math

import torch

from shardwright.errors import UsageError


class LogMel(torch.nn.Module):
    """Log-mel frames with the interface of VoxCPM's AudioVAE: exactly one frame for each `hop_length` samples begun."""

    window: torch.Tensor
    filters: torch.Tensor

    def __init__(self, sample_rate: int = 16000, hop_length: int = 640, bands: int = 80) -> None:
        super().__init__()
        self.sample_rate, self.hop_length = sample_rate, hop_length
        size = 2 ** math.ceil(math.log2(max(1.5 * hop_length, sample_rate / 40)))
        mels = torch.linspace(0, 2595 * math.log10(1 + sample_rate / 2 / 700), bands + 2)
        edges = 700 * (10 ** (mels / 2595) - 1)
        hertz = torch.linspace(0, sample_rate / 2, size // 2 + 1)[:, None]
        rising, falling = (hertz - edges[:-2]) / edges.diff()[:-1], (edges[2:] - hertz) / edges.diff()[1:]
        self.register_buffer("window", torch.hann_window(size), persistent=False)
        self.register_buffer("filters", torch.minimum(rising, falling).clamp(min=0), persistent=False)

    def encode(self, wave: torch.Tensor, sample_rate: int) -> torch.Tensor:
        """[B, 1, n] to [B, bands, ceil(n / hop_length)]."""
        if sample_rate != self.sample_rate:
            raise UsageError(
                f"This encoder takes {self.sample_rate} Hz, not {sample_rate}. Make it with sample_rate={sample_rate}."
            )
        margin = len(self.window) - self.hop_length
        padded = torch.nn.functional.pad(
            wave[:, 0], (margin // 2, margin - margin // 2 + -wave.shape[-1] % self.hop_length)
        )
        spectrum = torch.fft.rfft(padded.unfold(-1, len(self.window), self.hop_length) * self.window)
        power = torch.view_as_real(spectrum).square().sum(-1)
        return torch.nn.functional.linear(power, self.filters.T).clamp(min=1e-6).log().transpose(1, 2)
