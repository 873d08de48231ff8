"""The smoke test: stock webdataset, then the Loader, the packer and a tiny model, on the device."""

import multiprocessing
import platform
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from shardwright.dataset.store import Version
from shardwright.errors import DamagedError, StorageError, UsageError
from shardwright.loading.collate import Batch, collate
from shardwright.loading.dataset import Dataset
from shardwright.loading.decode import Sample
from shardwright.loading.device import choose_device, prefetch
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
_BATCH = 8


def describe_device(name: str) -> dict[str, str]:
    device = choose_device(name)
    return {
        "device": device.type,
        "device_name": torch.cuda.get_device_name(device) if device.type == "cuda" else f"{platform.machine()} CPU",
    }


def smoke_test(version: Version, new: Collection[str], device: str, full: bool, timeout: float) -> dict[str, Any]:
    """A seeded choice of batches, from `new` shards first, or with `full` every sample."""
    if sys.platform == "linux" and multiprocessing.parent_process():
        multiprocessing.set_start_method("fork", force=True)  # as trainers do; spawned workers would each import torch
    # A full test has no limit as a whole, so in its own process an alarm ends it if one batch takes too long.
    patience = timeout if full and multiprocessing.parent_process() else 0
    test = _Test(version, choose_device(device), patience)
    problems = []
    try:
        with warnings.catch_warnings(action="ignore"):  # such as torch's advice on the number of workers
            for split in version.info.splits:
                test.run(Dataset(version, split), new, full, timeout)
    except (StorageError, UsageError):
        raise
    except Exception as error:  # whatever would stop a trainer is this test's finding
        if str(error).startswith("DataLoader timed out"):  # it may notice before the validator does
            raise TimeoutError from None
        # An error from a DataLoader's worker holds that worker's whole traceback.
        cause = "".join(traceback.format_exception_only(error)).strip().splitlines()[-1]
        problems.append(f"The smoke test failed: {cause.removeprefix('shardwright.errors.DamagedError: ')}")
    finally:
        if patience:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return describe_device(device) | test.figures() | {"problems": problems}


class _Test:
    def __init__(self, version: Version, device: torch.device, patience: float) -> None:
        self._version, self._info, self._device, self._patience = version, version.info, device, patience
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
        shards = self._choose_shards(data, new, None if full else _SHARDS)
        affordable = max(int(_BYTES / data.places["size"].mean()), 1)
        share = len(data) if full else max(min(_SAMPLES, affordable) // len(shards), 1)
        stretches = [Stretch(name, data.lengths[held[:share]].tolist()) for name, held in shards.items()]
        for _ in self._on_device(stock_batches(self._version, stretches, timeout)):
            pass
        longest = max(int(data.lengths.max()), 1)
        budget = max(longest, min(_BATCH, affordable) * int(np.median(data.lengths)))
        # From the shards' ends, so that the two passes see different samples.
        self._load(data.select(np.sort(np.concatenate([held[-share:] for held in shards.values()]))), budget)
        costliest = np.argsort(-data.lengths, kind="stable")[: budget // longest]
        for samples, batch in self._on_device([data.__getitems__(costliest.tolist())]):
            self._train(samples, batch)

    def _choose_shards(self, data: Dataset, new: Collection[str], most: int | None) -> dict[str, Any]:
        """The indices of each one's samples, by its name."""
        names = [shard.name for shard in self._info.shards_of(data.split)]
        shuffled = np.random.default_rng(0).permutation(len(names)).tolist()
        chosen = sorted(shuffled, key=lambda shard: names[shard] not in new)[:most]
        edges = np.searchsorted(data.places["shard"], np.arange(len(names) + 1))
        return {names[shard]: np.arange(edges[shard], edges[shard + 1]) for shard in chosen}

    def _load(self, data: Dataset, budget: int) -> None:
        # Lists of arrays, since tensors would need more shared memory than many containers have.
        loader = Loader(data, max_tokens=budget, rank=0, world_size=1, num_workers=2, collate=list)
        start, keys = time.perf_counter(), list[str]()
        for samples, batch in self._on_device(loader):
            self._first_batch = self._first_batch or round(time.perf_counter() - start, 3)
            self._train(samples, batch)
            lengths = [sample["length"] for sample in samples]
            self._real += sum(lengths)
            self._padded += max(lengths) * len(lengths)
            keys += batch["keys"]
        self._seconds += time.perf_counter() - start
        self._loaded += len(keys)
        if not len(keys) == len(set(keys)) == len(data):
            raise DamagedError(f"The Loader gave {len(keys)} samples, {len(set(keys))} distinct, of {len(data)}.")

    def figures(self) -> dict[str, Any]:
        figures = {
            "samples": len(self._keys),
            "batches": self._batches,
            "samples_per_second": round(self._loaded / self._seconds, 1) if self._seconds else None,
            "seconds_to_first_batch": self._first_batch,
            "padding": round(1 - self._real / self._padded, 4) if self._padded else None,
        }
        if self._device.type == "cuda":
            figures["peak_memory_bytes"] = torch.cuda.max_memory_allocated(self._device)
        return figures

    def _on_device(self, batches: Iterable[list[Sample]]) -> Iterator[tuple[list[Sample], Batch]]:
        """Checked, collated and copied as the Loader does it."""
        for samples, batch in prefetch(map(self._collated, batches), self._device):
            check_batch(batch, self._device)
            self._keys.update(batch["keys"])
            self._batches += 1
            if self._patience:
                signal.setitimer(signal.ITIMER_REAL, self._patience)
            yield samples, batch

    def _collated(self, samples: list[Sample]) -> tuple[list[Sample], Batch]:
        for sample in samples:
            check_sample(sample, self._info, self._recipe)
        return samples, collate(samples)

    def _train(self, samples: list[Sample], batch: Batch) -> None:
        loss = self._model(batch, self._pack(samples) if self._recipe.length.model == "voxcpm" else None)
        self._model.zero_grad()
        loss.backward()
        gradients = [weight.grad for weight in self._model.parameters() if weight.grad is not None]
        check_finite("the loss or a gradient", [loss, *gradients])

    def _pack(self, samples: list[Sample]) -> dict[str, torch.Tensor]:
        rate, settings = self._info.sample_rate, self._recipe.length
        encoder = voxcpm.LogMel(rate, round(rate / settings.frames_per_second), bands=16).to(self._device)
        packer = voxcpm.Packer(encoder, settings.patch_size or 1, sys.maxsize, device=self._device)
        # The packer keeps a counter for each id up to the highest.
        packed = packer(voxcpm.collate([sample | {"dataset_id": 0} for sample in samples]))
        lengths = (packed["text_mask"] + packed["audio_mask"]).sum(1)
        for sample, length in zip(samples, [] if lengths.is_meta else lengths.tolist(), strict=False):
            if length != sample["length"]:
                raise DamagedError(
                    f"The sample {sample['key']} packs to {length} positions, but {sample['length']} are recorded."
                )
        return packed
