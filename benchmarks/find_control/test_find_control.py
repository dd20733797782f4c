"""Does the compact report cost any success? The same tasks on the same windows, in two forms that are two variants.

- Tasks are for controls drawn at random from the full tree. A dropped control is a failure, and the metric `offered` is
  the share kept. One window was picked for its password field.
- A window is one episode and one sample, since its tasks aren't independent. Each task is a separate request.
- Options are bare references. The full tree gets them in place of its long ids, which understates its tokens. Its false
  and empty fields are 39% of the saving in `o200k_base` tokens.
- Seconds hold one reading of the window and three answers. In the recording, the server's prompt cache kept the window
  and most of the instructions. The full tree ran second, so the order favours it.
- Both forms come from one driver, which gives captions as loose text with no place. Neither ties those to a field.
"""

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
