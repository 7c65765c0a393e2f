"""Finds the tool calls: in tool spans, made whole from what the model asked for and was told."""

from collections import defaultdict
from dataclasses import dataclass

from antumbra.model import LLM_CALL, TOOL_CALL
from antumbra.traces.fields import decoded, first, listing, mapping, structured, text
from antumbra.traces.messages import Message, tool_result
from antumbra.traces.raw import RawSpan
from antumbra.traces.reading import CHAIN, HANDOFF, Reading
from antumbra.traces.tree import Node, in_start_order, nearest
from antumbra.values import Json, as_text

# Pydantic AI and smolagents have the model give its answer by calling a tool with such a name.
ANSWER_TOOLS = ("final_result", "final_answer")


@dataclass(eq=False, slots=True)
class _Request:
    call_id: str
    name: str
    arguments: Json
    by: Node
    at_ns: int
    result: Json = None


def settle_tool_calls(nodes: list[Node]) -> list[Node]:
    """The same nodes, with one more for each call that only the messages show."""
    tools = _tool_spans(nodes)
    waiting: defaultdict[str, list[_Request]] = defaultdict(list)
    requests = _requests(nodes)
    for request in requests:
        waiting[request.name].append(request)
    unasked = [node for node in tools if not _claim(node, waiting)]
    # A plain span named after a tool, begun once the model had asked for it, is that tool at work.
    for node in nodes:
        asked = waiting.get(node.span.name)
        if asked and node.reading.kind is None and node.span.start_ns >= asked[0].by.span.start_ns:
            _as_tool(node)
            _claim(node, waiting)
    # A span that matches no request may be one of those requests under another name.
    if unasked:
        return nodes
    skipped = (
        (*ANSWER_TOOLS, "transfer_to_") if any(n.reading.kind == HANDOFF for n in nodes) else ANSWER_TOOLS
    )
    left = {request for requests in waiting.values() for request in requests}
    recovered = [
        _recovered(request, number)
        for number, request in enumerate(requests)
        if request in left
        and not request.name.startswith(skipped)
        and (request.result is not None or not tools)
    ]
    return in_start_order(nodes + recovered)


def _tool_spans(nodes: list[Node]) -> list[Node]:
    tools = [node for node in nodes if node.reading.kind == TOOL_CALL]
    for node in tools:
        _as_tool(node)
    above = nearest(nodes, {node for node in nodes if node.reading.kind in (TOOL_CALL, LLM_CALL)})
    # A framework and a decorator, or an MCP client and its server, each trace the same call.
    for node in sorted(tools, key=lambda node: -node.depth):
        inner, outer = node.reading, (above[node] or node).reading
        is_same = inner.input is None or outer.input is None or inner.input == outer.input
        if outer is not inner and outer.tool_name == inner.tool_name and is_same:
            outer.fill(inner, "input", "output", "call_id", "error")
            inner.kind, inner.input, inner.output = CHAIN, None, None
    return [node for node in tools if node.reading.kind == TOOL_CALL]


def _as_tool(node: Node) -> None:
    reading = node.reading
    reading.kind = TOOL_CALL
    reading.tool_name = reading.tool_name or node.span.name.removeprefix("execute_tool ")
    reading.input = given = structured(reading.input)
    # Decorators record Python's own arguments.
    if isinstance(given, dict) and given.keys() - {"sanitize_inputs_outputs"} == {"args", "kwargs"}:
        positional, named = listing(given["args"]), mapping(given["kwargs"])
        reading.input = [*positional, *([named] if named else [])] if positional else named
    # LangChain records the ToolMessage, and ADK the function response, in place of the result.
    wrapped = mapping(first(reading.output, "data", "kwargs")) or mapping(reading.output)
    if "tool_call_id" in wrapped and "content" in wrapped:
        reading.call_id = reading.call_id or text(wrapped, "tool_call_id")
        reading.output = tool_result(wrapped["content"])
        if wrapped.get("status") == "error":
            reading.error = reading.error or as_text(reading.output) or "failed"
    elif wrapped.keys() - {"id"} == {"name", "response"} and wrapped["name"] == reading.tool_name:
        reading.output = wrapped["response"]


