"""What a codec hands on."""

from dataclasses import dataclass, field


@dataclass
class Media:
    members: dict[str, bytes]
    """By role: audio or image, and ref_audio or mask if the row has one."""
    measures: dict[str, int]
    """By the ledger's column."""
    notes: set[str] = field(default_factory=set)
    """What was done to it or noticed about it; the summary counts these."""


def describe_junk(data: bytes, kind: str) -> str:
    """Say what a file is, where that explains why no decoder takes it."""
    start = data[:200].lstrip().lower()
    if start.startswith((b"<!doctype", b"<html", b"<?xml", b"<head", b"<body")):
        return f"it is an HTML or XML page, not {kind}; the download probably failed"
    if start.startswith(b"version https://git-lfs"):
        return f"it is a Git LFS pointer, not {kind}; run git lfs pull"
    if data[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
        return "it is a HEIC photo, which Pillow does not read; convert it to JPEG"
    return f"it is not {kind} in any known format"
