"""Runs in each process that a test starts. They import much and end soon, so searching for garbage less often pays."""

import atexit
import gc

gc.set_threshold(50_000, 20, 100)
atexit.register(gc.freeze)  # or taking torch and Prefect apart would take 2 s
