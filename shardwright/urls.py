"""Locations as strings: an absolute local path, or an fsspec URL. Nothing here touches storage."""

import os
import posixpath
import re

_URL = re.compile(r"(?:\w+::)*[a-zA-Z][\w+.-]*://")


def is_url(location: str) -> bool:
    return "://" in location and _URL.match(location) is not None


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def is_chained(url: str) -> bool:
    """Whether fsspec would stack file systems, as in zip://clips::s3://raw/clips.zip."""
    return "::" in url and is_url(url) and not url.startswith(("s3://", "http://", "https://"))


def split(url: str) -> tuple[str, str, str]:
    """Cut into the protocol with its ://, the path, and the rest of a chain."""
    match = _URL.match(url)
    if match is None:
        return "", url, ""
    rest = url[match.end() :]
    path, chain, tail = rest.partition("::") if is_chained(url) else (rest, "", "")
    return match.group(), path, chain + tail


def absolute(location: str | os.PathLike[str], base: str = "") -> str:
    """The one spelling of a location that a user gave, taken from `base` or the working folder if relative."""
    text = re.sub(r"^(file|local)://", "", os.fspath(location))
    if is_url(text):
        protocol, path, tail = split(text)
        return protocol.replace("s3a://", "s3://") + path.rstrip("/") + tail
    text = os.path.expanduser(text)
    return join(base, text) if base and not os.path.isabs(text) else os.path.abspath(text)


def join(folder: str, *names: str) -> str:
    protocol, path, tail = split(folder)
    if protocol == "s3://":  # there a slash that begins a name is the second of a key's //
        joined = path
        for name in names:
            joined = f"{joined}/{name}" if name.startswith("/") else posixpath.join(joined, name)
    else:
        joined = posixpath.join(path, *names)
    # An object's key may hold an empty segment, so only dots are tidied away.
    if "./" in joined or joined.endswith("."):
        joined = posixpath.normpath(joined)
    elif joined.endswith("/"):
        joined = joined.rstrip("/") if protocol == "s3://" else posixpath.normpath(joined)
    return protocol + joined + tail


def parent(url: str) -> str:
    protocol, path, tail = split(url)
    return protocol + posixpath.dirname(path) + tail


def name(url: str) -> str:
    return split(url)[1].rpartition("/")[2]


def suffix(path: str) -> str:
    """The extension in lower case, with its dot."""
    stem, dot, extension = path.rpartition("/")[2].rpartition(".")
    return dot + extension.lower() if stem else ""


def relative(url: str, folder: str) -> str | None:
    """The path of `url` below `folder`: empty if they are the same, None if it lies outside."""
    if url == folder:
        return ""
    if "::" in folder and is_chained(folder):
        (protocol, path, tail), (own_protocol, own_path, own_tail) = split(folder), split(url)
        return (
            relative("/" + own_path.lstrip("/"), "/" + path.lstrip("/"))
            if (protocol, tail) == (own_protocol, own_tail)
            else None
        )
    prefix = folder if folder.endswith("/") else folder + "/"
    return url[len(prefix) :] if url.startswith(prefix) else None


def holds_credentials(text: str) -> bool:
    """Whether a URL in `text` carries a password or a signature."""
    return re.search(r"://[^/@\s]*:[^/@\s]*@|://\S*[?&](x-amz-signature|signature|sig|token)=", text, re.I) is not None
