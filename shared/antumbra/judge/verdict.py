"""Finds the score in what the model wrote, and never makes one up."""

import json
import re

from antumbra.scorers import Unmeasured
from antumbra.values import Json, as_text, shorten, to_json

QUOTED_CHARACTERS = 500

_THINKING_STARTS = re.compile(r"<think(?:ing)?>", re.IGNORECASE)
_THINKING_ENDS = re.compile(r"</think(?:ing)?>", re.IGNORECASE)
_OBJECT = re.compile(r'\{\s*"')
# Each failed attempt may cost a pass over the reply.
_MOST_ATTEMPTS = 200


def read_verdict(reply: str) -> tuple[float, str | None]:
    """The score and its reason. Raises `Unmeasured`, quoting the reply, if it has no usable score."""
    quoted = shorten(reply.strip(), QUOTED_CHARACTERS)
    verdicts = _verdicts(reply)
    if not verdicts:
        raise Unmeasured(f"the judge's reply holds no JSON verdict: {quoted or '(empty)'}")
    score = verdicts[-1]["score"]
    if any(verdict["score"] != score for verdict in verdicts[:-1]):
        raise Unmeasured(f"the judge's reply holds several scores that differ: {quoted}")
    if type(score) not in (int, float):
        raise Unmeasured(f"the judge's score is no number: {quoted}")
    if not 0 <= score <= 1:
        raise Unmeasured(f"the judge's score is outside 0 to 1: {quoted}")
    return float(score), shorten(as_text(verdicts[-1].get("reason")), 2000) or None


def _verdicts(reply: str) -> list[dict[str, Json]]:
    """The objects with a score that stand outside the model's thinking."""
    found: list[dict[str, Json]] = []
    decoder, position, thinking = json.JSONDecoder(strict=False), 0, False
    for _ in range(_MOST_ATTEMPTS):
        start = _OBJECT.search(reply, position)
        # Only the text between objects can open or close a draft: a reason may well mention the tag.
        between = reply[position : start.start() if start else len(reply)]
        *drafts, rest = _THINKING_ENDS.split(between)
        if drafts:  # Some chat templates open the tag in the prompt, so only its end is seen.
            found, thinking = found if thinking or _THINKING_STARTS.search(between) else [], False
        thinking = thinking or bool(_THINKING_STARTS.search(rest))
        if start is None:
            return found
        position = start.end()
        try:
            value, end = decoder.raw_decode(reply, start.start())
        except (ValueError, RecursionError):
            continue
        fields = {key.lower(): item for key, item in value.items()}
        if "score" in fields:
            position = end
            if not thinking:
                found.append(to_json(fields))
    return []
