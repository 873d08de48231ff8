destination: dataset
sources: [raw/manifest.jsonl]
