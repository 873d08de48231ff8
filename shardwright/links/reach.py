"""Which addresses a link may lead to. A manifest in remote storage is data, and must not probe the private network."""

import ipaddress
import socket
from typing import Any

from shardwright import urls
from shardwright.recipe import Source


class PrivateAddressError(OSError):
    pass


def may_be_private(source: Source, url: str) -> bool:
    """Where the manifest is on this machine, or the host is the manifest's own or one that the recipe names."""
    if not urls.is_url(source.path):
        return True
    trusted = (source.path, source.root or "", *source.allow_paths)
    return host_of(url) in (host_of(prefix) for prefix in trusted if urls.is_web(prefix))


def host_of(url: str) -> str:
    """With its port."""
    return urls.split(url)[1].partition("/")[0].partition("?")[0].partition("#")[0].lower()


def check_public(address: str) -> None:
    found = ipaddress.ip_address(address)
    if not (getattr(found, "ipv4_mapped", None) or found).is_global:
        raise PrivateAddressError(address)


def public_socket(address_info: Any) -> socket.socket:
    """For aiohttp, at the moment of connecting, so that a name cannot be pointed elsewhere after it was checked."""
    family, kind, protocol, _, (address, *_) = address_info
    check_public(address)
    return socket.socket(family, kind, protocol)
