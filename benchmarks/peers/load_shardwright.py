"""One shuffled epoch through the Loader: DATASET OUTPUT CORES."""

import sys

import shardwright
from benchmarks.peers.epoch import BATCH_SIZE, consume

if __name__ == "__main__":
    dataset, output, cores = sys.argv[1:]
    consume(shardwright.Loader(shardwright.open_dataset(dataset), BATCH_SIZE, num_workers=int(cores)), output)
