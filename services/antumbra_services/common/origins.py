"""Tells a request that a foreign web page made a browser send from one that its user meant."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_own_host(host: str, url: str) -> bool:
    """Any other name in `Host` may be one that its owner has pointed at 127.0.0.1 (DNS rebinding)."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) or name == urlsplit(url).hostname


def is_own_origin(headers: Mapping[str, str], url: str) -> bool:
    """Programs send no `Origin`. A browser that hides it as `null` still sends `Sec-Fetch-Site`."""
    origin = headers.get("origin")
    if origin is None or headers.get("sec-fetch-site") == "same-origin":
        return True
    return origin.lower().partition("://")[2] in (
        headers.get("host", "").lower(),
        urlsplit(url).netloc.lower(),
    )
