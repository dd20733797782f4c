"""A loopback server that answers from the script, in OpenAI's two APIs, Anthropic's and Gemini's."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pytest_s1a.wires import RESPONSES, sse
from tools.log_samples.script import ANSWERS, GEMINI

REFUSED = {"error": {"message": "This request is refused.", "type": "invalid_request_error"}}


def scripted(last):
    """Return the text that answers a last message of any API, and the order that it asks to look up."""
    text = json.dumps(last, ensure_ascii=False)
    order = re.search(r"Where is order (\w+)", text)
    return next((answer for asked, answer in ANSWERS.items() if asked in text), None), order and order[1]


def completion(request):
    text, order = scripted(request["messages"][-1])
    message = {"role": "assistant", "content": text}
    if order:
        function = {"name": "find_order", "arguments": json.dumps({"order": order})}
        message["tool_calls"] = [{"id": f"call_{order}", "type": "function", "function": function}]
    elif not text:
        return REFUSED
    return {
        "id": f"chatcmpl-{len(json.dumps(request['messages']))}",
        "object": "chat.completion",
        "created": 1809300000,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "stop" if text else "tool_calls"}],
        "usage": {"prompt_tokens": 90, "completion_tokens": 3, "total_tokens": 93},
    }


def response(request):
    reply = completion(RESPONSES.to_chat(request).request)
    return reply if reply is REFUSED else RESPONSES.from_completion(reply, request, "")


def claude(request):
    """Of the 90 input tokens, 50 are read from the cache and 30 are written to it."""
    text, order = scripted(request["messages"][-1])
    content = [{"type": "text", "text": text or "Let me look."}]
    if order:
        thought = {"type": "thinking", "thinking": "That needs the tool.", "signature": "c2ln"}
        call = {"type": "tool_use", "id": f"toolu_{order}", "name": "find_order", "input": {"order": order}}
        content = [thought, *content, call]
    cache = {"cache_read_input_tokens": 50, "cache_creation_input_tokens": 30}
    return {
        "id": f"msg_{len(json.dumps(request['messages']))}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": "tool_use" if order else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 10, "output_tokens": 3, **cache},
    }


def claude_events(reply):
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "tool_use":
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            fields = [key for key in block if key != "type"]
            start = block | dict.fromkeys(fields, "")
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in fields]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": {"output_tokens": 3}}
    yield {"type": "message_stop"}


def gemini(request):
    text, order = scripted(request["contents"][-1])
    part = {"functionCall": {"name": "find_order", "args": {"order": order}}} if order else {"text": text}
    return {
        "responseId": f"gemini-{len(json.dumps(request['contents']))}",
        "modelVersion": GEMINI,
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 90, "candidatesTokenCount": 3, "totalTokenCount": 93},
    }


ROUTES = {"/chat/completions": completion, "/responses": response, "/messages": claude, ":generateContent": gemini}


@contextlib.contextmanager
def serving():
    """Yield the server's origin, and the list of its requests and replies so far."""
    pairs = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            reply = next(answer for route, answer in ROUTES.items() if route in self.path)(request)
            if is_stream := request.get("stream"):
                reply = "".join(sse.event(event, event["type"]) for event in claude_events(reply))
            pairs.append({"request": request, "response": reply})
            data = (reply if is_stream else json.dumps(reply)).encode()
            self.send_response(400 if reply is REFUSED else 200)
            self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", pairs
        finally:
            server.shutdown()
