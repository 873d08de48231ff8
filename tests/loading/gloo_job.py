"""One rank of a job that stops in mid-epoch and is started again: URL FOLDER first|second."""

import json
import sys
from itertools import islice
from pathlib import Path

import torch
from torch import distributed

import shardwright

url, folder, stage = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
if stage == "first":
    distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=int(sys.argv[4]), world_size=2)
else:
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
loader = shardwright.Loader(shardwright.open_dataset(url), max_tokens=150, num_workers=int(stage == "first"))
if stage == "second":
    loader = accelerator.prepare(loader)
    accelerator.register_for_checkpointing(loader)
    loader.load_state_dict(json.loads((folder / "first-0.json").read_text())["state"])
batches = []
for batch in islice(loader, 3 if stage == "first" else None):
    stepping = torch.ones(1)
    distributed.all_reduce(stepping)  # fails or hangs unless the other rank takes this step too
    assert stepping == 2
    batches.append({"keys": batch["keys"], "cost": int(batch["lengths"].max()) * len(batch["keys"])})
result = {"batches": batches, "len": len(loader), "state": loader.state_dict(), "backend": distributed.get_backend()}
(folder / f"{stage}-{distributed.get_rank()}.json").write_text(json.dumps(result))
distributed.barrier()
distributed.destroy_process_group()
