"""The settings of every task. Storage retries by itself and receipts record progress, so none is retried or cached."""

from prefect import task
from prefect.cache_policies import NO_CACHE

step = task(cache_policy=NO_CACHE, persist_result=False, tags=["shardwright"])
