"""The MCP SDK's own client against the real server, over stdio."""

import contextlib
import os
import sys

import anyio
import pytest
from mcp import ClientSession, McpError, StdioServerParameters, stdio_client, types

from pytest_s1a.cli.mcp_server import main
from pytest_s1a.storage.load import find_jobs, read_manifest
from tests.desktop.desktops import needs_desktop, running_with, users_session
from tests.project import PARITY, PLUGINS, parity_of
from tests.servers import picking

# The server, with a library that prints while a model loads, and loads until a file "hold" is gone.
NOISY_SERVER = """
import os, sys, time
from pytest_s1a.cli import asking, mcp_server

def noisily(*arguments, load=asking.open_client):
    print("noise from Python", flush=True)
    os.write(1, b"noise from C\\n")
    while os.path.exists("hold"):
        time.sleep(0.01)
    return load(*arguments)

asking.open_client = noisily
sys.exit(mcp_server.main())
"""
DECISION = {"model": "jev", "state": {"number": 3}, "options": {"even": None, "odd": "not divisible by two"}}


@contextlib.asynccontextmanager
async def connected(project, *arguments):
    """Fails if a line of the server's standard output was no message of the protocol."""
    strays = []

    async def on_message(message):
        if isinstance(message, Exception):
            strays.append(message)

    server = StdioServerParameters(
        command=sys.executable,
        args=["-c", NOISY_SERVER, f"--project={project.path}", *arguments],
        env={**os.environ, "PYTEST_ADDOPTS": " ".join(PLUGINS)},
        cwd=project.path.parent,
    )
    with (project.path / "server.log").open("w") as log, anyio.fail_after(600):
        async with stdio_client(server, log) as streams, ClientSession(*streams, message_handler=on_message) as client:
            await client.initialize()
            yield client
    assert not strays


async def refusal(client, tool, arguments):
    result = await client.call_tool(tool, arguments)
    assert result.isError and result.structuredContent is None, result
    return result.content[0].text


async def cancel(client, request):
    notice = types.CancelledNotification(params=types.CancelledNotificationParams(requestId=request))
    await client.send_notification(types.ClientNotification(notice))


def test_listing_deciding_and_what_arguments_cannot_become(project, jev_server):
    project.write("benchmarks/test_parity.py", PARITY)
    project.use_jev(jev_server)
    jev_server.respond = picking(parity_of, top=0.8)

    async def drive():
        async with connected(project) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["list_agents", "run_agent", "decide"]
            listed = (await client.call_tool("list_agents")).structuredContent
            assert [scenario["name"] for scenario in listed["scenarios"]] == ["parity"]
            decided = (await client.call_tool("decide", DECISION)).structuredContent
            assert (decided["choice"], decided["probabilities"]["odd"]) == ("odd", 0.8)

            run = {"scenario": "parity", "model": "rule"}
            for tool, arguments, message in [
                ("run_agent", run | {"scenario": "--collect-only"}, "unknown scenario"),
                ("run_agent", run | {"scenario": "benchmarks/test_parity.py"}, "unknown scenario"),
                ("run_agent", run | {"model": "rule --pdb"}, "model"),
                ("run_agent", run | {"model": ["hf:./benchmarks"]}, "model"),
                ("run_agent", run | {"episodes": "1 -x"}, "episodes"),
                ("run_agent", run | {"data": "pyproject.toml"}, "data"),
                ("decide", DECISION | {"model": "hf:./benchmarks"}, "model"),
                ("decide", DECISION | {"options": {"odd": None}}, "options"),
                ("decide", DECISION | {"model": "llm"}, "OPENAI_API_KEY"),
                ("inspect", {"app": "orders"}, "no tool"),
            ]:
                assert message in await refusal(client, tool, arguments)

    anyio.run(drive)
    assert not (project.path / "results").exists()
    assert "noise from Python\nnoise from C" in (project.path / "server.log").read_text()


