"""openJiuwen's registries belong to the process. Here each test gets them as the first one found them.

An id that is taken keeps its first resource, so without this an episode would run the tools of an earlier one.
"""

from __future__ import annotations

import asyncio
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, wraps
from types import FrameType
from typing import Any

from pytest_s1a.core.text import printable
from pytest_s1a.integrations.openjiuwen import jiuwen, snapshot
from pytest_s1a.recording import runtime

_DISCONNECT_SECONDS = 5.0
_NAMED_IDS = 3
# The modules that look a resource up to run it. Others may only be asking whether they have to register it.
_RUNNING_MODULES = (
    "openjiuwen.core.single_agent.ability_manager",
    "openjiuwen.core.runner.runner",
    "openjiuwen.core.runner.team_runner",
)

_scope: Scope | None = None
_removed: dict[str, dict[str, Any]] = {}  # by id, the last entries that a scope took out of each resource table


class Scope:
    """Closing it undoes what was registered since it was made, except by an import or in a `lasting` block."""

    def __init__(self) -> None:
        global _scope
        _watch()
        self.kept = snapshot.take()
        self.outer_imports = set(_imports())  # pytest itself may have been started by one
        self.refused: list[str] = []
        self.borrowed: list[str] = []
        _scope = self

    def close(self) -> None:
        global _scope
        _scope = None
        entries: dict[str, dict[str, Any]] = {}
        for name, table in snapshot.resource_tables().items():
            for resource_id in table.keys() - self.kept[name].keys():
                entries.setdefault(resource_id, {})[name] = table[resource_id]
        _removed.update(entries)
        servers = [server for key, server in snapshot.mcp_servers().items() if key not in self.kept["MCP servers"]]
        snapshot.restore(self.kept)
        for server in servers:
            runtime.run(_disconnect(server.client))


@contextmanager
def lasting() -> Iterator[None]:
    """What is registered or removed in this block stays so after the test."""
    if (scope := _scope) is None:
        yield
        return
    before = snapshot.take()
    try:
        yield
    finally:
        scope.kept = snapshot.with_change(scope.kept, before, snapshot.take())


def notes() -> list[str]:
    """What must stand beside this episode's score."""
    found = []
    if _scope and _scope.refused:
        found.append(
            f'openJiuwen logged "add resource failed" for {_listed(_scope.refused)}, so the agent may have run on '
            "another resource than was meant. Give each an id of its own, or pass refresh=True to add_tool"
        )
    if _scope and _scope.borrowed:
        found.append(
            f"the agent ran on {_listed(_scope.borrowed)} as an earlier episode registered it, with any state that it "
            "had then. Register it in every episode, or at import"
        )
    return found


def _listed(ids: list[str]) -> str:
    names = [f'"{printable(name, 60)}"' for name in sorted(set(ids))]
    return ", ".join(names[:_NAMED_IDS]) + (f" and {len(names) - _NAMED_IDS} more" if names[_NAMED_IDS:] else "")


async def _disconnect(client: Any) -> None:
    """A server is often a subprocess. One that is gone, or bound to another loop, is no fault of the test."""
    task = asyncio.create_task(client.disconnect())
    await asyncio.wait([task], timeout=_DISCONNECT_SECONDS)
    task.cancel()
    with suppress(asyncio.InvalidStateError, asyncio.CancelledError):
        task.exception()


@cache
def _watch() -> None:
    """Wrap the registries' methods, for the rest of the process. Outside a scope they do as before."""
    manager, callbacks = type(jiuwen.Runner.resource_mgr), type(jiuwen.Runner.callback_framework)
    for owner in (manager, callbacks):
        for name, method in list(vars(owner).items()):
            if name.startswith(("add_", "remove_", "register", "unregister")):
                setattr(owner, name, _lasting_at_import(method))
    manager._inner_add_resource = _noting_refusals(manager._inner_add_resource)
    for kind in ("tool", "agent", "workflow", "agent_team"):
        setattr(manager, f"get_{kind}", _borrowing(getattr(manager, f"get_{kind}"), kind))


def _imports() -> Iterator[FrameType]:
    """The imports that are under way on this thread."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "_find_and_load":
            yield frame
        frame = frame.f_back


def _lasting_at_import(method: Callable[..., Any]) -> Callable[..., Any]:
    """A module is imported once a process, also inside a test, so nothing would register its resources again."""

    def block() -> AbstractContextManager[None]:
        return lasting() if _scope and not _scope.outer_imports.issuperset(_imports()) else nullcontext()

    def plain(*args: Any, **kwargs: Any) -> Any:
        with block():
            return method(*args, **kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        with block():
            return await method(*args, **kwargs)

    return wraps(method)(awaited if inspect.iscoroutinefunction(method) else plain)


def _noting_refusals(add: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(add)
    def noting(manager: Any, *, resource_id: Any, resource: Any, **details: Any) -> Any:
        result = add(manager, resource_id=resource_id, resource=resource, **details)
        if _scope and result.is_err():
            held = [table.get(resource_id) for table in snapshot.resource_tables().values()]
            # A team makes its stateless handoff tools anew for every hop.
            if not any(one is resource for one in held) and type(resource).__name__ != "HandoffTool":
                _scope.refused.append(str(resource_id))
        return result

    return noting


def _borrowing(get: Callable[..., Any], kind: str) -> Callable[..., Any]:
    """A program may register once, behind a flag or a cache, or keep one team for all episodes. When it is about to
    fail for want of what we removed, it gets that back."""

    @wraps(get)
    def borrowing(manager: Any, *args: Any, **kwargs: Any) -> Any:
        wanted = args[0] if args else kwargs.get(f"{kind}_id", kwargs.get("team_id"))
        if (
            _scope
            and isinstance(wanted, str)
            and wanted in _removed
            and not manager._tag_mgr.has_resource(wanted)
            and sys._getframe(1).f_globals.get("__name__") in _RUNNING_MODULES
        ):
            tables = snapshot.resource_tables()
            for name, entry in _removed[wanted].items():
                tables[name][wanted] = entry
            for tag in _removed[wanted].get("tags", ()):
                manager._tag_mgr._tag_to_resource.setdefault(tag, set()).add(wanted)
            _scope.borrowed.append(wanted)
        return get(manager, *args, **kwargs)

    return borrowing
