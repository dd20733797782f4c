import pytest

from tests.cli.commands import command_line
from tests.models.local import tiny_encoder


@pytest.fixture
def s1a(project, capsys):
    return command_line(project, capsys)


@pytest.fixture
def encoder(project, tmp_path):
    """Makes `embed` the tiny encoder, which knows the words of tests/audit/traffic.py."""
    folder = tiny_encoder.write(tmp_path / "tiny")
    project.add_model("embed", model=str(folder))
    return folder
