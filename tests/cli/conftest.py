import pytest

from tests.cli.commands import command_line


@pytest.fixture
def s1a(project, capsys):
    """The command, in the folder of `project`."""
    return command_line(project, capsys)