def test_runs_take_turns_report_progress_and_can_be_cancelled(project, jev_server):
    project.write("benchmarks/test_parity.py", PARITY)
    project.use_jev(jev_server)
    jev_server.delay = 0.1
    events = []

    async def drive():
        async with connected(project) as client:
            under_way = anyio.Event()

            async def long_run():
                async def on_progress(done, total, message):
                    events.append(("long", done, total))
                    if done >= 10:  # by now, a second run that hadn't waited would have begun to report
                        under_way.set()

                arguments = {"scenario": "parity", "model": "jev", "episodes": 1000}
                with pytest.raises(McpError, match="cancelled"):
                    await client.call_tool("run_agent", arguments, progress_callback=on_progress)

            async def short_run():
                async def on_progress(done, total, message):
                    events.append(("short", done, total))

                arguments = {"scenario": "parity", "model": ["rule", "first"], "episodes": 2, "seed": 3}
                result = await client.call_tool("run_agent", arguments, progress_callback=on_progress)
                assert not result.isError, result.content
                rule, first = result.structuredContent["rows"]
                assert (rule["samples"], first["model"]) == ({"3": 1, "4": 1}, "first")

            async with anyio.create_task_group() as group:
                request = client._request_id  # the SDK's client has no public way to cancel
                group.start_soon(long_run)
                group.start_soon(short_run)
                await under_way.wait()
                assert {name for name, _, _ in events} == {"long"}
                assert not (await client.call_tool("decide", DECISION | {"model": "first"})).isError
                await cancel(client, request)
            assert not running_with(str(project.path / "benchmarks"))

    anyio.run(drive)
    assert events[-1] == ("short", 4, 4)
    assert 10 <= len(jev_server.requests) < 1000
    assert [read_manifest(job)["finished"] for job in find_jobs(project.path / "results")] == [False, True, True]


def test_the_server_outlives_a_call_that_is_cancelled_while_its_model_loads(project):
    hold, decision = project.write("hold", ""), DECISION | {"model": "first"}

    async def cancel_once_loading(client, request):
        while "noise" not in (project.path / "server.log").read_text():
            await anyio.sleep(0.01)
        await cancel(client, request)

    async def drive():
        async with connected(project) as client, anyio.create_task_group() as group:
            group.start_soon(cancel_once_loading, client, client._request_id)
            with pytest.raises(McpError, match="cancelled"):
                await client.call_tool("decide", decision | {"model": "rule"})  # refused, once the loading ends
            hold.unlink()
            assert (await client.call_tool("decide", decision)).structuredContent["choice"] == "even"

    anyio.run(drive)


@needs_desktop
def test_inspect_and_prepare_fill_read_only_the_named_application(project, monkeypatch):
    async def drive():
        async with connected(project, "--app=orders") as client:
            assert {"inspect", "prepare_fill"} <= {tool.name for tool in (await client.list_tools()).tools}
            report = (await client.call_tool("inspect", {"app": "orders"})).structuredContent
            fill = {"inspection": report["inspection"], "fields": [{"label": "City", "value": "York"}]}
            plan = (await client.call_tool("prepare_fill", fill)).structuredContent
            assert (plan["executed"], plan["plan"][0]["value"]) == (False, "York")
            assert "named at launch" in await refusal(client, "inspect", {"app": "payroll"})
            assert "revoked" in await refusal(client, "prepare_fill", fill)
            again = (await client.call_tool("inspect", {"app": "orders"})).structuredContent
            assert again["controls"] == report["controls"]

    with users_session(monkeypatch) as session:
        session.open("orders")
        anyio.run(drive)


def test_a_server_that_cannot_start_says_one_line(project, capsys):
    project.write("pyproject.toml", "[tool.s1a")
    assert (main(["--project=nowhere"]), main([])) == (1, 1)
    out, err = capsys.readouterr()
    assert out == "" and ["nowhere" in line for line in err.splitlines()] == [True, False]