def _claim(node: Node, waiting: dict[str, list[_Request]]) -> bool:
    """Pair a tool span with the request for it, and take from that what the span lacks."""
    reading = node.reading
    asked = waiting.get(reading.tool_name or "", [])
    by_id = (r for r in asked if r.call_id == reading.call_id)
    by_arguments = (r for r in asked if r.arguments == reading.input)
    by_turn = (r for r in asked if r.by.span.start_ns <= node.span.start_ns)
    request = next(by_id, None) or next(by_arguments, None) or next(by_turn, None)
    if request is not None:
        asked.remove(request)
        # Positional arguments have no names but in the request.
        if not isinstance(reading.input, dict):
            reading.input = request.arguments
        if reading.output is None and reading.error is None:
            reading.output = request.result
    if reading.input is None and reading.output is not None:
        reading.input = {}
    return request is not None


def _requests(nodes: list[Node]) -> list[_Request]:
    """Every call that a model asked for in this trace, with the result that a later prompt shows."""
    requests: list[_Request] = []
    known: dict[tuple[str, str, int], _Request] = {}
    history: set[tuple[str, str, int]] | None = None
    for node in nodes:
        if node.reading.kind != LLM_CALL:
            continue
        messages = node.reading.messages + node.reading.replies
        prompt = len(node.reading.messages)
        if history is None:
            # The calls in the first prompt belong to earlier turns.
            history = {key for key, _, _ in _calls(node.reading.messages)}
        turn = max((i for i, message in enumerate(messages[:prompt]) if message["role"] == "user"), default=0)
        for key, position, result in _calls(messages):
            request = known.get(key)
            if position >= prompt or (request is None and position > turn and key not in history):
                at_ns = (
                    max(node.span.start_ns, node.span.end_ns)
                    if position >= prompt
                    else node.span.start_ns - 1
                )
                name, _, arguments = key[1].partition("\n")
                request = known[key] = _Request(key[0], name, decoded(arguments), node, max(at_ns, 0))
                requests.append(request)
            if request is not None and request.result is None:
                request.result = decoded(result)
    return requests


def _calls(messages: list[Message]) -> list[tuple[tuple[str, str, int], int, Json]]:
    """Each call's key, the index of its message and its result. Ids may be reused, so a key counts repeats."""
    calls: list[tuple[tuple[str, str, int], int, Json]] = []
    repeats: defaultdict[tuple[str, str], int] = defaultdict(int)
    unanswered: list[int] = []
    for position, message in enumerate(messages):
        if "tool_calls" in message:
            unanswered = []
        for call in message.get("tool_calls", []):
            function = call["function"]
            what = call["id"], f"{function['name']}\n{function['arguments']}"
            repeats[what] += 1
            unanswered.append(len(calls))
            calls.append(((*what, repeats[what]), position, None))
        if message["role"] == "tool" and unanswered:
            index = next((i for i in unanswered if calls[i][0][0] == message["tool_call_id"]), unanswered[0])
            unanswered.remove(index)
            calls[index] = (*calls[index][:2], message["content"])
    return calls


def _recovered(request: _Request, number: int) -> Node:
    by = request.by
    span = RawSpan(
        trace_id=by.span.trace_id,
        span_id=f"{by.span.span_id}-{number}",
        parent_id=by.span.parent_id or by.span.span_id,
        name=request.name,
        start_ns=request.at_ns,
        attributes={"antumbra.recovered_from": by.span.span_id},
    )
    reading = Reading(kind=TOOL_CALL, tool_name=request.name, input=request.arguments, output=request.result)
    # Shallower than the model call that follows, so that it sorts first where their times are equal.
    return Node(span, reading, by.parent or by, by.depth - (request.at_ns > by.span.start_ns))
