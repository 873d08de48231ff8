"""Zip files, which are read as tars are."""

from shardwright.sources.layouts import tars

LAYOUT = tars.LAYOUT._replace(name="zip", recognises=lambda where: where.name.lower().endswith(".zip"))
