"""The examples in the general pages run as they stand, and every link leads somewhere."""

import re

import pytest

from tests.environments import LADDER
from tests.project import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_benchmark_in_the_guide(project):
    project.write("test_bigger.py", examples("docs/writing-benchmarks.md")[0])
    run = project.run("-m", "bigger")
    assert run.outcomes == {"passed": 40} and run.row("rule")["score"] == 1 > run.row("random")["score"]


def test_the_named_models_and_the_added_one(project):
    project.write("test_ladder.py", LADDER)
    project.configure(examples("docs/models.md", "toml")[0])
    project.write("conftest.py", examples("docs/models.md")[0])
    assert project.run("--model=shortest").row("shortest")["score"] == 1
    assert project.run("--collect-only", "--model=staging,llm,hybrid").ret == 0


def test_the_hook_that_masks_a_timestamp(project, jev_server):
    stamped = LADDER.replace('{"rung": self.rung}', '{"now": datetime.datetime.now().isoformat()}')
    project.write("test_ladder.py", f"import datetime\n{stamped}")
    project.use_jev(jev_server)
    project.run("--model=jev")
    assert "changes from run to run" in project.run("--model=jev").episodes[0].error
    project.write("conftest.py", examples("docs/cassettes.md")[0])
    assert project.run("--model=jev").ret == 0 and len(jev_server.requests) == 6


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        other = page.parent / target if target else page
        assert other.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", other.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
