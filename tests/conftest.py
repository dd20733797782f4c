import shutil
import subprocess
import sys
from pathlib import Path

import _pytest.pytester
import hypothesis
import pytest

from tests.claude import as_claude
from tests.lights import Lights
from tests.project import Project
from tests.servers import Server, acting, chat_reply, first_option

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def project(keep_libraries, pytester, monkeypatch, tmp_path):
    """An empty project, with no key in its environment."""
    project = Project(pytester, monkeypatch, tmp_path)
    project.go_offline()
    project.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.setenv("COLUMNS", "160")
    for name in ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "GITHUB_STEP_SUMMARY"):
        project.delenv(name, raising=False)
    return project


@pytest.fixture
def keep_libraries(monkeypatch, tmp_path_factory):
    """pytester forgets every module that an inner run imported. Libraries such as numpy can't be imported twice, and
    openJiuwen takes seconds, so forget only the project's own modules."""
    scratch = str(tmp_path_factory.getbasetemp())

    class Snapshot:
        def __init__(self, preserve=None):
            self.before = dict(sys.modules)

        def restore(self):
            for name, module in list(sys.modules.items()):
                place = getattr(module, "__dict__", {}).get("__file__") or ""
                if name not in self.before and str(place).startswith(scratch):
                    del sys.modules[name]
            for name, module in self.before.items():
                sys.modules.setdefault(name, module)

    monkeypatch.setattr(_pytest.pytester, "SysModulesSnapshot", Snapshot)


@pytest.fixture(scope="session")
def node_agent(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("needs Node and npm")
    folder = shutil.copytree(Path(__file__).parent / "runners/node_agent", tmp_path_factory.mktemp("node") / "agent")
    subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=folder, check=True, capture_output=True)
    return folder / "agent.js"


@pytest.fixture
def jev_server():
    """Takes the first option until told otherwise."""
    server = Server(first_option, "/v1/systemone")
    yield server
    server.close()


@pytest.fixture
def claude_server():
    """Speaks Anthropic's wire, and says hello until told otherwise."""
    server = Server(as_claude(lambda request: chat_reply(text="Hello.")), "")
    yield server
    server.close()


@pytest.fixture
def chat_server():
    """Acts on the first option until told otherwise. Its `url` is the base URL."""
    server = Server(acting(lambda view: next(iter(view["options"]))), "/v1")
    yield server
    server.close()


@pytest.fixture
def lights(project, chat_server, jev_server, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a file may be edited twice in a second, to the same size
    return Lights(project, chat_server, jev_server)
