"""In a model's process: what a Hugging Face speech model hears in some clips."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import soxr
import torch
import transformers
from numpy.typing import NDArray

from shardwright.errors import UsageError

Floats = NDArray[np.float32]
_WINDOW = 30  # seconds: all that Whisper takes, and a bound on any model's memory
_TOKENS_A_SECOND = 15


class SpeechToText:
    def __init__(self, model: str, revision: str | None, device: torch.device, options: dict[str, Any]) -> None:
        """`options` are for Whisper's `generate`, such as its language."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._writes = transformers.AutoConfig.from_pretrained(model, revision=revision).is_encoder_decoder
        if options and not self._writes:
            raise UsageError(f"{model} is a CTC model, which takes no options. Remove them.")
        kind: Any = transformers.AutoModelForSpeechSeq2Seq if self._writes else transformers.AutoModelForCTC
        self._model = kind.from_pretrained(model, revision=revision).float().to(device).eval()
        self._processor = transformers.AutoProcessor.from_pretrained(model, revision=revision)
        self._device, self._options, self._rate = device, options, self._processor.feature_extractor.sampling_rate

    def __call__(self, clips: Sequence[tuple[Floats, int]]) -> list[str]:
        """Each clip comes with its rate."""
        pieces = [(index, piece) for index, clip in enumerate(clips) for piece in self._pieces(*clip)]
        # A model that was trained without a mask, such as wav2vec2-base, hears a padded clip differently.
        size = len(clips) if self._writes or self._processor.feature_extractor.return_attention_mask else 1
        heard = [""] * len(clips)
        for start in range(0, len(pieces), size):
            indices, waves = zip(*pieces[start : start + size], strict=True)
            for index, text in zip(indices, self._transcribe(list(waves)), strict=True):
                heard[index] += f" {text.strip()}"
        return [text.strip() for text in heard]

    def _pieces(self, samples: Floats, rate: int) -> list[Floats]:
        wave = soxr.resample(samples, rate, self._rate)
        wave = np.pad(wave, (0, max(self._rate // 10 - len(wave), 0)))  # a model needs at least one frame
        return np.array_split(wave, -(-len(wave) // (_WINDOW * self._rate)))

    def _transcribe(self, waves: list[Floats]) -> list[str]:
        extractor = self._processor.feature_extractor
        padding = {} if self._writes else {"padding": True}  # Whisper's pads to its window by itself
        inputs = extractor(waves, sampling_rate=self._rate, return_tensors="pt", **padding).to(self._device)
        if self._writes:  # the bound is for Whisper's habit of repeating itself
            most = 20 + _TOKENS_A_SECOND * max(map(len, waves)) // self._rate
            ids = self._model.generate(**inputs, **{"max_new_tokens": min(most, 440), **self._options})
            return list(self._processor.batch_decode(ids, skip_special_tokens=True))
        ids, longest = self._model(**inputs).logits.argmax(-1).cpu(), max(map(len, waves))
        unpadded = (own[: -(-len(own) * len(wave) // longest)] for own, wave in zip(ids, waves, strict=True))
        return [self._processor.tokenizer.decode(own) for own in unpadded]
