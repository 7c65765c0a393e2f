"""Replaces credentials with keyed placeholders: equal secrets stay equal, different ones differ."""

import hashlib
import re
import string
from collections.abc import Collection, Iterable

from antumbra.redaction.names import is_credential, is_headers, looks_random
from antumbra.redaction.shapes import PLACEHOLDER, secret_ranges, split_scheme
from antumbra.values import Json, as_text, canonical, parse_if_json

_SHORTEST_SECRET = 8
_WORD_CHARACTERS = string.ascii_letters + string.digits + "_-"
_WORD = re.compile(f"[{re.escape(_WORD_CHARACTERS)}]{{{_SHORTEST_SECRET},}}")
_NESTED_HINT = re.compile(r"eader|[Aa]uth|[Pp]assw|redential|ookie|ecret|[Kk]ey|[Tt]oken")


class Redactor:
    """`known` are values to hide wherever they appear, such as the keys that a candidate is given.

    Methods that take `removed` add to it a fingerprint of each secret that they take out.
    """

    def __init__(self, key: bytes, known: Iterable[str] = ()) -> None:
        self._key = hashlib.blake2b(key).digest()
        self._known = sorted({v for v in known if len(v) >= _SHORTEST_SECRET}, key=len, reverse=True)

    def placeholder(self, secret: str) -> str:
        return f"[redacted:{self._mac(secret)}]"

    def text(self, text: str, removed: set[str] | None = None) -> str:
        if len(text) < _SHORTEST_SECRET:
            return text
        for secret in self._known:
            text = text.replace(secret, self.placeholder(secret))
        pieces, position = [], 0
        for start, end in secret_ranges(text):
            pieces += [text[position:start], self._hide(text[start:end], removed)]
            position = end
        return "".join(pieces) + text[position:] if pieces else text

    def value(self, value: Json, removed: set[str] | None = None, *, in_headers: bool = False) -> Json:
        """A copy of JSON data without its credentials."""
        if isinstance(value, str):
            return self._string(value, removed)
        if isinstance(value, list):
            if in_headers and len(value) == 2 and isinstance(value[0], str) and ":" not in value[0]:
                return [value[0], self._field(value[0], value[1], removed, in_headers)]
            return [self.value(item, removed, in_headers=in_headers) for item in value]
        if isinstance(value, dict):
            label = value.get("name") or value.get("key") if "value" in value else None
            if isinstance(label, str):
                return {
                    name: self._field(label if name == "value" else name, item, removed, in_headers)
                    if name != "key"
                    else item
                    for name, item in value.items()
                }
            return {name: self._field(name, item, removed, in_headers) for name, item in value.items()}
        return value

    def schema(self, value: Json) -> Json:
        """Like `value`, but names mean nothing: a property called `password` holds no password."""
        if isinstance(value, list):
            return [self.schema(item) for item in value]
        if isinstance(value, dict):
            return {
                name: self._properties(item) if name == "properties" else self._schema_field(name, item)
                for name, item in value.items()
            }
        return self.text(value) if isinstance(value, str) else value

    def _properties(self, value: Json) -> Json:
        return (
            {k: self.schema(v) for k, v in value.items()} if isinstance(value, dict) else self.schema(value)
        )

    def echoes(self, value: Json, removed: Collection[str]) -> Json:
        """A copy without bare repeats of secrets that were taken out elsewhere."""
        lengths = {fingerprint.partition(":")[0] for fingerprint in removed}

        def hide(match: re.Match[str]) -> str:
            word = match[0]
            is_echo = str(len(word)) in lengths and self._fingerprint(word) in removed
            return self.placeholder(word) if is_echo else word

        def walk(item: Json) -> Json:
            if isinstance(item, str):
                return _WORD.sub(hide, item)
            if isinstance(item, list):
                return [walk(child) for child in item]
            return {name: walk(child) for name, child in item.items()} if isinstance(item, dict) else item

        return walk(value)

    def _schema_field(self, name: str, value: Json) -> Json:
        return self._field(name, value, None, False) if isinstance(value, str) else self.schema(value)

    def _string(self, text: str, removed: set[str] | None) -> str:
        redacted = self.text(text, removed)
        # Tools often return JSON as text. It is written anew only if its structure hides a credential.
        if text[:1] in ("{", "[") and _NESTED_HINT.search(redacted):
            parsed = parse_if_json(redacted)
            if not isinstance(parsed, str) and (cleaned := self.value(parsed, removed)) != parsed:
                return as_text(cleaned)
        return redacted

    def _field(self, name: str, value: Json, removed: set[str] | None, in_headers: bool) -> Json:
        if not is_credential(name, value, in_headers=in_headers):
            return self.value(value, removed, in_headers=is_headers(name))
        if not isinstance(value, str):
            self.value(value, removed)
            return self.placeholder(canonical(value).decode())
        scheme, secret = split_scheme(value)
        return scheme + self._hide(secret, removed)

    def _hide(self, secret: str, removed: set[str] | None) -> str:
        if PLACEHOLDER.fullmatch(secret):
            return secret
        if removed is not None and looks_random(secret):
            longest = max(_WORD.findall(PLACEHOLDER.sub("", secret)), key=len, default="")
            if looks_random(longest):
                removed.add(self._fingerprint(longest))
        return self.placeholder(secret)

    def _fingerprint(self, word: str) -> str:
        return f"{len(word)}:{self._mac(word)}"

    def _mac(self, secret: str) -> str:
        return hashlib.blake2b(secret.encode(errors="replace"), key=self._key, digest_size=6).hexdigest()
