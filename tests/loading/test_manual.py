"""The snippets of docs/training.md, docs/querying.md and docs/trainers.md, run as they stand."""

import re

import numpy as np
import pytest

import shardwright
from tests import corpora
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:String specifications", "ignore:'pin_memory'")


@pytest.fixture(scope="module")
def project(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    build(ROOT / "examples/speech/manifest.jsonl", folder / "out/speech")
    settings = {"image": {"size": 32, "crop": "center"}, "shards": {"max_samples": 4}}
    build(corpora.photos(folder / "raw", 48), folder / "out/shapes", **settings)
    return corpora.write(folder, {"dict.ltr.txt": "| 2\na 1\n"})


@pytest.fixture
def shapes(project, monkeypatch):
    """The images by key, with the project as the working folder."""
    monkeypatch.chdir(project)
    return {sample["key"]: sample for sample in shardwright.open_dataset("out/shapes")}


def run(page, start, stop=None):
    """The snippets from one heading up to another, or up to the next, in one namespace."""
    text = (ROOT / "docs" / page).read_text().partition(start + "\n")[2]
    snippets = re.findall(r"```python\n(.*?)```", text.partition(stop or "\n#")[0], re.DOTALL)
    assert snippets
    names = {}
    for snippet in snippets:
        exec(snippet, names)
    return names


def test_wids_reads_a_shuffled_epoch_from_many_shards_each_sample_once(shapes, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    seen = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        names = run("training.md", "### wids")
        for images, labels, keys in names["loader"]:
            assert np.array_equal(images.permute(0, 2, 3, 1), [shapes[key]["image"] for key in keys])
            assert labels.tolist() == [shapes[key]["label"] for key in keys]
            seen += keys
        assert names["shards"] > 10
        assert names["data"].get_stats()[1] <= names["shards"]  # no shard was indexed twice
    assert sorted(seen) == sorted(shapes)
    assert seen[:24] != list(shapes)[::2]


def test_webdataset(shapes):
    assert sorted(sample["__key__"] for sample in run("training.md", "### webdataset")["data"]) == sorted(shapes)


def test_hugging_face(shapes, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path)
    assert sorted(run("training.md", "### Hugging Face datasets")["data"]["__key__"]) == sorted(shapes)


def test_energon(shapes):
    labels = [int(label) for batch in run("training.md", "### Megatron-Energon")["loader"] for label in batch.label]
    assert sorted(labels) == sorted(sample["label"] for sample in shapes.values())


@pytest.mark.usefixtures("shapes")
def test_the_loader_snippets():
    names = run("training.md", "# Training on a dataset", "## Other readers")
    assert names["state"]["epoch"] == 2
    assert sum(len(batch["keys"]) for batch in names["loader"]) == 100
    assert len(next(iter(names["stock"]))["audio"]) == 8


@pytest.mark.usefixtures("shapes")
def test_the_subset_snippet():
    names = run("querying.md", "## Subsets")
    assert names["seconds"][0] == names["sample"]["duration"] < 1.5


def test_the_trainers_snippets(shapes, project):
    names = run("trainers.md", "# Trainers", "## Exports")
    assert names["packed"]["audio_feats"].shape[2:] == (1, 80)
    with pytest.warns(UserWarning, match="not in the dictionary"):
        assert next(iter(names["loader"]))["tokens"].max() <= 5
    assert (project / "batch.png").exists()
    assert {sample["__key__"] for sample in names["stream"]} == {key for key in shapes if shapes[key]["label"]}
