"""Runs in each process that a test starts. They import much and end soon, so searching for garbage less often pays."""

import gc

gc.set_threshold(50_000, 20, 100)
