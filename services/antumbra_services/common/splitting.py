"""Cuts a request body into its events without decoding them, so that one bad event spares the rest."""

import codecs
import re

import msgspec

from antumbra.errors import InvalidInput

_array = msgspec.json.Decoder(list[msgspec.Raw])
_single = msgspec.json.Decoder(msgspec.Raw)
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]', re.DOTALL)


def split_events(body: bytes) -> list[bytes]:
    """The body is a JSON array, one JSON object, or JSON lines."""
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        body = body.decode("utf-16", errors="replace").encode()
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if not body:
        raise InvalidInput("the body is empty; send a JSON array of events, or one event on each line")
    try:
        if body.startswith(b"["):
            return [bytes(item) for item in _array.decode(body)]
        return [bytes(_single.decode(body))]
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass
    if body.startswith(b"[") and (items := _split_array(body)) is not None:
        return items
    lines = [line for line in body.splitlines() if line.strip()]
    if not any(line.startswith(b"{") for line in lines):
        raise InvalidInput("the body is neither a valid JSON array of events nor JSON lines")
    return lines


def _split_array(body: bytes) -> list[bytes] | None:
    """The elements of an array whose brackets balance, though an element may be invalid or too deep."""
    items, depth, start = [], 0, 1
    for token in _TOKEN.finditer(body):
        mark = body[token.start()]
        depth += (mark in b"[{") - (mark in b"]}")
        if depth == 0 or (depth == 1 and mark == ord(",")):
            items.append(body[start : token.start()])
            start = token.end()
        if depth == 0:
            return [item for item in items if item.strip()] if start == len(body) else None
    return None
