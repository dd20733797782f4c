"""The examples in the general pages run as they stand, and every link leads somewhere."""

import re

import pytest

from tests.environments import LADDER
from tests.manual import blocks
from tests.project import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def test_the_benchmark_in_the_guide(project):
    project.write("test_bigger.py", blocks("docs/writing-benchmarks.md", "python")[0])
    run = project.run("-m", "bigger")
    assert run.outcomes == {"passed": 40} and run.row("rule")["score"] == 1 > run.row("random")["score"]


def test_the_named_models_and_the_added_one(project):
    project.write("test_ladder.py", LADDER)
    project.configure(blocks("docs/models.md", "toml")[0] + blocks("docs/router.md", "toml")[0])
    project.configure(blocks("docs/local-models.md", "toml")[0])
    project.write("conftest.py", blocks("docs/models.md", "python")[0])
    assert project.run("--model=shortest").row("shortest")["score"] == 1
    assert project.run("--collect-only", "--model=azure,served,hybrid").ret == 0


def test_the_hook_that_masks_a_timestamp(project, jev_server):
    stamped = LADDER.replace('{"rung": self.rung}', '{"now": datetime.datetime.now().isoformat()}')
    project.write("test_ladder.py", f"import datetime\n{stamped}")
    project.use_jev(jev_server)
    project.run("--model=jev")
    assert "changes from run to run" in project.run("--model=jev").episodes[0].error
    project.write("conftest.py", blocks("docs/cassettes.md", "python")[0])
    assert project.run("--model=jev").ret == 0 and len(jev_server.requests) == 6


def test_the_tickets_in_the_guide(project):
    project.use_benchmarks(cassettes=False)
    project.write("tickets.csv", blocks("docs/data-files.md", "csv")[0])
    project.configure(blocks("docs/data-files.md", "toml")[0])
    run = project.run("benchmarks", "-m", "ticket_router", "--s1a-data", "tickets.csv", "--model=rule")
    assert (run.ret, run.row("rule")["n"]) == (0, 2), run.text


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        other = page.parent / target if target else page
        assert other.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", other.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
