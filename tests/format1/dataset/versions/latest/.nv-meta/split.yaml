exclude: []
split_parts:
  train:
  - ../../shards/65920c939258395d.tar
  - ../../shards/f63e14fe5a7f0814.tar
