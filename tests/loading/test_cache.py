"""No fault of the cache stops reading."""

import os
import pickle
import shutil
import sqlite3
import warnings
from contextlib import closing

import diskcache
import pytest

from shardwright import Loader, open_dataset
from shardwright.loading import cache
from shardwright.storage import Storage


def cut(folder):
    os.truncate(folder / "cache.db", 5000)


def overwrite_all(folder):
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(b"not a database" * 9)


def replace_by_a_file(folder):
    shutil.rmtree(folder)
    folder.touch()


def make_read_only(folder):
    """By the write version in sqlite's header, since permissions do not bind root."""
    with (folder / "cache.db").open("r+b") as file:
        file.seek(18)
        file.write(b"\xff")
        file.seek(24)  # the change counter, so that open connections look again
        file.write(b"\x7f")


def texts(data, **options):
    return [text for batch in Loader(data, 8, shuffle=False, **options) for text in batch["texts"]]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def half_cached(speech_folder, folder):
    data = open_dataset(speech_folder, cache_dir=folder)
    data.read(range(30))
    return data


@pytest.mark.parametrize("fault", [cut, overwrite_all, replace_by_a_file, make_read_only])
def test_a_fault_before_opening_is_one_warning(half_cached, speech, speech_folder, folder, fault):
    fault(folder)
    pickled = pickle.dumps(half_cached)
    for reopen in (lambda: open_dataset(speech_folder, cache_dir=folder), lambda: pickle.loads(pickled)):
        with pytest.warns(UserWarning, match=f"The cache in {folder} cannot be") as caught:
            assert texts(reopen()) == texts(speech)
        assert len(caught) == 1


@pytest.mark.parametrize("fault", [cut, overwrite_all, replace_by_a_file, make_read_only, shutil.rmtree])
def test_a_fault_while_in_use_is_a_warning_also_in_forked_workers(half_cached, speech, folder, fault):
    fault(folder)
    with warnings.catch_warnings(action="ignore"):
        assert texts(half_cached, num_workers=1) == texts(speech)
    with pytest.warns(UserWarning, match="The cache in"):
        assert texts(half_cached) == texts(speech)


def test_a_lock_that_is_never_released_is_not_waited_for(speech, speech_folder, folder, monkeypatch):
    monkeypatch.setattr(cache, "_LOCK_SECONDS", 0.01)
    data = open_dataset(speech_folder, cache_dir=folder)
    with closing(sqlite3.connect(folder / "cache.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.warns(UserWarning, match="database is locked"):
            assert texts(data) == texts(speech)


def test_a_full_cache_still_serves_what_it_holds(half_cached, speech, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    expected = texts(speech)
    monkeypatch.setattr(diskcache.Disk, "store", full)
    with pytest.warns(UserWarning, match="No space left"):
        assert texts(half_cached) == expected
    monkeypatch.delattr(Storage, "read")
    assert texts(half_cached.select(range(30))) == expected[:30]


def test_a_deleted_cache_fills_again_after_the_pause(half_cached, speech, folder, monkeypatch):
    monkeypatch.setattr(cache, "_PAUSE_SECONDS", 0)
    expected = texts(speech)
    shutil.rmtree(folder)
    with pytest.warns(UserWarning, match="The cache in"):
        texts(half_cached)
    texts(half_cached)
    monkeypatch.delattr(Storage, "read")
    assert texts(half_cached) == expected
