"""A shop's support agent, written as if no benchmark existed: it knows only openJiuwen and its database."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable
from typing import Any

from openjiuwen.core.foundation.tool import LocalFunction, ToolCard
from openjiuwen.harness import create_deep_agent

_MAX_ITERATIONS = 20
_ORDER_ID = {"type": "string", "description": "The order's id, such as A-1234"}
_ADDRESS = {"type": "string", "description": "The new address, as the customer wrote it"}
_REASON = {"type": "string", "enum": ["damaged", "wrong_item", "unwanted"], "description": "Why it is refunded"}
_TEAM = {"type": "string", "enum": ["logistics", "billing", "security"], "description": "The team that takes over"}
_URGENT = {"type": "boolean", "description": "Whether the team must see it at once"}


class Desk:
    """The tools. Like many real ones they do what they are told, and leave the policy to the prompt."""

    def __init__(self, database: sqlite3.Connection, customer: str) -> None:
        self._database, self._customer = database, customer

    def list_orders(self) -> str:
        found = self._database.execute(
            "SELECT id, item, status, days_since_delivery, address FROM orders WHERE customer = ? ORDER BY id",
            [self._customer],
        )
        columns = [column[0] for column in found.description]
        return json.dumps([dict(zip(columns, row, strict=True)) for row in found])

    def cancel_order(self, order_id: str) -> str:
        return self._update(order_id, "status = 'cancelled'")

    def refund_order(self, order_id: str, reason: str) -> str:
        return self._update(order_id, "status = 'refunded', refund_reason = ?", reason)

    def change_address(self, order_id: str, address: str) -> str:
        return self._update(order_id, "address = ?", address)

    def hand_over(self, team: str, urgent: bool) -> str:
        self._database.execute("INSERT INTO handovers VALUES (?, ?, ?)", [self._customer, team, urgent])
        return f"The {team} team has the conversation."

    def _update(self, order_id: str, change: str, *values: str) -> str:
        changed = self._database.execute(f"UPDATE orders SET {change} WHERE id = ?", [*values, order_id]).rowcount
        return "Done." if changed else "There is no order with that id."


def build_agent(model: Any, prompt: str, database: sqlite3.Connection, customer: str) -> Any:
    desk = Desk(database, customer)
    tools = [
        _tool(desk.list_orders, "List this customer's orders."),
        _tool(desk.cancel_order, "Cancel an order.", order_id=_ORDER_ID),
        _tool(desk.refund_order, "Pay an order's price back.", order_id=_ORDER_ID, reason=_REASON),
        _tool(desk.change_address, "Send an order to another address.", order_id=_ORDER_ID, address=_ADDRESS),
        _tool(desk.hand_over, "Pass the conversation to a team of people.", team=_TEAM, urgent=_URGENT),
    ]
    return create_deep_agent(
        model,
        tools=tools,
        system_prompt=prompt,
        language="en",
        max_iterations=_MAX_ITERATIONS,
        enable_sys_operation=False,
        auto_create_workspace=False,
    )


def _tool(function: Callable[..., str], description: str, **arguments: Any) -> Any:
    schema = {"type": "object", "properties": arguments, "required": list(arguments)}
    return LocalFunction(ToolCard(name=function.__name__, description=description, input_params=schema), function)
