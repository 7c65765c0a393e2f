"""The model calls, tool calls and answer of one turn of a transcript."""

from collections.abc import Iterator
from datetime import datetime

import msgspec

from antumbra.chat import calls_in, content_text
from antumbra.durations import zoned
from antumbra.formats.messages import Entry
from antumbra.values import Json, as_text

NO_RESULT = "the transcript holds no result for this call"

# As seconds since 1970 this is the year 5138, so a larger number counts milliseconds.
_MOST_SECONDS = 1e11


def time_of(logged: dict[str, Json]) -> datetime | None:
    """A time without a zone is taken as UTC."""
    value = logged.get("timestamp") or logged.get("created_at") or logged.get("created")
    if value is None:
        return None
    if isinstance(value, int | float) and _MOST_SECONDS < value < _MOST_SECONDS * 1000:
        value /= 1000
    try:
        moment = msgspec.convert(value, datetime, strict=False)
    except msgspec.ValidationError:
        return None
    return zoned(moment)


def answer_of_turn(turn: list[Entry]) -> str | None:
    """What the assistant said after its last tool call. A turn that ends on a result has no answer."""
    texts: list[str] = []
    for entry in turn:
        if entry.calls or entry.role == "tool":
            texts = []
        elif entry.role == "assistant":
            texts.append(content_text(entry.message.get("content") or entry.message.get("refusal")))
    return "\n\n".join(filter(None, texts)) if texts else None


def steps_of(
    turn: list[Entry], model: Json, *, timed: bool
) -> Iterator[tuple[datetime | None, dict[str, Json]]]:
    """The fields of each step's event, after the time at which it ended."""
    times = [time_of(entry.logged) if timed else None for entry in turn]

    def duration(index: int) -> float | None:
        start, end = times[index - 1], times[index]
        return round((end - start).total_seconds() * 1000, 3) if start and end else None

    calls = iter(calls_in(_with_places_as_results(turn)))
    for index, entry in enumerate(turn):
        if entry.role != "assistant":
            continue
        yield times[index], _llm_called(entry.logged, model) | {"durationMs": duration(index)}
        for _ in entry.calls:
            call, answered = next(calls)
            fields = {"type": "tool.called", "name": call.name, "arguments": call.arguments}
            if answered:
                outcome = _outcome(turn[call.result].logged) | {"durationMs": duration(call.result)}
                yield times[call.result], fields | outcome
            else:
                yield times[index], fields | {"error": NO_RESULT}


def _with_places_as_results(turn: list[Entry]) -> list[dict[str, Json]]:
    """Makes `calls_in` tell where each result is. Calls logged one a message still form one request."""
    messages: list[dict[str, Json]] = []
    for index, entry in enumerate(turn):
        if entry.role == "tool":
            messages.append(entry.message | {"content": index})
        elif entry.role == "assistant" and entry.calls:
            if not messages or "tool_calls" not in messages[-1]:
                messages.append({"tool_calls": []})
            messages[-1]["tool_calls"] += entry.calls
    return messages


def _llm_called(logged: dict[str, Json], model: Json) -> dict[str, Json]:
    usage = logged.get("usage") or logged.get("usage_metadata")
    usage = usage if isinstance(usage, dict) else {}
    return {
        "type": "llm.called",
        "model": as_text(logged.get("model") or model) or None,
        "inputTokens": usage.get("prompt_tokens", usage.get("input_tokens")),
        "outputTokens": usage.get("completion_tokens", usage.get("output_tokens")),
        "cost": logged.get("cost", usage.get("cost")),
    }


def _outcome(logged: dict[str, Json]) -> dict[str, Json]:
    """Only a flag makes a call fail. Text that reads like an error is a result, as the agent saw it."""
    result = logged.get("content")
    flag = logged.get("error") or logged.get("is_error") or logged.get("status") == "error"
    error = (content_text(result) or "the call failed") if flag is True else flag or None
    return {"result": result, "error": error}
