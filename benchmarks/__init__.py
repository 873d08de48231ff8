"""shardwright beside its peers. See README.md."""
