"""From the shards to a version that readers see.

It owns these tables, whose columns their modules state: `settled` and `ledger`.
"""
