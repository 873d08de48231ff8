"""From a unit's rows to stored shards."""
