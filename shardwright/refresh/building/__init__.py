"""From a unit's rows to stored shards. It reads planning's `tasks`, and fills `seek_points`."""
