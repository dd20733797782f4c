import json
import random
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.models.learnt import file, ngrams
from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.models.learnt.fitting import ridge
from pytest_s1a.models.learnt.fitting.cross_validation import cross_validate
from pytest_s1a.models.learnt.fitting.text_model import fit_text_model
from pytest_s1a.models.learnt.folds import fold_of, kept_back
from pytest_s1a.models.learnt.text import Text
from tests.models.learnt.made import examples, read, topic_rows, vector
from tools.learning import splits

CHINESE = "".join(map(chr, range(0x4E00, 0x4F00)))


def fit(rows, shards=1):
    return fit_text_model(examples(rows), vector, shards)


def chances(model, text):
    return model.predict(read(text), ["label"])["label"]


def outcome(model, text):
    try:
        found = chances(model, text)
    except Abstention as abstention:
        return abstention.reason
    assert sum(found.values()) == pytest.approx(1)
    return max(found, key=found.get)


@pytest.fixture(scope="module")
def model():
    return fit(topic_rows(300))


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("script", [{}, {"letters": CHINESE}])
def test_it_learns_and_knows_its_limits_also_where_the_encoder_reads_nothing(script, shards):
    model = fit(topic_rows(300, **script), shards)
    assert sum(outcome(model, text) == topic for text, topic in topic_rows(200, seed=1, **script)) >= 185
    others = [text for text, _ in topic_rows(100, topics=("weather", "films"), **script)]
    assert {outcome(model, text) for text in (*others, "", " ", "ขอคืนเงิน ได้ไหม", "\ud83d")} == {"unfamiliar"}


def test_a_text_far_longer_than_the_examples_is_not_answered(model):
    text, topic = topic_rows(1, seed=1)[0]
    assert outcome(model, text) == topic
    assert outcome(model, f"{text} " * 10) == outcome(model, Text(text, ("Hello",))) == "too_long"


def test_earlier_messages_count_and_have_to_be_familiar_too():
    def talks(count, **options):
        return [(Text("go on", (text, "noted")), topic) for text, topic in topic_rows(count, **options)]

    model = fit(talks(200))
    assert sum(outcome(model, text) == topic for text, topic in talks(100, seed=1)) >= 95
    assert {outcome(model, text) for text, _ in talks(50, topics=("weather", "films"))} == {"unfamiliar"}


def test_a_question_with_few_examples_is_not_answered():
    rows = examples(topic_rows(60))
    rows[:9] = [one._replace(answers={**one.answers, "rare": "yes"}) for one in rows[:9]]
    with pytest.raises(Abstention):
        fit_text_model(rows, vector).predict(rows[0].features, ["rare"])
    assert fit(topic_rows(9) * 20) is None


@pytest.mark.parametrize("seed", range(3))
def test_held_out_predictions_are_those_of_a_fit_without_the_group(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(30, 8)).astype(np.float32)
    targets = rng.normal(size=(30, 2)).astype(np.float32)
    groups = rng.integers(15, size=30)
    kernel = points @ points.T
    coefficients, own_part = ridge.solve(kernel.copy(), targets, groups.tolist(), 0.5)
    for row, group in enumerate(groups):
        rest = groups != group
        refitted = kernel[row, rest] @ np.linalg.solve(kernel[rest][:, rest] + 0.5 * np.eye(rest.sum()), targets[rest])
        assert (kernel @ coefficients - own_part)[row] == pytest.approx(refitted, abs=1e-3)


def test_what_one_conversation_alone_says_is_not_saved():
    rows = topic_rows(100)
    rows[:5] = [(f"{text} hunter2", topic) for text, topic in rows[:5]]
    secret = ngrams.of_words("hunter2")
    for groups, is_saved in ((["one"] * 5 + list(map(str, range(95))), False), (None, True)):
        words = fit_text_model(examples(rows, groups), vector).vocabularies[1]
        assert words.find(secret)[1].any() == is_saved


def test_numbers_dates_and_ids_make_no_new_wording_in_any_script():
    same = [("Order A-17 of May 3 is late!", "order b-9 of June 12 is late"), ("订单123在哪里？", "订单77在哪里")]
    different = [("订单123在哪里", "订单123已取消"), ("कम", "काम"), ("is late", "is lost")]
    assert all(Text(one).wording() == Text(other).wording() for one, other in same)
    assert all(Text(one).wording() != Text(other).wording() for one, other in different)


def test_the_served_model_is_no_surer_of_a_text_for_having_learnt_it():
    rng = random.Random(0)
    rows = examples([(text, rng.choice([topic] * 3 + ["other"])) for text, topic in topic_rows(200, strays=0.5)])
    by_fold, served = cross_validate(rows, vector)
    learnt = [one for one in rows if one.features.wording in served.seen]
    assert {one.group for one in rows} - {one.group for one in learnt} == kept_back(one.group for one in rows)

    def gains(model):
        pairs = ((splits.decide(model, one), splits.decide(by_fold[fold_of(one.group)], one)) for one in learnt)
        return [now.certainty - measured.certainty for now, measured in pairs]

    assert max(gains(served)) <= 0 < max(gains(msgspec.structs.replace(served, seen={})))


def test_the_served_model_keeps_its_margin_on_fresh_texts():
    fresh = examples(topic_rows(1000, seed=99, strays=0.5))
    trials = [splits.trial(examples(topic_rows(300, seed=seed, strays=0.5)), fresh, vector, 0.05) for seed in range(5)]
    assert all(served.replaced > 0.4 and 0 < served.changed <= 0.05 for _, served in trials)


def test_a_saved_model_gives_the_same_digits_also_after_a_formatter(model, tmp_path):
    content, digests = file.dump({"key": file.SiteModel(model)}, {"id": "mine"})
    (path := tmp_path / "heads.json").write_text(json.dumps(json.loads(content), indent=2), "utf-8", newline="\r\n")
    site = {"key": "key", "prompt": ["user: {text}"], "escalate_below": 0.5}
    settings = ModelSettings("mine", "embed", sites={"site": site | {"checksum": file.checksum(site, digests["key"])}})
    text = topic_rows(1, seed=1)[0][0]
    assert chances(file.load(settings, path, {"id": "mine"})["key"].text, text) == chances(model, text)


def test_the_order_of_the_examples_does_not_count(model):
    again = fit(topic_rows(300)[::-1])
    assert file.dump({"key": file.SiteModel(again)}, {}) == file.dump({"key": file.SiteModel(model)}, {})


def test_the_hashes_are_those_that_saved_files_hold():
    assert ngrams.of_characters("É").hashes.tolist() == [1697034473, 1704084791, 2662679438, 3360136017, 3678435584]
    assert ngrams.of_words("Top up!").hashes.tolist() == [417504559, 1429554369, 1513235060]


def test_serving_needs_neither_scipy_nor_scikit_learn():
    code = "import sys, pytest_s1a.models.learnt.file; sys.exit(bool({'scipy', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
