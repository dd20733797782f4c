"""The rules of docs/architecture.md that import-linter can't hold."""

import ast
import re

import pytest_s1a
from pytest_s1a.models.registry import Registry
from tests.project import REPOSITORY


def imports(folder):
    for path in sorted((REPOSITORY / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.relative_to(REPOSITORY).as_posix(), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path.relative_to(REPOSITORY).as_posix(), f"{node.module}.{a.name}") for a in node.names)


def test_the_package_knows_no_scenario():
    names = [path.parent.name for path in REPOSITORY.glob("benchmarks/*/test_*.py")]
    literal = re.compile("[\"'](" + "|".join(set(names) - {"context", "desktop", "decisions"}) + ")[\"']")
    assert [
        path.name for path in REPOSITORY.glob("pytest_s1a/**/*.py") if literal.search(path.read_text("utf-8"))
    ] == []


def test_benchmarks_use_the_public_api_alone():
    public = {f"pytest_s1a.{name}" for name in pytest_s1a.__all__}
    assert [
        (path, name) for path, name in imports("benchmarks") if name.startswith("pytest_s1a.") and name not in public
    ] == []


def test_a_models_name_stands_in_one_place():
    names = set(Registry({}).names) - {"rule", "random"}  # a field of Scenario, and an option of scikit-learn
    spelling = {
        path.relative_to(REPOSITORY).as_posix()
        for path in REPOSITORY.glob("pytest_s1a/**/*.py")
        if any(isinstance(n, ast.Constant) and n.value in names for n in ast.walk(ast.parse(path.read_bytes())))
    }
    assert spelling == {"pytest_s1a/core/model_names.py"}


def test_the_architecture_page_lists_every_part_and_every_public_name():
    page = (REPOSITORY / "docs/architecture.md").read_text(encoding="utf-8")
    parts = [path.name for path in REPOSITORY.glob("pytest_s1a/*.py")]
    parts += [f"{path.parent.name}/" for path in REPOSITORY.glob("pytest_s1a/*/__init__.py")]
    assert [name for name in [*parts, *pytest_s1a.__all__] if f"`{name}`" not in page] == []
