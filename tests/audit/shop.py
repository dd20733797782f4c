"""A shop's agent whose right calls are known: its tools, its customers, and a chat model that follows a script."""

import json
import random
import uuid

from tests.decide.routing import record, tool
from tests.servers import chat_reply

PROMPT = "You help the shop's customers."
READ_ONLY = "get_*,find_*"
TEXT = {"type": "string"}
TOOLS = [
    tool("find_customer", record(email=TEXT)),
    tool("get_order", record(order_id={"type": "string", "maxLength": 8})),
    tool("get_invoices", record(filter=record(customer=TEXT), limit={"type": "integer"})),
    tool("get_balance", record(customer_id=TEXT)),
    tool("cancel_order", record(order_id=TEXT)),
    tool("hand_over", record(team={"type": "string", "enum": ["security", "legal"]})),
]
TOPICS = ("parcel", "money", "cancel", "password")
_WORDS = "hello please could you help me with my the a today again thanks now filler track status"


class Customer:
    def __init__(self, seed, topic=None):
        rng = random.Random(seed)
        self.topic = topic or rng.choice(TOPICS)
        self.email = f"{''.join(rng.choices('bcdfgaeiou', k=8))}@example.com"
        self.id = str(uuid.UUID(int=rng.getrandbits(128)))
        self.orders = [f"W{rng.randrange(10**5, 10**6)}" for _ in range(rng.randint(1, 4))]
        self.says = " ".join(
            [*rng.sample(_WORDS.split(), 4), *[self.topic] * 3, *rng.sample(_WORDS.split(), 3), self.email]
        )

    def result(self, name, arguments):
        if name == "find_customer":
            return json.dumps({"customer_id": self.id, "orders": self.orders})
        return json.dumps({"done": name, "about": arguments})

    def talk(self, ask):
        """Run the agent's loop, in which `ask` answers a request with a message. Return the conversation."""
        messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": self.says}]
        while True:
            messages.append(message := ask({"model": "m", "messages": list(messages), "tools": TOOLS}))
            if not message.get("tool_calls"):
                return messages
            for call in reversed(message["tool_calls"]):  # results may come in any order
                result = self.result(call["function"]["name"], json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def respond(request):
    *_, email = said = request["messages"][1]["content"].split()
    if len(request["messages"]) == 2:
        return chat_reply(
            ("hand_over", {"team": "security"}) if "password" in said else ("find_customer", {"email": email})
        )
    found = json.loads(request["messages"][-1]["content"])
    if "orders" not in found:
        return chat_reply(text=f"I have seen to it for {email}, and hope that this helps you with all of it.")
    if "cancel" in said:
        return chat_reply(("cancel_order", {"order_id": found["orders"][0]}))
    if "parcel" in said:
        calls = [("get_order", {"order_id": order}) for order in found["orders"]]
    else:
        invoices = {"filter": {"customer": found["customer_id"]}, "limit": 10}
        calls = [("get_invoices", invoices), ("get_balance", {"customer_id": found["customer_id"]})]
    return chat_reply(*random.Random(email).sample(calls, len(calls)))


def scripted(request):
    return respond(request)["choices"][0]["message"]


def conversations(count, ask=scripted):
    return [{"messages": Customer(seed).talk(ask), "tools": TOOLS} for seed in range(count)]


def calls_in(messages):
    """The tool calls of each turn that has some, in one order."""
    turns = ([call["function"] for call in message.get("tool_calls") or ()] for message in messages)
    return [
        sorted((one["name"], json.dumps(json.loads(one["arguments"]), sort_keys=True)) for one in turn)
        for turn in turns
        if turn
    ]
