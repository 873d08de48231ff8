"""The loop that train_speech.py and train_images.py share: one process or many, with checkpoint and resume."""

import argparse
import os
from pathlib import Path

import torch
from torch import distributed

import shardwright
from shardwright.trainers.images import print0


def run(description, setup, arguments=None):
    """`setup(data)` gives a model whose forward pass returns a batch's loss, and the Loader's options."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", help="a built dataset's folder or URL")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--workers", type=int, default=0, help="decoding processes for each rank")
    parser.add_argument("--checkpoint", type=Path, help="saved to, and resumed from if it exists")
    parser.add_argument("--save-every", type=int, default=500, metavar="STEPS")
    parser.add_argument("--stop-after", type=int, metavar="STEPS", help="save and stop after so many steps of this run")
    options = parser.parse_args(arguments)

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if "RANK" in os.environ:  # started by torchrun
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        train(options, setup, device)
    except shardwright.ShardwrightError as error:
        raise SystemExit(str(error)) from None
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


def train(options, setup, device):
    resuming = options.checkpoint and options.checkpoint.exists()
    saved = torch.load(options.checkpoint, map_location="cpu") if resuming else None
    # The checkpoint names its version, so a refresh since then changes nothing.
    version = saved["loader"]["versions"] if saved else [shardwright.open_dataset(options.dataset).version]
    if distributed.is_initialized():  # a refresh may publish while the ranks start, so all take the first one's
        distributed.broadcast_object_list(version)
    data = shardwright.open_dataset(options.dataset, version=version[0])
    torch.manual_seed(0)
    model, loader_options = setup(data)
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    loader = shardwright.Loader(data, num_workers=options.workers, device=device, **loader_options)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if saved:
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        print0(f"resumed in epoch {loader.epoch} after step {saved['loader']['steps']} of {len(loader)}")
    forward = torch.nn.parallel.DistributedDataParallel(model) if distributed.is_initialized() else model

    def save():
        if options.checkpoint and loader.rank == 0:  # the loader's state is the same on every rank
            unfinished = options.checkpoint.with_name(options.checkpoint.name + ".part")
            unfinished.parent.mkdir(parents=True, exist_ok=True)
            torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
            unfinished.replace(options.checkpoint)

    steps = 0
    for epoch in range(loader.epoch, options.epochs):
        loader.set_epoch(epoch)
        losses = []
        for batch in loader:
            loss = forward(batch)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
            losses.append(loss.detach())
            steps += 1
            if steps == options.stop_after:
                save()
                print0(f"stopped in epoch {epoch} after {steps} steps")
                return
            if steps % options.save_every == 0:
                save()
        if losses:
            print0(f"epoch {epoch}: loss {torch.stack(losses).mean():.3f} over {len(losses)} steps", flush=True)
            save()
