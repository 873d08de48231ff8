"""Train a small image classifier on a built dataset.

python examples/train_images.py out/shapes --checkpoint out/shapes.pt
torchrun --standalone --nproc-per-node 2 examples/train_images.py out/shapes
"""

import numpy as np
from PIL import Image, ImageOps
from torch import nn
from train_loop import run

from shardwright.trainers.images import class_names

SIDE = 64


class Classifier(nn.Module):
    def __init__(self, classes):
        super().__init__()
        layers = []
        for before, after in ((3, 16), (16, 32), (32, 64)):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.GroupNorm(4, after), nn.GELU()]
        self.layers = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))

    def forward(self, batch):
        scores = self.layers(batch["images"] / 127.5 - 1)
        return nn.functional.cross_entropy(scores, batch["labels"], ignore_index=-1)


def to_square(sample):
    """A build with `image: {size: 64, crop: center}` does this once, and not in every epoch."""
    return sample | {"image": np.asarray(ImageOps.fit(Image.fromarray(sample["image"]), (SIDE, SIDE)))}


def setup(data):
    if data.info.kind != "image" or not class_names(data):
        raise SystemExit("This example needs a dataset of images with labels.")
    return Classifier(max(class_names(data)) + 1), {"batch_size": 16, "transform": to_square}


if __name__ == "__main__":
    run(__doc__, setup)
