"""From a published version to batches on a device."""
