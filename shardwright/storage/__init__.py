"""Disks and object stores behind one handle."""

from shardwright.storage.files import File
from shardwright.storage.handle import Storage
from shardwright.storage.remote import go_native

__all__ = ["File", "Storage", "go_native"]
