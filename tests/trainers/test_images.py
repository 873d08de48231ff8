from itertools import islice

import numpy as np
import pytest
import torch

from shardwright import open_dataset
from shardwright.errors import UsageError
from shardwright.trainers import images
from tests import corpora


def test_endless_batches_pair_each_image_with_its_label_once_an_epoch(animals):
    data = open_dataset(animals)
    expected = sorted((sample["image"].tobytes(), sample["label"]) for sample in data)
    batches, orders = images.endless(data, 8), []
    for _ in range(2):
        pictures, labels = (torch.cat(column) for column in zip(*islice(batches, 3), strict=True))
        assert (pictures.dtype, pictures.shape) == (torch.uint8, (19, 3, 32, 32))
        orders.append(
            list(zip(map(np.ndarray.tobytes, pictures.permute(0, 2, 3, 1).numpy()), labels.tolist(), strict=True))
        )
        assert sorted(orders[-1]) == expected
    assert orders[0] != orders[1]
    assert images.class_names(data) == {0: "cat", 1: "dog", 2: "owl"}
    assert all(tensor.is_meta for tensor in next(images.endless(data, 8, "meta")))


def test_a_dataset_without_labels(build, tmp_path, voices):
    build(corpora.write(tmp_path / "raw", {f"{n}.jpg": corpora.photo(seed=n) for n in range(3)}), tmp_path / "built")
    data = open_dataset(tmp_path / "built")
    assert images.class_names(data) == {}
    assert next(images.endless(data, 2, labels=False)).shape == (2, 3, 32, 48)
    for wrong, message in ((data, "labels=False"), (open_dataset(voices), "no images")):
        with pytest.raises(UsageError, match=message):
            images.endless(wrong, 2)


def test_a_names_file_and_the_members_of_existing_loaders(build, tmp_path):
    corpora.write(tmp_path, {"names.txt": "n02 goldfish\nn01 tench\n"})
    members = {"image": "image.jpg", "label": "cls_id.cls"}
    raw = corpora.photos(tmp_path / "raw", 4, ("n01", "n02"))
    build(raw, tmp_path / "built", classes=str(tmp_path / "names.txt"), members=members)
    data = open_dataset(tmp_path / "built")
    names = images.class_names(data)
    assert {sample["path"][:3]: names[sample["label"]] for sample in data} == {"n01": "tench", "n02": "goldfish"}
    assert next(images.endless(data, 4))[0].shape[:2] == (4, 3)


def test_the_grid_holds_each_image_in_its_cell():
    batch = torch.from_numpy(np.random.default_rng(0).integers(0, 255, (5, 3, 4, 6), np.uint8))
    picture = np.array(images.grid(batch, gap=1))
    assert picture.shape == (2 * 5 + 1, 3 * 7 + 1, 3)
    assert np.array_equal(picture[6:10, 8:14], batch[4].permute(1, 2, 0))
    assert (picture[6:, 15:] == 255).all()
    with pytest.raises(UsageError, match="uint8"):
        images.grid(batch / 255)


def test_only_rank_0_prints(monkeypatch, capsys):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        images.print0("rank", rank)
    assert capsys.readouterr().out == "rank 0\n"
