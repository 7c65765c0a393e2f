"""Seeded damage to valid input. ANTUMBRA_FUZZ_ROUNDS asks for a longer run."""

import copy
import json
import os
import random
from contextlib import contextmanager

from antumbra.errors import InvalidInput

ROUNDS = int(os.environ.get("ANTUMBRA_FUZZ_ROUNDS", 120))

_VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**31, 2**63, 10**30, 10**400, 1e308, float("nan"), float("inf")),
    *("", " ", "\0", "\ud83d", "é😀", "²", "-1", "1e999", "9" * 5000, "null", "{", "[]", '{"a": [1]}'),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2025-02-30T00:00:00Z"),
    *([], {}, [None], [[]], [{}], [1, "a"], {"": None}, {"role": []}, {"type": {}}, {"name": 1}),
    json.loads("[" * 150 + "]" * 150),
]
_BYTES = [
    *(bytes([byte]) for byte in b'\0\xff\x80\n\r\t"\\,;:[]{} '),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\x1f\x8b", b"\\ud800", b"[" * 3000),
]


def rounds():
    return map(random.Random, range(ROUNDS))


@contextmanager
def refusing_cleanly(given):
    """`InvalidInput` with a reason is the only error that bad input may cause."""
    try:
        yield
    except InvalidInput as error:
        if not str(error):
            raise
    except Exception as error:
        error.add_note(f"given: {given!r:.3000}")
        raise


def damaged(chance, value):
    """As JSON. Mostly it stays well formed, since that reaches further into a parser."""
    data = json.dumps(reshaped(chance, value)).encode()
    return scratched(chance, data) if chance.random() < 0.2 else data


def reshaped(chance, value):
    value = copy.deepcopy(value)
    for _ in range(chance.randint(1, 3)):
        if not (places := list(_places(value))):
            break
        parent, key = chance.choice(places)
        move = chance.random()
        if move < 0.15:
            del parent[key]
        elif move < 0.3:
            other, its_key = chance.choice(places)
            parent[key] = copy.deepcopy(other[its_key])
        elif move < 0.45 and (inner := _spelled(parent[key])):
            parent[key] = json.dumps(reshaped(chance, inner))
        else:
            parent[key] = copy.deepcopy(chance.choice(_VALUES))
    return value


def scratched(chance, data):
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(data))
        rest = chance.choice([data[at:], data[at + 1 :], data[at + 1 :], data[at + 20 :], b""])
        data = data[:at] + chance.choice([*_BYTES, b"", chance.randbytes(1)]) + rest
    return data


def _spelled(value):
    try:
        found = json.loads(value)
    except (TypeError, ValueError):
        return None
    return found if isinstance(found, dict | list) else None


def _places(value, depth=12):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys if depth else []:
        yield value, key
        yield from _places(value[key], depth - 1)
