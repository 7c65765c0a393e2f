"""Tells a credential by the name of the field that holds it."""

import re
from functools import lru_cache

from antumbra.values import Json

# Tokens are listed by kind because most other `*_token` fields are cursors or business data.
_TOKEN_KINDS = (
    "access|refresh|auth|authorization|authentication|api|bearer|session|security|oauth|csrf|xsrf|jwt|bot|"
    "private|secret|service|admin|login|sso|github|gitlab|slack|vault|hf"
)
_CREDENTIAL = re.compile(
    r"(x|proxy|http)?authorization(header)?|(set)?cookies?|auth(header)?|jwt|bearer|(id|user|app)token"
    rf"|.*(({_TOKEN_KINDS})token|password|passwd|passphrase|secret|credentials?"
    r"|(api|access|secret|private|signing|subscription|encryption)key)"
)
_CREDENTIAL_HEADER = re.compile(r"auth(?!or($|[^i]))|token|key|secret|session|signature|cookie|credential")
_ORDINARY_HEADER = re.compile(r"idempotency|page|continuation|cursor|limit|tokens")


def is_credential(name: str, value: Json, *, in_headers: bool = False) -> bool:
    """Whether a field of this name, with this value, carries authority."""
    kind = _classify(name, in_headers) if len(name) < 100 else None
    if kind is None or value is None or isinstance(value, bool) or value in ("", [], {}):
        return False
    return kind == "always" or (isinstance(value, str) and looks_random(value))


def is_headers(name: str) -> bool:
    return name[-7:].lower() == "headers"


def looks_random(text: str) -> bool:
    """False for words, symbols such as `ETH`, and blockchain addresses."""
    if text.startswith("0x") or any(map(str.isspace, text)):
        return False
    return len(text) >= 20 or (len(text) >= 8 and not text.isalpha())


@lru_cache(maxsize=8192)
def _classify(name: str, in_headers: bool) -> str | None:
    lowered = name.lower()
    plain = re.sub(r"[^a-z0-9]", "", lowered)
    if _CREDENTIAL.fullmatch(plain):
        return "always"
    is_header = in_headers or lowered.startswith("x-")
    if is_header and _CREDENTIAL_HEADER.search(plain) and not _ORDINARY_HEADER.search(plain):
        return "always"
    return "if_random" if plain == "token" else None
