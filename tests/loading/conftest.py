import pytest

import shardwright
from tests import corpora


@pytest.fixture(scope="session")
def speech_folder(build, tmp_path_factory):
    """60 clips of 11 durations, in several shards. Tests that damage it take a copy."""
    folder = tmp_path_factory.mktemp("speech")
    build(corpora.speech(folder / "raw", 60), folder / "built", shards={"max_samples": 16})
    return folder / "built"


@pytest.fixture(scope="session")
def photos_folder(build, tmp_path_factory):
    """24 labelled images of several sizes."""
    folder = tmp_path_factory.mktemp("photos")
    build(corpora.photos(folder / "raw", 24), folder / "built")
    return folder / "built"


@pytest.fixture
def speech(speech_folder):
    return shardwright.open_dataset(speech_folder)


@pytest.fixture
def photos(photos_folder):
    return shardwright.open_dataset(photos_folder)
