"""From the shards to a version that readers see."""
