"""Installed outside the checkout, it builds the example."""

import shutil
import site
import sys
import venv
from pathlib import Path

import pytest

from tests.conftest import ROOT, shell
from tests.servers import need


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they stand now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    listed = shell("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in need(listed.out.splitlines(), "needs a git checkout"):
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "copy"]):
        assert shell("git", *command, cwd=folder).code == 0
    return folder


@pytest.mark.parametrize(("way", "example", "kept"), [("wheel", "speech", 24), ("git", "shapes", 36)])
def test_an_installed_copy_builds_the_example(clone, monkeypatch, tmp_path, way, example, kept):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/startup"))
    venv.create(tmp_path / "venv", symlinks=True)
    python, packages = tmp_path / "venv/bin/python", next(tmp_path.glob("venv/lib/*/site-packages"))
    package = f"git+file://{clone}"
    if way == "wheel":  # by way of the sdist
        assert shell(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, clone).code == 0
        package = next(tmp_path.glob("*.whl"))
    # The dependencies are borrowed. The editable install is not, since a borrowed folder's .pth files are not run.
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    flags = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    installed = shell(python, "-m", "pip", "install", *flags, package, cwd=tmp_path)
    assert installed.code == 0, installed.err

    assert [path.name for path in packages.iterdir() if path.is_dir() and "-" not in path.name] == ["shardwright"]
    wanted = {path.relative_to(clone / "shardwright") for path in (clone / "shardwright").rglob("*") if path.is_file()}
    wanted |= {path.relative_to(clone) for folder in ("flows", "tasks") for path in (clone / folder).iterdir()}
    assert [name for name in wanted if not (packages / "shardwright" / name).exists()] == []
    where = shell(python, "-c", "import shardwright; print(shardwright.__file__)", cwd=tmp_path)
    assert Path(where.out.strip()).is_relative_to(packages)

    call = ["build", clone / f"examples/{example}.yaml", "--set", "destination=out", "--workers=1", "--json"]
    built = shell(python.with_name("shardwright"), *call, *["--no-prefect"] * (way == "git"), cwd=tmp_path)
    assert (built.code, built.json["kept"]) == (0, kept), built.err
