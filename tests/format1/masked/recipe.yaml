destination: dataset
sources:
  - {path: raw/manifest.jsonl, keep: [camera, score]}
filter:
  columns: {licence: {exclude: [closed]}}
shards: {max_samples: 8}
