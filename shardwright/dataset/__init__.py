"""The format on disk: shards, ledger, manifests and the log."""
