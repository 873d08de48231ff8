"""A log that has lost a published version is refused, and what a killed run leaves is not mistaken for that."""

import shutil

import pytest

from shardwright.dataset.log import Log
from shardwright.dataset.store import Store
from shardwright.errors import UsageError
from shardwright.storage import Storage
from tests.corpora import photos


@pytest.fixture(scope="module")
def stages(build, tmp_path_factory):
    """Copies of one dataset at each of three versions, and as a kill just before each commit leaves it."""
    root = tmp_path_factory.mktemp("stages")
    append = Log.append

    def copy_and_append(log, entry):
        shutil.copytree(root / "out", root / f"killed-{entry.version}")
        return append(log, entry)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Log, "append", copy_and_append)
        for version in (1, 2, 3):
            build(photos(root / "raw", version), root / "out")
            shutil.copytree(root / "out", root / f"published-{version}")
    return root


def damaged_copy(stage, out, entries_left, latest):
    shutil.copytree(stage, out)
    for entry in sorted(out.glob("commits/*"))[entries_left:]:
        entry.unlink()
    if not latest:
        shutil.rmtree(out / "versions/latest", ignore_errors=True)
    return Store(Storage(), str(out))


@pytest.mark.parametrize("latest", [True, False])
@pytest.mark.parametrize(("version", "entries_left"), [(1, 0), (2, 0), (2, 1), (3, 1), (3, 2)])
def test_a_log_that_lost_a_version_is_refused(stages, build, cli, tmp_path, version, entries_left, latest):
    out = tmp_path / "out"
    store = damaged_copy(stages / f"published-{version}", out, entries_left, latest)
    files = sorted(out.rglob("*"))
    with pytest.raises(UsageError, match=f"version {version} was published.*Restore commits/"):
        store.state_or_empty()
    for command in (["info", out], ["expire", out, "--keep", 1, "--grace", 0], ["pin", out, 1], ["rollback", out, 1]):
        assert "Restore commits/" in cli(*command).err
    with pytest.raises(UsageError, match="Restore commits/"):
        build(stages / "raw", out)
    assert sorted(out.rglob("*")) == files


@pytest.mark.parametrize("latest", [True, False])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_run_killed_before_its_commit_is_no_lost_log(stages, tmp_path, version, latest):
    store = damaged_copy(stages / f"killed-{version}", tmp_path / "out", version, latest)
    assert store.state_or_empty().version == version - 1


def test_a_racing_commit_is_no_lost_log(stages, monkeypatch):
    store = Store(Storage(), str(stages / "published-3"))
    seen_in_turn = iter(store.log.read(number) for number in (1, 2, 3))
    monkeypatch.setattr(store.log, "newest", lambda: next(seen_in_turn))
    assert store.state_or_empty().version == 3
