"""Disks and object stores behind one handle."""

from shardwright.storage.files import File
from shardwright.storage.handle import Storage

__all__ = ["File", "Storage"]
