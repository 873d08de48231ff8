"""One shuffled epoch of the same shards through webdataset, into the same tensors: DATASET OUTPUT CORES."""

import io
import json
import sys
from typing import Any

import fsspec
import numpy as np
import soundfile
import torch
import webdataset
from numpy.typing import NDArray
from PIL import Image

from benchmarks.peers.epoch import BATCH_SIZE, consume


def decode(sample: dict[str, Any]) -> dict[str, Any]:
    """By hand, which is faster than its chain of automatic decoders."""
    decoded = {"text": sample["txt"].decode(), "tokens": np.load(io.BytesIO(sample["npy"]))}
    if "flac" in sample:
        decoded["audio"] = soundfile.read(io.BytesIO(sample["flac"]), dtype="float32")[0]
    else:
        decoded["image"] = np.asarray(Image.open(io.BytesIO(sample["jpg"]))).transpose(2, 0, 1)
    return decoded | json.loads(sample["json"])


def pad(arrays: list[NDArray[Any]], dtype: Any) -> tuple[torch.Tensor, torch.Tensor]:
    shapes = np.array([array.shape for array in arrays])
    padded = np.zeros((len(arrays), *shapes.max(axis=0)), dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(padded), torch.from_numpy(shapes)


def collate(samples: list[dict[str, Any]]) -> dict[str, Any]:
    tokens, counts = pad([sample["tokens"] for sample in samples], np.int64)
    batch = {"texts": [sample["text"] for sample in samples], "tokens": tokens, "token_lengths": counts[:, 0]}
    if "audio" in samples[0]:
        audio, shapes = pad([sample["audio"] for sample in samples], np.float32)
        return batch | {"audio": audio, "audio_lengths": shapes[:, 0]}
    images, shapes = pad([sample["image"] for sample in samples], np.uint8)
    return batch | {"images": images, "sizes": shapes[:, 1:]}


def shards_of(dataset: str) -> list[str]:
    """On S3 as presigned URLs, which webdataset streams."""
    fs, root = fsspec.url_to_fs(dataset)
    info = json.loads(fs.cat_file(f"{root}/versions/latest/info.json"))
    paths = [f"{root}/shards/{shard['name']}" for shard in info["shards"]]
    return [fs.sign(path, expiration=3600) for path in paths] if "://" in dataset else paths


if __name__ == "__main__":
    dataset, output, cores = sys.argv[1:]
    shards = shards_of(dataset)
    samples = webdataset.WebDataset(shards, shardshuffle=len(shards), empty_check=False).shuffle(1000).map(decode)
    batches = samples.batched(BATCH_SIZE, collation_fn=collate)
    consume(torch.utils.data.DataLoader(batches, batch_size=None, num_workers=int(cores)), output)
