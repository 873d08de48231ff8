"""From the shards to a version that readers see.

It owns these views, whose columns their modules state: `settled` and `ledger`.
"""
