"""What a decoder can note about a sample that it keeps. The ledger has the names, and the summary counts them."""

from typing import NamedTuple


class Note(NamedTuple):
    words: str
    """They follow a count in the summary."""
    warning: str = ""
    """For what is probably not wanted. {samples} is their count in words, and {example} the id of one."""


NOTES = {
    "resampled": Note("resampled"),
    "upsampled": Note("upsampled"),
    "downmixed": Note("mixed to mono"),
    "one_channel": Note("taken from one channel, since the channels cancel out"),
    "clipped": Note("clipped"),
    "silent": Note("silent"),
    "enlarged": Note("enlarged"),
    "lossless_to_jpeg": Note("from a lossless format to JPEG"),
    "alpha_blended": Note("blended onto the background"),
    "first_frame": Note("animated (the first frame is kept)"),
    "bad_exif": Note("with damaged EXIF"),
}
