"""From a source's recordings to their cuts, each step made once. It owns no table; the listing takes its results."""
