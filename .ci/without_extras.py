"""A pytest plugin that gives a whole run the imports of a newcomer's `make test`, and takes only seconds.

CI installs every extra, so it would never see a module that can't be collected without one, or snapshots that count as
unused once their tests skip. Here the extras' packages can't be imported, and only tests with a snapshot are run.
"""

import re
import sys
import tomllib
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def _normal(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def _with_dependencies(requirements):
    found, waiting = set(), list(requirements)
    while waiting:
        if (name := _normal(waiting.pop())) not in found:
            found.add(name)
            for package in metadata.distributions(name=name):
                waiting += [line for line in package.requires or () if "extra ==" not in line]
    return found


def pytest_configure():
    extras = PROJECT["optional-dependencies"]
    kept = _with_dependencies([*PROJECT["dependencies"], *extras["test"]])
    hidden = {_normal(line) for lines in extras.values() for line in lines} - kept
    owners = metadata.packages_distributions()
    absent = {module for module, packages in owners.items() if hidden.issuperset(map(_normal, packages))}

    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, name, path=None, target=None):
            return None if name in absent else super().find_spec(name, path, target)

    sys.meta_path[sys.meta_path.index(PathFinder)] = Finder


def pytest_collection_modifyitems(items):
    # Skipped, since syrupy looks for unused snapshots only when nothing is deselected.
    for item in items:
        if "snapshot" not in item.fixturenames:
            item.add_marker(pytest.mark.skip(reason="it has no snapshot"))
