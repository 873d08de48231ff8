exclude: []
split_parts:
  train:
  - ../../shards/0854ade34eb0d15b.tar
  - ../../shards/fd7d4b6edf03c5ed.tar
  validation:
  - ../../shards/9be173cd789b8430.tar
