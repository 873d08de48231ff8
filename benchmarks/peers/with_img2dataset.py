"""img2dataset, writing WebDataset shards."""

import json
from pathlib import Path

from img2dataset import download

from benchmarks.peers.job import QUALITY, SIDE, read_job

if __name__ == "__main__":
    job = read_job()
    # It takes only URLs. With file: ones, no HTTP server takes a share of the cores.
    listed = ({"id": row["id"], "url": Path(row["path"]).as_uri(), "caption": row["text"]} for row in job.rows)
    urls = Path(job.output, "urls.jsonl")
    urls.write_text("".join(json.dumps(row) + "\n" for row in listed))
    download(
        str(urls),
        input_format="jsonl",
        caption_col="caption",
        save_additional_columns=["id"],
        output_folder=job.output,
        output_format="webdataset",
        image_size=SIDE,
        resize_mode="keep_ratio",
        encode_quality=QUALITY,
        processes_count=job.cores,
        thread_count=4,
        # As few shards as keep every core busy: it starts a new process after every fifth.
        number_sample_per_shard=max(map(len, job.shares(job.cores, 10_000))),
        extract_exif=False,
        compute_hash=None,
    )
