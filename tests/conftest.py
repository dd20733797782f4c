import sys

import _pytest.pytester
import hypothesis
import pytest

from tests.lights import Lights
from tests.project import Project
from tests.servers import Server, acting, first_option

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


@pytest.fixture
def jev_server():
    """Takes the first option until told otherwise."""
    server = Server(first_option, "/v1/systemone")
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
