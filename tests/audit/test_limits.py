"""What the audited model doesn't answer, from the audit to the proxy. Each of these was decided by 0.2.0."""

import json
import random
import stat
import subprocess
import tomllib

import pytest

from pytest_s1a.audit import learning
from pytest_s1a.audit.prices import LogPrices
from pytest_s1a.audit.survey import take_survey
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.models.local.encoder import MOST_CHARACTERS, Encoder
from tests.audit.traffic import PROMPT, call, queue_of, right, routing, tickets, write_log
from tests.proxy.running import InThread
from tests.servers import chat_reply

pytestmark = pytest.mark.usefixtures("encoder")


@pytest.fixture
def audit(project, s1a):
    def audit(calls, *words):
        found = s1a("audit", write_log(project, calls), "--format=json", *words).json
        return found["sites"][0], " ".join(found["notes"])

    return audit


@pytest.fixture
def reasons(project, chat_server):
    """Serves the folder "hybrid", and gives the x-s1a-reason of each call."""

    def reasons(calls):
        project.use_chat(chat_server)
        chat_server.respond = lambda request: chat_reply(text="from the chat model")
        proxy = InThread(project.path / "hybrid", "audited", check=0)
        try:
            return [proxy.post({"model": "m", **one["request"]}).headers["x-s1a-reason"] for one in calls]
        finally:
            proxy.close()

    return reasons


def asking(*texts, **more):
    return [call(text, "", **more) for text in texts]


def test_unfamiliar_and_long_texts_are_passed_on(audit, reasons):
    site, _ = audit(routing(200), "--write=hybrid")
    assert site["escalate_below"] == 0
    assert set(reasons(asking("", "ขอคืนเงิน", "who won the cup", "status status status"))) == {"unfamiliar"}
    usual = "parcel parcel parcel parcel parcel filler track status"
    assert reasons(asking(usual, f"{usual}\n> {'money ' * 300}")) == ["decided", "too_long"]


def test_long_texts_are_read_whole_and_the_audit_counts_those_that_cannot_be(audit):
    rng = random.Random(0)

    def with_noise(text, queue, words):
        return call(" ".join([text, *(rng.randbytes(3).hex() for _ in range(words))]), queue)

    site, notes = audit([with_noise(*row, 300 if n > 1 else 4000) for n, row in enumerate(tickets(200))])
    assert site["agreement"] > 0.9 and site["too_long"] == 2 and "2 as too long" in notes


def test_a_huge_text_is_never_tokenized_whole(audit, reasons, monkeypatch):
    tokenize = Encoder.tokenize
    sizes = []
    monkeypatch.setattr(Encoder, "tokenize", lambda self, text: sizes.append(len(text)) or tokenize(self, text))
    huge = [call("money " * count, "billing") for count in (100_000, 400_000)]
    for count, words in ((200, ["--write=hybrid"]), (20, [])):  # the second is too few to learn from
        site, notes = audit(routing(count) + huge, *words)
        assert site["too_long"] == 1 and "1 call (over 2,000,000 characters)" in notes
    assert reasons(huge) == ["too_long", "not_decidable"] and max(sizes) <= MOST_CHARACTERS


def test_a_text_that_any_other_model_has_cut_is_passed_on(project, audit, jev_server):
    project.use_jev(jev_server)
    jev_server.respond = lambda request: (
        right(request) | {"x_cut": {"state_tokens": int(queue_of(request["state"]) == "billing")}}
    )
    site, _ = audit(routing(30), "--model=jev")
    assert site["too_long"] == sum(queue == "billing" for _, queue in tickets(30))


def test_a_model_that_has_learnt_nothing_gets_no_threshold(audit):
    site, _ = audit([call(f"{word} {n}", word) for n in range(100) for word in ("money", "parcel")])
    assert site["agreement"] == 1 and site["escalate_below"] is None and "learnt nothing" in site["reason"]


