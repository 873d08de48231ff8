# yaml-language-server: $schema=../docs/recipe.schema.json
destination: ../out/clean
sources:
  - path: dirty/manifest.jsonl
scores: [loudness]
filter:
  scores: {snr: {min: 12}, clipping: {max: 0.001}, bandwidth: {min: 5000}}
  blocklist: dirty/takedowns.txt
dedup: near
