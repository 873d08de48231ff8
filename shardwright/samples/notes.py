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
    "tiny": Note("too short for a feature window (under 25 ms)"),
    "joined": Note("joined from several streams"),
    "no_end_mark": Note("without Ogg's end mark (some recorders omit it, but a file cut between pages does too)"),
    "video": Note(
        "taken from video",
        "Only the sound of videos is stored, not their pictures: {samples}, such as {example}.",
    ),
    "first_track": Note(
        "taken from the first of several audio tracks",
        "Only the first of several audio tracks is stored: {samples}, such as {example}. To store another, save it "
        "as a file of its own.",
    ),
    "enlarged": Note("enlarged"),
    "lossless_to_jpeg": Note("from a lossless format to JPEG"),
    "alpha_blended": Note("blended onto the background"),
    "first_frame": Note("animated (the first frame is kept)"),
    "bad_exif": Note("with damaged EXIF"),
    "bad_metadata": Note("with oversized or damaged metadata, which is left out"),
    "few_bits": Note(
        "dark 16-bit grey",
        "Stored dark or nearly black, since their values fill only the low end of 16 bits: {samples}, such as "
        "{example}. If they hold 12-bit data, add --set image.bits=12 (or 8, 10 or 14).",
    ),
    "few_bits_colour": Note(
        "dark 16-bit colour",
        "Stored dark or nearly black, since their colours fill only the low end of 16 bits: {samples}, such as "
        "{example}. If they hold 10-, 12- or 14-bit data, scale the files to 8 or 16 bits.",
    ),
    "binary_mask": Note(
        "with a black and white mask",
        'Masks of 0 and 255, where 255 stands for "no class": {samples}, such as {example}. If white is the object, '
        "add --set image.binary_masks=true to store 0 and 1.",
    ),
}
