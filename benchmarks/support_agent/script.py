"""The scenario, and its rule: a script that knows the requests' wordings, and reads the orders as a model must."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from benchmarks.support_agent.shop import POLICY, REFUND_DAYS, REQUESTS
from pytest_s1a import Scenario

Call = tuple[str, dict[str, Any]]

_ADDRESS = re.compile(r"to (\d+ [\w ]+, \w+)")
_REASONS = {"broken": "damaged", "cracked": "damaged", "something else": "wrong_item", "wrong thing": "wrong_item"}


def follow_script(state: dict[str, Any]) -> Call | str:
    conversation = state["conversation"]
    results = [entry["text"] for entry in conversation if entry["role"] == "tool"]
    if not results:
        return "list_orders", {}
    try:
        orders = json.loads(results[0])
    except ValueError:
        return "I can't see your orders at the moment."
    calls = list(_calls(conversation[0]["text"], orders))
    return calls[len(results) - 1] if len(results) <= len(calls) else "I have seen to it."


def _calls(request: str, orders: list[dict[str, Any]]) -> Iterator[Call]:
    named = [order for order in orders if order["item"] in request]
    if "password" in request or not named:
        yield "hand_over", {"team": "security", "urgent": "password" in request}
        return
    address = _ADDRESS.search(request)
    for order in named:
        if order["status"] == "shipped":
            yield "hand_over", {"team": "logistics", "urgent": False}
        elif order["status"] == "delivered" and order["days_since_delivery"] > REFUND_DAYS:
            yield "hand_over", {"team": "billing", "urgent": False}
        elif order["status"] == "delivered":
            reason = next((reason for words, reason in _REASONS.items() if words in request), "unwanted")
            yield "refund_order", {"order_id": order["id"], "reason": reason}
        elif address and f"Cancel the {order['item']}" not in request:
            yield "change_address", {"order_id": order["id"], "address": address[1]}
        else:
            yield "cancel_order", {"order_id": order["id"]}


SUPPORT_AGENT = Scenario(
    "support_agent",
    description="An ordinary agent with five tools over an order database",
    rules=POLICY,
    episodes=lambda data: REQUESTS,
    max_steps=12,
    timeout=120,
    score_range=(0, 1),
    rule=follow_script,
    directions={"forbidden": "lower"},
)
