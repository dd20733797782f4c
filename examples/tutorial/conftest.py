"""Lets the tutorial run without a key: a placeholder takes the chat model's place, and gets every ticket wrong."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MESSAGE = {"role": "assistant", "content": '{"team": "unknown"}'}
REPLY = json.dumps({"model": "placeholder", "choices": [{"index": 0, "message": MESSAGE, "finish_reason": "stop"}]})


class Placeholder(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(REPLY.encode())

    def log_message(self, *_):
        pass


if not {"OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENROUTER_API_KEY"} & os.environ.keys():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Placeholder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
