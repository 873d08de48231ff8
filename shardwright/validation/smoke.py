"""The smoke test: stock webdataset, then the Loader, the packer and a tiny model, on the device."""

import multiprocessing
import platform
import sys
import time
import warnings
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch

from shardwright.dataset.store import Version
from shardwright.errors import DamagedError, StorageError, UsageError
from shardwright.loading.collate import collate
from shardwright.loading.dataset import Dataset
from shardwright.loading.decode import Sample
from shardwright.loading.device import choose_device, to_device
from shardwright.loading.loader import Loader
from shardwright.recipe import Recipe
from shardwright.trainers import voxcpm
from shardwright.validation.checks import check_batch, check_finite, check_sample
from shardwright.validation.model import TinyModel
from shardwright.validation.stock import Stretch, stock_batches

# What each pass reads of each split, unless the test is full.
_SHARDS = 4
_SAMPLES = 64
_BYTES = 16 << 20


def describe_device(name: str) -> dict[str, str]:
    device = choose_device(name)
    return {
        "device": device.type,
        "device_name": torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine(),
    }


def smoke_test(version: Version, new: Collection[str], device: str, full: bool, timeout: float) -> dict[str, Any]:
    """A seeded choice of batches, from `new` shards first, or with `full` every sample."""
    if sys.platform == "linux" and multiprocessing.parent_process():
        multiprocessing.set_start_method("fork", force=True)  # as trainers do; spawned workers would each import torch
    test = _Test(version, choose_device(device))
    problems = []
    try:
        with warnings.catch_warnings(action="ignore"):
            for split in version.info.splits:
                test.run(Dataset(version, split), new, full, timeout)
    except (StorageError, UsageError):
        raise
    except Exception as error:  # whatever would stop a trainer is this test's finding
        problems.append(f"The smoke test failed: {str(error).strip().splitlines()[-1] if str(error) else repr(error)}")
    return describe_device(device) | test.figures() | {"problems": problems}


class _Test:
    def __init__(self, version: Version, device: torch.device) -> None:
        self._version, self._info, self._device = version, version.info, device
        known = {key: value for key, value in self._info.recipe.items() if key in ("kind", "audio", "length")}
        self._recipe = Recipe.model_validate({"destination": "-", "sources": ["-"], **known})
        torch.manual_seed(0)
        self._model = TinyModel().to(device)
        self._keys: set[str] = set()
        self._batches = self._loaded = self._real = self._padded = 0
        self._seconds = 0.0
        self._first_batch: float | None = None
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)

    def run(self, data: Dataset, new: Collection[str], full: bool, timeout: float) -> None:
        random = np.random.default_rng(0)
        names = [shard.name for shard in self._info.shards_of(data.split)]
        chosen = sorted(random.permutation(len(names)).tolist(), key=lambda shard: names[shard] not in new)[
            : None if full else _SHARDS
        ]
        edges = np.searchsorted(data.places["shard"], np.arange(len(names) + 1))
        share = max(min(_SAMPLES, int(_BYTES / data.places["size"].mean())) // len(chosen), 1)
        shards = [np.arange(edges[shard], edges[shard + 1]) for shard in chosen]
        stretches = [
            Stretch(names[shard], data.lengths[held[: None if full else share]].tolist())
            for shard, held in zip(chosen, shards, strict=True)
        ]
        for samples in stock_batches(self._version, stretches, timeout):
            self._on_device(samples)

        budget = max(int(data.lengths.max()), 8 * int(np.median(data.lengths)))
        costliest = np.argsort(-data.lengths, kind="stable")[: budget // max(int(data.lengths.max()), 1)]
        self._train([data[index] for index in costliest])
        # From the shards' ends, so that the two passes see different samples.
        subset = data if full else data.select(np.sort(np.concatenate([held[-share:] for held in shards])))
        seen = 0
        for samples in self._timed(
            Loader(subset, max_tokens=budget, rank=0, world_size=1, num_workers=2, collate=list)
        ):
            self._train(samples)
            lengths = [sample["length"] for sample in samples]
            seen, self._real, self._padded = (
                seen + len(samples),
                self._real + sum(lengths),
                self._padded + max(lengths) * len(lengths),
            )
        self._loaded += seen
        if seen != len(subset):
            raise DamagedError(f"The Loader gave {seen} samples of {len(subset)}.")

    def figures(self) -> dict[str, Any]:
        return {
            "samples": len(self._keys),
            "batches": self._batches,
            "samples_per_second": round(self._loaded / self._seconds, 1) if self._seconds else None,
            "seconds_to_first_batch": self._first_batch,
            "padding": round(1 - self._real / self._padded, 4) if self._padded else None,
            **(
                {"peak_memory_bytes": torch.cuda.max_memory_allocated(self._device)}
                if self._device.type == "cuda"
                else {}
            ),
        }

    def _timed(self, loader: Loader) -> Iterator[list[Sample]]:
        start = time.perf_counter()
        for samples in loader:
            self._first_batch = self._first_batch or round(time.perf_counter() - start, 3)
            yield samples
        self._seconds += time.perf_counter() - start

    def _on_device(self, samples: list[Sample]) -> dict[str, Any]:
        for sample in samples:
            check_sample(sample, self._info, self._recipe)
        batch = to_device(collate(samples), self._device)
        check_batch(batch, self._device)
        self._keys.update(batch["keys"])
        self._batches += 1
        return batch

    def _train(self, samples: list[Sample]) -> None:
        batch = self._on_device(samples)
        loss = self._model(batch, self._pack(samples) if self._recipe.length.model == "voxcpm" else None)
        self._model.zero_grad()
        loss.backward()
        check_finite(
            "the loss or a gradient", [loss, *(p.grad for p in self._model.parameters() if p.grad is not None)]
        )

    def _pack(self, samples: list[Sample]) -> dict[str, torch.Tensor]:
        rate, settings = self._info.sample_rate, self._recipe.length
        encoder = voxcpm.LogMel(rate, round(rate / settings.frames_per_second), bands=16).to(self._device)
        packer = voxcpm.Packer(encoder, settings.patch_size or 1, sys.maxsize, device=self._device)
        packed = packer(voxcpm.collate([sample | {"dataset_id": 0} for sample in samples]))
        lengths = (packed["text_mask"] + packed["audio_mask"]).sum(1)
        for sample, length in zip(samples, [] if lengths.is_meta else lengths.tolist(), strict=False):
            if length != sample["length"]:
                raise DamagedError(
                    f"The sample {sample['key']} packs to {length} positions, but {sample['length']} are recorded."
                )
        return packed
