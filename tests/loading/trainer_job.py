"""Trains in Lightning and in the Hugging Face Trainer, whole and from each checkpoint, and writes what each run saw.

Arguments: the dataset, a folder to work in, and the number of ranks. Lightning starts the second rank itself, so the
Loader is made before any variable names its rank.
"""

import json
import os
import sys
from pathlib import Path

import lightning
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint

import shardwright

EPOCHS = 3


def draw(sample, seed):
    return {"key": sample["key"], "length": sample["length"], "draw": seed}


def drawn(batch):
    return list(zip(batch["keys"], batch["draw"].tolist(), strict=True))


class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def training_step(self, batch):
        self.seen.append(drawn(batch))
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Plain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def forward(self, **batch):
        self.seen.append(drawn(batch))
        return {"loss": self.weight.sum()}


def in_lightning(make_loader, folder, ranks, accumulate):
    """The whole run's batches, and by checkpoint, how many came before it and which came after a resume."""
    before = {}

    class Saving(ModelCheckpoint):
        def _save_checkpoint(self, trainer, path):
            before[path] = len(trainer.lightning_module.seen)
            super()._save_checkpoint(trainer, path)

    def fit(start=None, callbacks=(), **limits):
        trainer = lightning.Trainer(
            **limits, accelerator="cpu", devices=ranks, accumulate_grad_batches=accumulate,
            callbacks=list(callbacks), enable_checkpointing=bool(callbacks), logger=False, enable_progress_bar=False,
            enable_model_summary=False,
        )  # fmt: skip
        trainer.fit(model := Lit(), make_loader(), ckpt_path=start)
        return trainer, model.seen

    steps = Saving(folder, "step-{step}", every_n_train_steps=1, save_top_k=-1)
    first, whole = fit(callbacks=[steps, Saving(folder, "end-{epoch}", save_top_k=-1)], max_epochs=EPOCHS)
    by_steps = {"max_steps": first.global_step}  # Lightning resumes in another way under each limit
    resumed = {}
    for path, count in before.items():
        if accumulate == 1:
            rest = fit(path, max_epochs=EPOCHS)[1]
        elif Path(path).stem.startswith("step"):
            rest = fit(path, **by_steps)[1]
        else:  # here Lightning spends a step on one batch alone
            rest = fit(path, max_steps=first.global_step + 1)[1][: len(whole) - count]
        resumed[Path(path).stem] = count, rest
    stopped, seen = fit(max_steps=1)
    stopped.save_checkpoint(folder / "stopped.ckpt")
    return whole, resumed | {"stopped": (len(seen), fit(folder / "stopped.ckpt", **by_steps)[1])}


def in_trainer(make_loader, folder, ranks, accumulate):
    before = {}

    class Counting(transformers.TrainerCallback):
        def on_save(self, args, state, control, model, **_):
            before[f"checkpoint-{state.global_step}"] = len(model.seen)

    def train(start=None):
        settings = transformers.TrainingArguments(
            folder, num_train_epochs=EPOCHS, gradient_accumulation_steps=accumulate, use_cpu=True, disable_tqdm=True,
            save_strategy="no" if start else "steps", save_steps=1, ddp_backend="gloo" if ranks > 1 else None,
        )  # fmt: skip
        trainer, loader = transformers.Trainer(model := Plain(), settings, callbacks=[Counting]), make_loader()
        trainer.get_train_dataloader = lambda: loader
        trainer.train(resume_from_checkpoint=start and str(folder / start))
        return model.seen

    return train(), {name: (count, train(name)) for name, count in before.items()}


def main(dataset, folder, ranks):
    data, runs = shardwright.open_dataset(dataset).select(range(22)), {}
    budget = {"max_tokens": int(data.lengths.max()) * 3, "seed": int(os.environ["SEED"])}
    for run in (in_lightning, in_trainer):
        for name, accumulate, settings in (("count", 1, {"batch_size": 4}), ("budget", 2, budget)):

            def make_loader(settings=settings):
                return shardwright.Loader(data, transform=draw, transform_seed=True, **settings)

            runs[f"{run.__name__} {name}"] = run(make_loader, folder / f"{run.__name__}-{name}", ranks, accumulate)
        os.environ["RANK"] = os.environ.get("LOCAL_RANK", "0")  # as torchrun would, for the Trainer
    (folder / f"{os.environ['RANK']}.json").write_text(json.dumps(runs))
    if ranks > 1:
        torch.distributed.barrier()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
