"""Running `s1a` in this process."""

import json
from dataclasses import dataclass

from pytest_s1a.cli.main import main
from tests.project import PLUGINS


@dataclass
class Said:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    def is_refusal(self, status, *words):
        """One line that has all these words, and no result."""
        assert (self.status, self.out, self.err.count("\n")) == (status, "", 1), self
        assert all(word in self.err for word in words), self.err
        return True


def command_line(project, capsys):
    project.setenv("PYTEST_ADDOPTS", " ".join(PLUGINS))

    def s1a(*words):
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return Said(status, *capsys.readouterr())

    return s1a