def test_a_rare_label_is_not_lost_within_the_margin(project, audit, reasons):
    def guarded(count, rare, seed):
        rng = random.Random(seed)
        rows = tickets(count, seed)
        # Most messages with this word are harmless, so it never makes "Yes" the likelier answer.
        marked = [call(f"{text} threat", "Yes" if n < rare else "No") for n, (text, _) in enumerate(rows[: 3 * rare])]
        return marked, [call(text, "Spam" if rng.random() < 0.004 else "No") for text, _ in rows[3 * rare :]]

    marked, others = guarded(1200, 12, 0)
    site, notes = audit(marked + others, "--write=hybrid")
    assert site["replaceable"]["calls"] > 0.85 and list(site["escalate_from"]["label"]) == ["Yes"]
    assert 'calls that may be "Yes" go to the chat model' in notes and '"Spam" may be lost' in notes
    assert reasons(guarded(60, 10, 1)[0]).count("decided") <= 6
    settings = tomllib.loads((project.path / "hybrid/pyproject.toml").read_text(encoding="utf-8"))
    assert [table["margin"] for table in settings["tool"]["s1a"]["models"]["audited"]["sites"].values()] == [0.02]


def test_the_heads_of_another_audit_are_refused(project, audit, reasons):
    audit(routing(200), "--write=hybrid")
    audit(routing(210), "--write=other")
    (project.path / "other/heads.json").replace(project.path / "hybrid/heads.json")
    with pytest.raises(SetupError, match="from another audit"):
        reasons([])


def test_new_names_in_the_prompt_make_no_text_unfamiliar(audit, reasons):
    rng = random.Random(0)

    def named(rows):
        names = ("".join(rng.choices("bcdfghklmnp", k=7)).title() for _ in rows)
        return [call(*row, system=f"Route the ticket of {name} today.") for row, name in zip(rows, names, strict=True)]

    audit(named(tickets(200)), "--write=hybrid")
    assert reasons(named(tickets(20, seed=1))).count("decided") >= 17


def survey_of(project, calls):
    return take_survey(write_log(project, calls), ModelSettings("embed", "embed"), LogPrices(), margin=0.02)


def test_of_a_conversation_the_model_reads_what_varies(project):
    def talk(rows):
        one = call("", rows[-1][1])
        said = [("system", PROMPT), ("user", "Here are my tickets."), ("assistant", "Go on.")]
        for text, queue in rows:
            said += [("user", text), ("assistant", queue)]
        one["request"]["messages"] = [{"role": role, "content": content} for role, content in said[:-1]]
        return one

    rows = tickets(400)
    survey = survey_of(project, [talk(rows[4 * n : 4 * n + 1 + at]) for n in range(100) for at in range(4)])
    texts = {learning.text_of(one) for one in survey.calls}
    assert {(rows[0][0], ()), (rows[5][0], rows[4])} <= texts


def test_the_conversations_of_one_task_share_a_fold(project):
    survey = survey_of(project, [{**one, "task_id": n % 7} for n, one in enumerate(routing(50))])
    assert len(set(learning.groups_of(survey.calls, *survey.sites.values()))) == 7


@pytest.mark.parametrize("asked", [False, True])
def test_git_takes_the_logged_calls_only_if_asked(project, audit, asked):
    project.write("hybrid/.gitignore", "/mine")
    project.write("hybrid/mine", "")
    audit(routing(200), "--write=hybrid", *["--commit-calls"] * asked)
    folder = project.path / "hybrid"
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    taken = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=folder, text=True)
    gate = {"calls.jsonl", "test_audit.py", ".github/workflows/audit.yml"} if asked else set()
    assert set(taken.split()) == {".gitignore", ".dockerignore", "Dockerfile", "heads.json", "pyproject.toml", *gate}
    served = (folder / "heads.json").read_text(encoding="utf-8")
    assert "filler" not in served and len(next(iter(json.loads(served)["sites"].values()))["text"]["seen"]) == 180


def test_what_an_audit_writes_is_as_private_as_its_log(project, s1a, jev_server):
    project.use_jev(jev_server)
    jev_server.respond = right
    (log := write_log(project, routing(170))).chmod(0o600)
    assert s1a("audit", log, "--model=jev", "--write=hybrid", "--html=audit.html").status == 0
    written = [project.path / "audit.html", *project.path.glob("hybrid/**/*"), *project.path.glob("results/**/*")]
    assert sum(path.suffix == ".json" for path in written) == 2
    assert [path for path in written if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert project.write("later.txt", "").stat().st_mode & stat.S_IROTH
