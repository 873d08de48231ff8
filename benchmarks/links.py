"""Download 10,000 links beside img2dataset, and then read what img2dataset wrote, in each of its three formats."""

import argparse
import json
import random
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import shardwright
from benchmarks.environments import CORES, ROOT, interpreter, isolate
from benchmarks.measure import measure
from benchmarks.web_servers import fault_of

TARGET, SIDE, QUALITY = 1.5, 256, 90


def img2dataset(python: Path, links: Path, out: Path, form: str, threads: int, retries: int) -> float:
    """Its seconds. Each process has one shard, since it waits for the silent links at the end of each."""
    settings = {
        "url_list": str(links), "input_format": "parquet", "caption_col": "caption", "output_folder": str(out),
        "output_format": form, "image_size": SIDE, "resize_mode": "keep_ratio", "encode_quality": QUALITY,
        "processes_count": CORES, "thread_count": threads, "retries": retries, "extract_exif": False,
        "compute_hash": None, "number_sample_per_shard": -(-pq.read_metadata(links).num_rows // CORES),
    }  # fmt: skip
    program = f"import img2dataset; img2dataset.download(**{settings!r})"
    return measure([python, "-c", program], {}, out.with_suffix(".log")).seconds


def ours(links: Path, out: Path, retries: int) -> float:
    settings = ["--set", "gates.max_broken=0.2", "--set", f"links.retries={retries}", "--image-size", SIDE]
    command = [sys.executable, "-m", "shardwright", "build", links, out, "--no-prefect", *settings]
    return measure(command, {}, out.with_suffix(".log")).seconds


def captions_in_tars(folder: Path) -> set[str]:
    found = set()
    for path in folder.glob("*.tar"):
        with tarfile.open(path) as tar:
            files = (tar.extractfile(member) for member in tar if member.name.endswith(".txt"))
            found |= {file.read().decode() for file in files if file}
    return found


def write_links(path: Path, hosts: list[str], links: int) -> set[str]:
    """Returns the captions of those that work."""
    rows = [{"url": f"{random.Random(n).choice(hosts)}/{n}.jpg", "caption": f"picture {n}"} for n in range(links)]
    pq.write_table(pa.Table.from_pylist(rows), path)
    return {f"picture {n}" for n in range(links) if not fault_of(n)}


def compare_speeds(python: Path, work: Path, hosts: list[str], links: int) -> bool:
    alive, is_met = write_links(listed := work / "links.parquet", hosts, links), True
    print(
        "| retries | img2dataset, 64 and 256 threads | shardwright | ratio | the same images |\n|---|---|---|---|---|"
    )
    for retries in (0, 2):
        theirs = [
            img2dataset(python, listed, work / f"theirs{n}-{retries}", "webdataset", n, retries) for n in (64, 256)
        ]
        seconds = ours(listed, out := work / f"ours{retries}", retries)
        is_same = captions_in_tars(out / "shards") == captions_in_tars(work / f"theirs64-{retries}") == alive
        ratio = min(theirs) / seconds
        times = f"{theirs[0]:.1f} and {theirs[1]:.1f} s | {seconds:.1f} s"
        print(f"| {retries} | {times} | {ratio:.2f} | {json.dumps(is_same)} |")
        is_met &= is_same and ratio >= TARGET
    return is_met


def read_its_output(python: Path, work: Path, hosts: list[str]) -> bool:
    alive, pictures = write_links(listed := work / "few.parquet", hosts, 200), []
    for form in ("webdataset", "files", "parquet"):
        img2dataset(python, listed, work / form, form, 64, 0)
        shardwright.build({"sources": [work / form], "destination": work / f"{form}-read"})
        data = shardwright.open_dataset(work / f"{form}-read")
        pictures.append(dict(zip(data.column("text"), data.column("media_hash"), strict=True)))
    is_same = pictures[0].keys() == alive and all(own == pictures[0] for own in pictures)
    print(f"\nIts three formats give the same {len(alive)} captions and pictures: {json.dumps(is_same)}.")
    return is_same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", type=int, default=10_000)
    links = parser.parse_args().links
    isolate()
    python = interpreter(ROOT / "out/benchmarks", "img2dataset")
    command = [sys.executable, "-m", "benchmarks.web_servers"]
    with (
        tempfile.TemporaryDirectory(prefix="links-") as work,
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
    ):
        try:
            hosts = next(server.stdout or iter([b""])).decode().split()
            results = [compare_speeds(python, Path(work), hosts, links), read_its_output(python, Path(work), hosts)]
        finally:
            server.kill()
    if not all(results):
        raise SystemExit(f"Missed a target: the same images, at {TARGET} times the rate.")


if __name__ == "__main__":
    main()
