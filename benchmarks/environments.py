"""The interpreters and the variables that the timed programs run with."""

import os
import platform
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORES = len(os.sched_getaffinity(0))
_NEED_TORCH = {"lhotse"}
_VARIABLES = {
    # There is a process on each core already.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # Nothing calls home.
    "DO_NOT_TRACK": "1",
    "SCARF_NO_ANALYTICS": "true",
    "DAFT_ANALYTICS_ENABLED": "0",
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "MINIO_UPDATE": "off",
    # No client reaches a real account.
    "AWS_ACCESS_KEY_ID": "benchmark",
    "AWS_SECRET_ACCESS_KEY": "benchmark",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def isolate() -> None:
    """For this process, and so for all that it starts."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_", "FSSPEC_", "MINIO_"))]:
        del os.environ[name]
    os.environ.update(_VARIABLES)


def interpreter(work: Path, peer: str) -> Path:
    """The Python of the peer's own environment, which is installed anew whenever its pins change."""
    pins, venv = ROOT / "benchmarks" / "requirements" / f"{peer}.txt", work / "venvs" / peer
    python, installed = venv / "bin" / "python", venv / "installed.txt"
    if not installed.exists() or installed.read_text() != pins.read_text():
        print(f"Installing {peer}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-deps", "--requirement", pins], check=True)
        if peer in _NEED_TORCH:  # left to pip, that would be gigabytes of CUDA
            packages = Path(sysconfig.get_path("purelib", vars={"base": str(venv)}))
            (packages / "project.pth").write_text(sysconfig.get_path("purelib") + "\n")
        installed.write_text(pins.read_text())
    return python


def provenance() -> dict[str, str]:
    processor = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    commit = subprocess.run("git describe --always --dirty", shell=True, cwd=ROOT, capture_output=True, text=True)
    return {
        "machine": f"{CORES} cores of {processor[1] if processor else platform.machine()}, {memory:.0f} GiB, "
        f"Python {platform.python_version()}",
        "commit": commit.stdout.strip() or "no commit",
    }
