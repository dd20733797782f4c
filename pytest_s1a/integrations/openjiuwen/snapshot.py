"""Copies of the private tables in which openJiuwen keeps what a process has registered."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any

from pytest_s1a.integrations.openjiuwen import jiuwen

Snapshot = dict[str, Any]  # each table's copy, by a name of ours

# An agent's rails listen to events named after its own random id. No other agent meets them, and one that is used
# again needs them.
_AGENTS_EVENT = re.compile(r"[0-9a-f]{32}_")


def resource_tables() -> dict[str, dict[str, Any]]:
    """The tables whose keys are the ids of resources. `Runner.stop` replaces them, so they are looked up each time."""
    manager = jiuwen.Runner.resource_mgr
    registry = manager._resource_registry
    return {
        "tools": registry.tool()._tools,
        "agents": registry.agent()._providers._data,
        "remote agents": registry.agent()._remote_agents,
        "teams": registry.agent_team()._providers._data,
        "workflows": registry.workflow()._providers._data,
        "models": registry.model()._providers._data,
        "prompts": registry.prompt()._repo._data,
        "system operations": registry.sys_operation()._sys_operations._data,
        "cards": manager._id_to_card,
        "tags": manager._tag_mgr._resource_tags,
    }


def mcp_servers() -> dict[str, Any]:
    servers: dict[str, Any] = jiuwen.Runner.resource_mgr._resource_registry.tool()._mcp_server_resources
    return servers


def _tables() -> Iterator[tuple[str, Any]]:
    """A table of objects comes before the tables inside those objects, so that it is restored before them."""
    manager, callbacks = jiuwen.Runner.resource_mgr, jiuwen.Runner.callback_framework
    registry, checkpointer = manager._resource_registry, jiuwen.CheckpointerFactory.get_checkpointer("in_memory")
    yield from resource_tables().items()
    yield "tagged", manager._tag_mgr._tag_to_resource
    yield "MCP servers", mcp_servers()
    yield "MCP names", registry.tool()._mcp_server_name_to_ids
    yield "system tools", registry.tool()._sys_op_resources
    yield "sandboxes", registry.sys_operation()._sandbox_key_owner_map

    for name in ("_callbacks", "_chains", "_filters", "_global_filters", "_hooks", "_circuit_breakers"):
        yield name, getattr(callbacks, name)
    yield "callback filters", callbacks._callback_filters
    for event, chain in callbacks._chains.items():
        yield f"chain {event}", vars(chain)

    yield "checkpointers", jiuwen.CheckpointerFactory._type_checkpointers
    if not hasattr(checkpointer, "_agent_stores"):  # the user's own has taken its name
        return
    yield "graphs", checkpointer._graph_store.store_ck
    yield "sessions' workflows", checkpointer._session_to_workflow_ids
    for name in ("_agent_stores", "_agent_team_stores", "_workflow_stores"):
        yield name, getattr(checkpointer, name)
        for session, store in getattr(checkpointer, name).items():
            yield f"{name} {session}", vars(store)


def take() -> Snapshot:
    return {name: _copy(_shared(name, table)) for name, table in _tables()}


def restore(snapshot: Snapshot) -> None:
    for name, table in _tables():
        if isinstance(table, list):
            table[:] = snapshot[name]
        elif name in snapshot and (table or snapshot[name]):
            for key in _shared(name, table).keys() - snapshot[name].keys():
                del table[key]
            table.update(_copy(snapshot[name]))


def with_change(kept: Any, before: Any, after: Any) -> Any:
    """`kept`, with the change from `before` to `after` made to it too."""
    if isinstance(after, dict):
        before, changed = before or {}, copy.copy(kept) if kept is not None else _emptied(after)
        for key in before.keys() - after.keys():
            changed.pop(key, None)
        for key, value in after.items():
            if key not in before or not _same(before[key], value):
                changed[key] = with_change(changed.get(key), before.get(key), value)
        return changed
    if isinstance(after, list | set):
        kept, before = kept or (), before or ()
        # In the order of `after`, which for callbacks is that of their priorities.
        staying = [item for item in after if item in kept or item not in before]
        return type(after)([*staying, *(item for item in kept if item not in before and item not in after)])
    return after


def _shared(name: str, table: Any) -> Any:
    if name != "_callbacks":
        return table
    return {event: listeners for event, listeners in table.items() if not _AGENTS_EVENT.match(event)}


def _copy(value: Any) -> Any:
    """New containers around the same objects."""
    if not isinstance(value, dict):
        return value.copy() if isinstance(value, list | set) else value
    copied = value.copy()
    for key, item in value.items():
        copied[key] = _copy(item)
    return copied


def _emptied(table: dict[Any, Any]) -> dict[Any, Any]:
    """A defaultdict stays one."""
    empty = table.copy()
    empty.clear()
    return empty


def _same(one: Any, other: Any) -> bool:
    return one is other or (isinstance(one, dict | list | set) and one == other)
