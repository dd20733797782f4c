"""A loopback server that speaks both of OpenAI's wires, streamed and not, through `core.wires`."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.wires import openai as wires


@contextlib.contextmanager
def wire_server(answer):
    """Yields the base URL and the chat requests so far. `answer` turns one into a completion, or into an error."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            is_chat = self.path.endswith("/chat/completions")
            seen.append(body if is_chat else wires.chat_request(body).request)
            reply = answer(seen[-1])
            status, kind = (400 if "error" in reply else 200), "application/json"
            if status == 200 and not is_chat:
                reply = wires.to_response(reply, body)
            text = json.dumps(reply)
            if status == 200 and body.get("stream"):
                events = wires.completion_events if is_chat else wires.response_events
                text, kind = "".join(events(reply)), "text/event-stream"
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", seen
        finally:
            server.shutdown()
