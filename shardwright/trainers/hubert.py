"""fairseq's HuBERT: dictionary labels and layer norm at load time, its manifests, and fixed-shape binary files."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright import urls
from shardwright.dataset import tar
from shardwright.errors import UsageError
from shardwright.loading.decode import Sample
from shardwright.recipe.models import Text
from shardwright.samples.tokenizer_files import load_tokenizer
from shardwright.samples.tokens import FAIRSEQ_SPECIALS, Dictionary, letters
from shardwright.storage import Storage
from shardwright.trainers.exporting import Export

__all__ = ["Transform", "layer_norm"]


class Transform:
    """For `Loader(transform=...)`. With a dictionary (dict.ltr.txt), `tokens` become its ids, whatever built the dataset."""

    def __init__(self, dictionary: str | os.PathLike[str] | None = None, normalize: bool = False) -> None:
        self._dictionary = (
            None if dictionary is None else load_tokenizer(Text(tokenizer=urls.absolute(dictionary)), Storage())
        )
        self._normalize = normalize

    def __call__(self, sample: Sample) -> Sample:
        changed = dict(sample)
        if self._dictionary:
            changed["tokens"] = np.array(self._dictionary.encode(sample["text"]), np.int32)
        if self._normalize:
            changed["audio"] = layer_norm(sample["audio"])
        return changed


def layer_norm(audio: NDArray[Any]) -> NDArray[np.float32]:
    wide = audio.astype(np.float64)
    return np.asarray((wide - wide.mean()) / np.sqrt(wide.var() + 1e-5), np.float32)


def longest_first(sizes: Sequence[int] | NDArray[Any]) -> list[int]:
    """Ties fall as they do upstream."""
    return list(np.lexsort((np.random.RandomState(1).permutation(len(sizes)), np.asarray(sizes)))[::-1].tolist())


def export_fairseq(job: Export) -> Iterator[str]:
    """SPLIT.tsv, .wrd and .ltr, and dict.ltr.txt, beside audio/."""
    job.require("audio")
    valid = next((split for split in ("valid", "validation", "val", "dev") if split in job.splits), None)
    counts: Counter[str] = Counter()
    for split in job.splits:
        name, clips, root = "valid" if split == valid else split, job.clips(split), urls.join(job.out, "audio")
        job.write_lines(
            f"{name}.tsv", [root, *(f"{urls.relative(clip.url, root)}\t{clip.fields['num_samples']}" for clip in clips)]
        )
        if "text" in job.info.members:
            job.write_lines(f"{name}.wrd", (" ".join(clip.text.split()) for clip in clips))
            job.write_lines(f"{name}.ltr", (" ".join(letters(clip.text)) for clip in clips))
            counts.update(letter for clip in clips for letter in letters(clip.text))
    if counts:
        yield from _write_dictionary(job, counts)[1]
    yield from job.unless_rate(16000, "HuBERT")


def export_bin(job: Export) -> Iterator[str]:
    """source/, label/ and ids.tsv for the first split, and the same in a folder for each other."""
    job.require("audio", "text")
    datasets = {("" if split == job.splits[0] else f"{split}/"): job.dataset(split) for split in job.splits}
    for data in datasets.values():
        sizes = data.column("num_samples")
        if over := int((sizes > job.max_samples).sum()):
            raise UsageError(
                f"{over:,} clips have more than {job.max_samples:,} samples, up to {job.names(data)[sizes.argmax()]} at {sizes.max():,}. "
                f"Raise --max-samples, or build with --set filter.max_duration={job.max_samples / job.info.sample_rate:g}"
            )
    texts: dict[str, str] = {}

    def sources() -> Iterator[tuple[str, bytes]]:
        for folder, data in datasets.items():
            names, sizes = job.names(data), data.column("num_samples")
            by_name = np.array(sorted(range(len(names)), key=names.__getitem__))
            order = by_name[longest_first(sizes[by_name])]
            lines = (f"{i}\t{' '.join(names[index].split())}\t{sizes[index]}" for i, index in enumerate(order))
            indexes[f"{folder}ids.tsv"] = ["i\tid\tnum_samples", *lines]
            for i, raw in zip(np.argsort(order), job.samples(data), strict=True):
                audio = layer_norm(data.decode(raw)["audio"])
                texts[f"{folder}label/label{i}.bin"] = tar.unpack(raw)[job.info.members["text"]].decode()
                yield (
                    f"{folder}source/source{i}.bin",
                    np.pad(audio, (0, job.max_samples - len(audio))).astype("<f4").tobytes(),
                )

    indexes: dict[str, list[str]] = {}
    job.write_all(sources())
    dictionary, warnings = _write_dictionary(
        job, Counter(letter for text in texts.values() for letter in letters(text))
    )
    job.write_all((name, np.array(dictionary.encode(text), "<i4").tobytes()) for name, text in texts.items())
    for name, lines in indexes.items():
        job.write_lines(name, lines)
    yield from warnings
    yield from job.unless_rate(16000, "HuBERT")


def _write_dictionary(job: Export, counts: Counter[str]) -> tuple[Dictionary, list[str]]:
    """The dataset's own dictionary of letters, or else one from the texts, the commonest letter first."""
    own = ((job.info.tokenizer and job.info.tokenizer.symbols) or [])[len(FAIRSEQ_SPECIALS) :]
    symbols = own if "|" in own else sorted(counts, key=lambda letter: (-counts[letter], letter))
    job.write_lines("dict.ltr.txt", (f"{symbol} {counts[symbol]}" for symbol in symbols))
    unknown = Counter({letter: count for letter, count in counts.items() if letter not in symbols})
    examples = " ".join(letter for letter, _ in unknown.most_common(10))
    warnings = (
        [f"{unknown.total():,} letters are not in the dictionary, and become <unk>: {examples}"] if unknown else []
    )
    return Dictionary("dict.ltr.txt", symbols), warnings
