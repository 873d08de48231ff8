"""Train a small CTC speech recogniser on a built dataset.

python examples/train_speech.py out/speech --checkpoint out/speech.pt
torchrun --standalone --nproc-per-node 2 examples/train_speech.py out/speech
"""

import numpy as np
from torch import nn
from train_loop import run

from shardwright.trainers.logmel import LogMel

BANDS, WIDTH = 40, 96


class Recogniser(nn.Module):
    def __init__(self, sample_rate, vocab_size):
        super().__init__()
        self.features = LogMel(sample_rate, hop_length=sample_rate // 50, bands=BANDS)
        self.blank = vocab_size
        self.layers = nn.Sequential(
            nn.Conv1d(BANDS, WIDTH, 5, padding="same"),
            nn.GELU(),
            nn.Conv1d(WIDTH, WIDTH, 5, padding="same", dilation=2),
            nn.GELU(),
            nn.Conv1d(WIDTH, vocab_size + 1, 1),
        )

    def forward(self, batch):
        features = self.features.encode(batch["audio"][:, None], self.features.sample_rate)
        scores = self.layers((features + 5) / 5).permute(2, 0, 1).log_softmax(-1)
        frames = -(-batch["audio_lengths"] // self.features.hop_length)
        return nn.functional.ctc_loss(
            scores, batch["tokens"], frames, batch["token_lengths"], blank=self.blank, zero_infinity=True
        )


def setup(data):
    if data.info.kind != "audio" or data.info.tokenizer is None:
        raise SystemExit("This example needs a dataset of audio with text.")
    budget = max(int(data.lengths.max()), 16 * int(np.median(data.lengths)))
    return Recogniser(data.info.sample_rate, data.info.tokenizer.vocab_size), {"max_tokens": budget}


if __name__ == "__main__":
    run(__doc__, setup)
