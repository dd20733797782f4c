from dataclasses import replace
from importlib.util import find_spec

import pytest

from benchmarks.context import comparisons
from benchmarks.context.tables import TABLES
from benchmarks.context.windows import CAPTURED_AT, SAMPLES, Sample
from pytest_s1a import Observation

# Test by test: syrupy counts the snapshots of a module that skips as a whole as unused, and fails the run.
pytestmark = [
    pytest.mark.skipif(not find_spec("bpe_openai"), reason='needs the extra "context"; tiktoken would download a file'),
    pytest.mark.filterwarnings("ignore:open_binary is deprecated"),
]

ONE_CHOICE = """
import pytest
from benchmarks.context.comparisons import RULES, choice_of_control
from benchmarks.context.windows import SAMPLES
from pytest_s1a import Scenario

class Form:
    def observe(self):
        return choice_of_control(SAMPLES["multilingual"]())

    def act(self, key):
        pass

@pytest.mark.s1a(Scenario("form", rules=RULES, episodes=1, max_steps=1))
def test_form(play, slot_model):
    play(slot_model, Form())
"""


@pytest.mark.parametrize("name", TABLES)
def test_the_counts(name, snapshot):
    assert TABLES[name].render(TABLES[name].measure()) == snapshot


def test_the_saving_does_not_rest_on_long_native_ids():
    sample = SAMPLES["form-24"]()
    controls = [replace(control, id=str(n)) for n, control in enumerate(sample.observation.controls)]
    short_ids = replace(sample, observation=replace(sample.observation, controls=controls))
    assert comparisons.report_against_native(short_ids).reduction >= 0.35


def test_a_larger_compact_form_is_shown_as_such():
    empty = comparisons.report_against_native(Sample(Observation("orders", captured_at=CAPTURED_AT), []))
    assert empty.reduction < 0
    assert TABLES["report"].render({"empty": empty}).endswith(f"{empty.reduction:.1%}  0/0 controls (larger)")


def test_the_counted_request_is_the_one_that_play_sends(project, jev_server):
    project.use_benchmarks(cassettes=False)
    project.use_jev(jev_server)
    project.write("test_form.py", ONE_CHOICE)
    assert project.run("test_form.py", "--model=jev", "--s1a-http=live").ret == 0
    view = comparisons.choice_of_control(SAMPLES["multilingual"]())
    counted = comparisons.jev_request(view.state, view)
    assert jev_server.requests == [counted]
    assert comparisons.tokens(counted) == len(comparisons.encoding().encode(jev_server.bodies[0].decode()))


def test_the_three_tables_print_from_workers_too(project):
    project.use_benchmarks(cassettes=False)
    run = project.run("benchmarks", "-m", "context", "-n", "1")
    assert run.ret == 0, run.text
    for table in TABLES.values():
        assert table.render(table.measure()) in run.text
