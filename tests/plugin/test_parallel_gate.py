"""Serial runs, local workers and workers behind a socket give one result."""

import json
import subprocess
import sys

import pytest

from tests.plugin.paid import with_paid_model
from tests.servers import picking

# It serves one gateway after another, on a port of the system's choice.
SOCKET_SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen(("127.0.0.1", 0), socketserver.execmodel)
print("port", listener.getsockname()[1], flush=True)
socketserver.startserver(listener, loop=True)
"""
RUN = ("--model=paid,random", "--s1a-episodes=6")
GATES = ("--benchmark-compare", "--s1a-compare-fail=score:0.05", "--benchmark-compare-fail=median:0.3")


@pytest.fixture
def project(project, jev_server):
    return with_paid_model(project, jev_server)


@pytest.fixture
def elsewhere(project, tmp_path):
    """Another machine's checkout of the project."""
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    for name in ("test_parity.py", "pyproject.toml"):
        (folder / name).write_bytes((project.path / name).read_bytes())
    return folder


@pytest.fixture
def socket_gateway(elsewhere):
    command = [sys.executable, "-c", SOCKET_SERVER]
    with subprocess.Popen(command, cwd=elsewhere, stdout=subprocess.PIPE, text=True) as server:
        port = next(line.split()[1] for line in server.stdout if line.startswith("port"))
        yield "--dist=load", f"--tx=socket=127.0.0.1:{port}//chdir={elsewhere}"
        server.kill()


@pytest.mark.parametrize("mode", ["serial", "workers", "socket"])
def test_saving_comparing_and_both_gates(project, jev_server, elsewhere, request, capfd, mode):
    spread = request.getfixturevalue("socket_gateway") if mode == "socket" else ("-n2",) if mode == "workers" else ()
    saving = project.run(*RUN, *spread, "--benchmark-save=main")
    assert saving.ret == 0, saving.text
    (baseline,) = project.path.glob(".benchmarks/*/*")
    assert [bench["stats"]["rounds"] for bench in json.loads(baseline.read_text())["benchmarks"]] == [6, 6]
    assert len(list(project.path.glob("cassettes/parity/paid/*.json"))) == len(jev_server.requests) == 6

    serial = project.run(*RUN, "--s1a-http=replay", *GATES)
    assert serial.ret == 0, serial.text
    assert [row["samples"] for row in saving.rows] == [row["samples"] for row in serial.rows]
    assert not any(row["changed"] for row in serial.json["differences"])

    jev_server.respond, jev_server.delay = picking(lambda state, _: "even" if state["number"] % 2 else "odd"), 0.6
    spread = ("-n1",) if mode == "workers" else spread  # each worker takes seconds to start
    gated = project.run(*RUN, *spread, "--s1a-http=live", *GATES)
    assert gated.ret == 1
    assert [(check["model"], check["metric"], check["verdict"]) for check in gated.json["gate"]] == [
        ("paid", "score", "regressed"),
        ("paid", "time:median", "regressed"),
        ("random", "score", "pass"),
        ("random", "time:median", "pass"),
    ]
    said = saving.text + gated.text + "".join(capfd.readouterr())
    assert not any(words in said for words in ("automatically disabled", "Can't compare", "Not saving", "Traceback"))
    assert not list(elsewhere.rglob("*.json"))
    assert len(list(project.path.glob("results/*/result.json"))) == 6


@pytest.mark.filterwarnings("ignore:Can't compare")
def test_workers_play_nothing_when_a_timing_gate_has_no_baseline(project, jev_server):
    run = project.run(*RUN, "-n1", "--benchmark-compare", "--benchmark-compare-fail=median:20%")
    assert run.ret == 4 and "No baseline" in run.text, run.text
    assert not jev_server.requests
