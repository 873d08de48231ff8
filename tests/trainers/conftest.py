import pytest

from tests import corpora


@pytest.fixture(scope="session")
def voices(build, tmp_path_factory):
    """Ten training clips, with references, prompts and two dataset ids, and two for validation."""
    folder = tmp_path_factory.mktemp("voices")
    rows = [
        {
            "audio": f"{n}.wav",
            "text": corpora.sentence(n),
            "dataset_id": n % 2,
            "is_prompt": n % 3 == 0,
            "ref_audio": "0.wav" if n in (5, 6) else None,
            "split": "train" if n < 10 else "validation",
        }
        for n in range(12)
    ]
    clips = {f"{n}.wav": corpora.clip(0.28 + 0.0613 * n, n) for n in range(12)}
    corpora.write(folder, {**clips, "manifest.jsonl": corpora.jsonl(rows)})
    build(folder / "manifest.jsonl", folder / "built", length={"patch_size": 2})
    return folder / "built"


@pytest.fixture(scope="session")
def animals(build, tmp_path_factory):
    """19 labelled images of 32 x 32, in five shards."""
    folder = tmp_path_factory.mktemp("animals")
    settings = {"image": {"size": 32, "crop": "center"}, "shards": {"max_samples": 4}}
    build(corpora.photos(folder / "raw", 19), folder / "built", **settings)
    return folder / "built"


@pytest.fixture
def export(cli, tmp_path):
    """`export(dataset, format, *options)` runs the command, and gives its folder and its warnings."""

    def run(dataset, form, *options):
        done = cli("export", dataset, tmp_path / form, "--format", form, "--json", *options)
        assert done.code == 0, done.err
        return tmp_path / form, done.json["warnings"]

    return run
