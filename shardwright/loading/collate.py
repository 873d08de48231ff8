"""The default collation: pad with zeros, and say how long each sample really is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from shardwright.loading.decode import Sample

Batch = dict[str, Any]
_NO_CLASS = 255


def collate(samples: Sequence[Sample]) -> Batch:
    def column(name: str, absent: Any = None) -> list[Any]:
        return [sample.get(name, absent) for sample in samples]

    has = {name for sample in samples for name in sample}  # datasets in a mix may differ
    batch: Batch = {"keys": column("key"), "lengths": torch.tensor(column("length"))}
    for name, lengths, dtype in (
        ("audio", "audio_lengths", np.float32),
        ("ref_audio", "ref_audio_lengths", np.float32),
        ("tokens", "token_lengths", np.int64),
    ):
        if name in has:
            batch[name], batch[lengths] = pad(column(name, ()), dtype), torch.tensor([len(v) for v in column(name, ())])
    if "image" in has:
        # As decoded, an array is [H, W, 3]; a tensor from a transform is [3, H, W] already.
        images = [
            image.numpy() if torch.is_tensor(image) else np.asarray(image).transpose(2, 0, 1)
            for image in column("image")
        ]
        batch["images"], batch["sizes"] = (
            pad(images, images[0].dtype),
            torch.tensor([image.shape[1:] for image in images]),
        )
    if "mask" in has:
        batch["masks"] = pad(column("mask", np.zeros((0, 0))), np.int64, _NO_CLASS)
    if "label" in has:
        batch["labels"] = torch.tensor(column("label", -1))
    if "text" in has:
        batch["texts"] = column("text", "")
    batch["dataset_ids"] = torch.tensor(column("dataset_id", 0))
    return batch


def pad(values: Sequence[Any], dtype: Any, fill: float = 0) -> torch.Tensor:
    """Stack arrays of any shapes."""
    arrays = [np.asarray(value) for value in values]
    shape = (len(arrays), *np.max([array.shape for array in arrays], axis=0).tolist())
    padded = _empty(shape, np.dtype(dtype))
    for row, array in zip(padded.numpy(), arrays, strict=True):
        if array.ndim == 1:
            row[len(array) :] = fill
        elif array.shape != row.shape:
            row.fill(fill)
        row[tuple(map(slice, array.shape))] = array
    return padded


def _empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> torch.Tensor:
    """In a worker, straight in shared memory: otherwise the batch is copied there on its way out."""
    like = torch.from_numpy(np.empty(0, dtype))
    if torch.utils.data.get_worker_info() is None or 0 in shape:
        return like.new_empty(shape)
    return like.set_(torch.UntypedStorage._new_shared(int(np.prod(shape)) * dtype.itemsize)).view(shape)
