"""`s1a-mcp`: the benchmarks, single decisions and window reports as MCP tools, over standard input and output."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from pytest_s1a import __version__
from pytest_s1a.cli import asking, mcp_tools
from pytest_s1a.cli.arguments import Parser, add_max_cost, add_path
from pytest_s1a.cli.benchmarks import list_benchmarks, run_benchmark
from pytest_s1a.cli.pytest_process import Progress
from pytest_s1a.core.errors import S1AError, SetupError
from pytest_s1a.core.files import expand_home
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.desktop.tools import DesktopTools
from pytest_s1a.models.registry import Registry

if TYPE_CHECKING:
    from mcp.types import CallToolResult

_STDOUT, _STDERR = 1, 2
_MAX_MESSAGE = 600


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="s1a-mcp", description="Serve the project's benchmarks and models over MCP's stdio transport.")
    add = parser.add_argument
    add("--project", type=Path, default=Path(), metavar="DIR", help="the project's folder (default: this one)")
    add_path(parser)
    add("--app", action="append", default=[], metavar="NAME", help="an application that `inspect` may read; repeatable")
    add_max_cost(parser, "the spending limit of each run, and of all `decide` calls together")
    args = parser.parse_args(argv)
    try:
        if not expand_home(args.project).is_dir():
            raise SetupError(f"--project: {args.project} is not a folder. Name the one that holds pyproject.toml.")
        os.chdir(expand_home(args.project))
        anyio.run(_serve, Tools(args))
    except S1AError as error:
        print(f"s1a-mcp: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


class Tools:
    def __init__(self, args: argparse.Namespace) -> None:
        self._path, self._max_cost = args.path, args.max_cost
        self._cost_limit = asking.cost_limit_of(args.max_cost)
        self._desktop = DesktopTools(args.app)
        self._running, self._loading = anyio.Lock(), anyio.Lock()
        self._models = Registry.load(Path.cwd()).names
        self._own = mcp_tools.definitions(self._models)
        self.definitions = self._own + (self._desktop.definitions if args.app else [])

    async def call(self, name: str, arguments: dict[str, Any], on_progress: Progress) -> CallToolResult:
        try:
            if name not in (names := [tool["name"] for tool in self.definitions]):
                raise SetupError(f'there is no tool "{printable(name, 60)}". {suggest(name, names)}')
            if name in ("inspect", "prepare_fill"):
                return _result(await self._on_desktop(name, arguments))
            self._check(name, arguments)
            if name == "run_agent":
                return await self._run_agent(arguments, on_progress)
            if name == "decide":
                return _result(await self._decide(arguments))
            return _result((await list_benchmarks(self._path)).to_json() | {"models": self._models})
        except S1AError as error:
            return _result(None, str(error))

    def _check(self, name: str, arguments: dict[str, Any]) -> None:
        """Here and not in the SDK, because an `inspect` that fails on its arguments must still revoke references."""
        import jsonschema  # type: ignore[import-untyped]

        schema = next(tool["inputSchema"] for tool in self._own if tool["name"] == name)
        try:
            jsonschema.validate(arguments, schema)
        except jsonschema.ValidationError as problem:
            where = "".join(f"{part}: " for part in problem.absolute_path)
            raise SetupError(f"{name}: {where}{printable(problem.message, _MAX_MESSAGE)}.") from None

    async def _run_agent(self, arguments: dict[str, Any], on_progress: Progress) -> CallToolResult:
        models = arguments["model"] if isinstance(arguments["model"], list) else [arguments["model"]]
        counts = {name: int(arguments[name]) for name in ("episodes", "seed", "max_steps") if name in arguments}
        options = [f"--s1a-{name.replace('_', '-')}={count}" for name, count in counts.items()]
        options.append(f"--s1a-max-cost={self._max_cost}")
        async with self._running:  # two at once would spoil each other's seconds
            listing = await list_benchmarks(self._path)
            run = await run_benchmark(listing, arguments["scenario"], models, options, on_progress)
        return _result(run.result, run.error)

    async def _decide(self, arguments: dict[str, Any]) -> dict[str, Any]:
        question = asking.choice_question(arguments.get("rules"), arguments["options"])
        async with self._loading:  # so that a model's weights load once
            client = await anyio.to_thread.run_sync(asking.open_client, arguments["model"], self._cost_limit)
        return await asking.choose(client, arguments["state"], question)

    async def _on_desktop(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return await anyio.to_thread.run_sync(self._desktop.call, name, arguments, abandon_on_cancel=True)
        except anyio.get_cancelled_exc_class():
            self._desktop.inspector.invalidate()
            raise


def _result(data: dict[str, Any] | None, error: str | None = None) -> CallToolResult:
    """A run that failed halfway has both."""
    from mcp.types import CallToolResult, TextContent

    # Half of a surrogate pair, from a ticket or a window, would stop the transport's writer.
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()
    texts = [*([printable(error)] if error else []), *([text] if data is not None else [])]
    return CallToolResult(
        content=[TextContent(type="text", text=part) for part in texts],
        structuredContent=json.loads(text),
        isError=error is not None,
    )


async def _serve(tools: Tools) -> None:
    # The protocol keeps the real standard output. Whatever else is printed, by a C library too, goes to the log.
    protocol = os.fdopen(os.dup(_STDOUT), "w", encoding="utf-8", newline="\n")
    os.dup2(_STDERR, _STDOUT)

    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
    from mcp.types import Tool

    server: Any = Server("s1a", version=__version__)

    async def list_tools() -> list[Tool]:
        return [Tool(**definition) for definition in tools.definitions]

    async def call_tool(name: str, arguments: dict[str, Any]) -> CallToolResult:
        context = server.request_context

        async def on_progress(done: int, total: int) -> None:
            if context.meta and context.meta.progressToken is not None:
                message = f"{done} of {total} episodes"
                await context.session.send_progress_notification(context.meta.progressToken, done, total, message)

        try:
            return await tools.call(name, arguments, on_progress)
        finally:
            # A cancelled call can still end by itself, and the SDK would stop the server over its second answer.
            await checkpoint_if_cancelled()

    server.list_tools()(list_tools)
    server.call_tool(validate_input=False)(call_tool)
    async with stdio_server(stdout=anyio.wrap_file(protocol)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


if __name__ == "__main__":
    raise SystemExit(main())
