"""docs/own-agent.md, followed as a reader would."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.project import PLUGINS, REPOSITORY
from tests.servers import chat_reply, picking

PAGE = (REPOSITORY / "docs" / "own-agent.md").read_text(encoding="utf-8")
FILE = re.compile(r"```(?:python|toml)\n# (\S+)\n(.*?)```", re.DOTALL)
FILES = dict(FILE.findall(PAGE + (REPOSITORY / "docs" / "router.md").read_text(encoding="utf-8")))
(COMMANDS,) = [block.splitlines() for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)]


def room_in(text):
    return next(room for word, room in {"cook": "kitchen", "door": "hall", "bed": "bedroom"}.items() if word in text)


def decide(state, question):
    conversation = state["conversation"] if isinstance(state, dict) else state
    wanted = ["answer now"] if conversation[1:] else [room_in(conversation[0]["text"]), "switch", "true"]
    return next(key for key in wanted if key in question["criteria"])


def chat(request):
    last = request["messages"][-1]
    if last["role"] == "tool" or not request.get("tools"):
        return chat_reply(text="It is on.")
    query = next(message["content"] for message in request["messages"] if message["role"] == "user")
    return chat_reply(("switch", {"room": room_in(query), "on": True}))


def python(project, *args):
    done = subprocess.run([sys.executable, "-c", *args], cwd=project.path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def reader(project, jev_server, chat_server):
    for name, text in FILES.items():
        project.write(name, text)
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    jev_server.respond, chat_server.respond = picking(decide), chat
    return project


def test_every_piece_of_code_is_a_file_and_the_benchmark_is_short():
    assert len(FILE.findall(PAGE)) == len(re.findall("```(python|toml)", PAGE))
    assert len((FILES["test_lights.py"] + FILES["pyproject.toml"]).splitlines()) + len(COMMANDS) < 25


def test_from_an_agent_to_a_gate(reader):
    record, gate = (shlex.split(command)[1:] for command in COMMANDS)
    run = reader.run(*record)
    assert [(row["model"], row["score"]) for row in run.rows] == [("llm", 1), ("jev", 1), ("hybrid", 1)], run.text
    reader.go_offline()
    run = reader.run(*gate)
    assert (run.ret, {verdict["verdict"] for verdict in run.json["gate"]}) == (0, {"pass"}), run.text

    reader.write("lights.py", FILES["lights.py"].replace("lights[room] = on", "lights[room] = not on"))
    run = reader.run(*gate)
    assert (run.ret, {verdict["verdict"] for verdict in run.json["gate"]}) == (1, {"regressed"})


def test_the_mapping_and_an_import_at_the_top(reader, chat_server):
    """In a process of its own, since only the first import of openJiuwen has side effects."""
    test = FILES["test_lights.py"].replace("query, score", "query, mapping=mapping, score")
    reader.write(
        "test_lights.py", f"import os\nfrom menu import mapping\nassert 'FROM_DOTENV' not in os.environ\n{test}"
    )
    reader.write("conftest.py", "from pytest_s1a import SlotModel\n")
    reader.write(".env", "FROM_DOTENV=1\n")
    # Under -c, .env is looked for in the working folder, as it is when the virtual environment lies there.
    python(reader, "import pytest; raise SystemExit(pytest.main())", *PLUGINS, "--model=jev", "--s1a-json=run.json")
    (row,) = json.loads((reader.path / "run.json").read_text(encoding="utf-8"))["rows"]
    assert (row["score"], row["metrics"]["chat_share"], chat_server.requests) == (1, 0, [])
    assert not (reader.path / "logs").exists()


def test_production_needs_no_pytest(reader):
    script = "import runpy, sys; runpy.run_path('serve.py'); print('pytest' in sys.modules)"
    assert {"It is on. {'kitchen': True}", "False"} <= set(python(reader, script).splitlines())
