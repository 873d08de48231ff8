destination: dataset
sources: [raw.tar]
shards: {max_samples: 3}
