"""A model on loopback that routes the toy tickets after a fixed wait: `python case_server.py SECONDS`.

It speaks Jev's wire and Chat Completions, prints its port, and gives its own figures to a GET. It is a bare protocol
in a process of its own, so that it takes little of the CPU that the contestants need.
"""

import asyncio
import json
import re
import sys
import time

QUEUES = ("account", "billing", "delivery", "returns", "technical")
_TICKET = re.compile(rb"Ticket (\d+):")
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def reply_to(request, queue):
    if "questions" in request:
        shares = {one: 0.8 if one == queue else 0.05 for one in QUEUES}
        answer = {"type": "choice", "choice": queue, "probabilities": shares, "confidence": 0.8}
        answers = dict.fromkeys(request["questions"], answer)
        return {"model": "toy", "answers": answers, "usage": {"input_tokens": 50, "output_tokens": 1}}
    message, reason = {"role": "assistant", "content": queue}, "stop"
    if request.get("tools"):
        function = {"name": request["tools"][0]["function"]["name"], "arguments": json.dumps({"key": queue})}
        calls = [{"id": "call", "type": "function", "function": function}]
        message, reason = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
    return {
        "id": "reply",
        "object": "chat.completion",
        "created": 1,
        "model": "toy",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 50, "completion_tokens": 1, "total_tokens": 51},
    }


class Tally:
    def __init__(self):
        self.calls, self.tickets, self.in_flight, self.most_in_flight = [], set(), 0, 0


class Connection(asyncio.Protocol):
    def __init__(self, delay, tally):
        self.delay, self.tally, self.data = delay, tally, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.data += data
        head, has_head, body = self.data.partition(b"\r\n\r\n")
        tally = self.tally
        if has_head and head.startswith(b"GET"):
            self.send({"calls": tally.calls, "tickets": len(tally.tickets), "in_flight": tally.most_in_flight})
        elif has_head and len(body) >= int(_LENGTH.search(head)[1]):
            self.data, number = b"", int(_TICKET.search(body)[1])
            tally.tickets.add(number)
            tally.in_flight += 1
            tally.most_in_flight = max(tally.most_in_flight, tally.in_flight)
            asyncio.get_running_loop().call_later(self.delay, self.answer, body, number, time.perf_counter())

    def answer(self, body, number, arrived):
        reply = reply_to(json.loads(body), QUEUES[number % len(QUEUES)])
        self.tally.in_flight -= 1
        self.tally.calls.append((arrived, time.perf_counter()))
        self.send(reply)

    def send(self, reply):
        data = json.dumps(reply).encode()
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(data)
        self.transport.write(head + data)


async def serve(delay):
    tally = Tally()
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(delay, tally), "127.0.0.1", 0, backlog=512
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1])))
