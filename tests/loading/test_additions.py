"""A budget in seconds, seeded transforms, and numbers beside the samples."""

import numpy as np
import pytest
import torch

import shardwright
from shardwright import Loader
from shardwright.errors import UsageError
from tests import corpora


def draw(sample, seed):
    return sample | {"drawn": np.random.default_rng(seed).random()}


def draws(loaders, epoch=0):
    found = {}
    for loader in loaders:
        loader.set_epoch(epoch)
        for batch in loader:
            found |= zip(batch["keys"], batch["drawn"].tolist(), strict=True)
    return found


def test_max_duration_bounds_the_padded_seconds(speech):
    budget = 1.05
    batches = list(loader := Loader(speech, max_duration=budget))
    seconds = [batch["audio"].numel() / speech.info.sample_rate for batch in batches]
    assert 0.75 * budget < np.mean(seconds) <= max(seconds) <= budget
    assert sorted(key for batch in batches for key in batch["keys"]) == sorted(speech.column("key"))
    with pytest.raises(UsageError, match=f"The state has max_duration={budget}, and this loader 99"):
        Loader(speech, max_duration=99).load_state_dict(loader.state_dict())


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ("speech", {"max_duration": 0.01}, r"60 of 60 samples are longer than max_duration \(0.01\).*--max-duration"),
        ("speech", {"max_duration": "20s"}, "positive number of seconds"),
        ("speech", {"max_duration": 20, "max_tokens": 2000}, "Give one of them"),
        ("photos", {"max_duration": 20}, "does not apply to images"),
        ("speech", {"batch_size": 2, "same_shape": True}, "applies to images"),
        ("speech", {"batch_size": 2, "transform_seed": True}, "needs a transform"),
        ("speech", {"batch_size": 2, "columns": ["text"]}, "takes numbers"),
        ("speech", {"batch_size": 2, "columns": ["duraton"]}, "duration"),
    ],
)
def test_settings_that_cannot_work_are_refused(request, data, settings, message):
    with pytest.raises(UsageError, match=message):
        Loader(request.getfixturevalue(data), **settings)


def test_a_transform_draws_by_seed_epoch_and_sample_alone(speech):
    def loader(**settings):
        return Loader(speech, **{"batch_size": 4} | settings, transform=draw, transform_seed=True)

    first = draws([loader()])
    assert len(set(first.values())) == len(speech)
    assert draws([loader(batch_size=7, rank=rank, world_size=2, num_workers=rank) for rank in (0, 1)]) == first
    for other in (draws([loader()], epoch=1), draws([loader(seed=1)])):
        assert not set(other.values()) & set(first.values())


def test_numbers_that_a_transform_adds_are_collated(photos):
    def add(sample):
        width = sample["width"]
        sample |= {"gain": 0.5 if width > 48 else 1, "boxes": np.ones((width // 8, 4), np.int16)[::-1], "note": "text"}
        return sample | {"half": torch.ones(2, dtype=torch.bfloat16)} | ({"some": 1} if width == 40 else {})

    plain, batch = (next(iter(Loader(photos, 24, transform=transform))) for transform in (None, add))
    widths = batch["sizes"][:, 1]
    assert batch.keys() - plain.keys() == {"gain", "boxes", "half"}
    assert torch.equal(batch["gain"], torch.where(widths > 48, 0.5, 1.0))
    assert torch.equal(batch["boxes"].sum((1, 2)), widths // 8 * 4)
    assert (batch["boxes"].dtype, batch["half"].dtype) == (torch.int16, torch.bfloat16)


def test_kept_columns_and_scores_come_on_request(build, tmp_path):
    manifest = corpora.speech(tmp_path / "raw", 6)
    corpora.edit_manifest(manifest, lambda rows: [row | {"age": n, "mos": n / 2 or None} for n, row in enumerate(rows)])
    source = {"path": manifest, "keep": ["age", "mos"]}
    build(source, tmp_path / "out", scores=["loudness"])
    data = shardwright.open_dataset(tmp_path / "out")
    batch = next(iter(Loader(data, 6, num_workers=1, columns=["age", "mos", "loudness", "num_samples"])))
    assert batch["age"].tolist() == [data[key]["extra"]["age"] for key in batch["keys"]]
    torch.testing.assert_close(batch["mos"], torch.where(batch["age"] > 0, batch["age"] / 2, np.nan), equal_nan=True)
    by_key = dict(zip(data.column("key"), data.column("loudness"), strict=True))
    assert batch["loudness"].tolist() == pytest.approx([by_key[key] for key in batch["keys"]])
    assert torch.equal(batch["num_samples"], batch["audio_lengths"])
