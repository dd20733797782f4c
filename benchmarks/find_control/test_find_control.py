"""Does the compact report cost any success? The same tasks on the same windows, in two forms that are two variants."""

import httpx
import pytest

from benchmarks.find_control.asking import SCENARIO, Questioner
from benchmarks.find_control.forms import FORMS
from benchmarks.find_control.tasks import read_samples


@pytest.mark.s1a(SCENARIO)
@pytest.mark.parametrize("form", FORMS)
def test_find_control(run_app, slot_model, form, seed, s1a_data, s1a_settings):
    sample = read_samples(s1a_data)[seed]
    with httpx.Client(timeout=None, trust_env=False) as client:  # the episode has the timeout
        questioner = Questioner(client, s1a_settings["rules"], FORMS[form](sample.window), sample.tasks)
        episode = run_app(slot_model, questioner.ask, score=questioner.score)
    assert episode.score <= episode.metrics["offered"], "it scored with a control that it wasn't shown"
