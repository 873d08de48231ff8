exclude: []
split_parts:
  train:
  - ../../shards/9aa5058fda3e6a41.tar
