# yaml-language-server: $schema=../docs/recipe.schema.json
destination: ../out/speech
sources:
  - path: speech/manifest.jsonl
filter: {max_duration: 4}
splits: {validation: 0.15}
