"""The report in a real Chromium, and the GIF."""

import base64
import csv
import io
import json
import math
import shutil
import uuid
from contextlib import contextmanager
from dataclasses import replace

import pytest
from PIL import Image

from pytest_s1a.analysis.gate import against_model
from pytest_s1a.analysis.margins import parse_margins
from pytest_s1a.analysis.rows import rows_of
from pytest_s1a.browser.chromium import FLAGS, PROGRAMS
from pytest_s1a.core.episode import Step
from pytest_s1a.report.html.page import write_report
from pytest_s1a.report.html.profile import PARTS
from pytest_s1a.report.verdicts import as_json
from pytest_s1a.storage.jobs import Job
from pytest_s1a.storage.load import read_rows
from tests.analysis.made import CONDITIONS, episode
from tests.lights import GOOD
from tests.servers import Raw, chat_reply, picking

HOSTILE = "=1+1 </script><script>document.title='run'</script><img src=x>\x1b[2J\u202e"
AS_TEXT = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")
VIEWS = ["gate", "scores", "costs", "answers", "escalation", "profile", "replay", "runs"]
RED, BLUE = (255, 0, 0), (0, 0, 255)
AMBER = (0xFF, 0xF3, 0xD6)  # behind the stand-in's label


@pytest.fixture(scope="module")
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, PROGRAMS)), None) or pytest.skip("needs Chromium")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=list(FLAGS))


@contextmanager
def opened(chromium, path, **options):
    """Fails on any console message, script error or request."""
    troubles = []
    with chromium.new_page(**options) as page:
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or troubles.append(request))
        page.goto(path.as_uri())
        yield page
    assert not troubles


def square(color):
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9"><path d="M0 0H9V9H0" fill="rgb{color}"/></svg>'
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def played(model, seed, *, seconds, **more):
    """Two steps. The model "jev" is a stand-in, right on three seeds of four, and less sure when it is wrong."""
    right = model != "jev" or seed % 4 > 0
    key, top = ("a", 0.9) if right else ("b", 0.6)
    odds = {"a": 1 - top, "b": 1 - top, key: top}
    step = Step({"seed": seed}, {"a": None, "b": None}, key, float(right), probabilities=odds, expected="a")
    fields = {
        "trajectory": (step, replace(step, state="later", expected=None)),
        "timeline": ({"at": seconds / 2}, {"at": seconds}),
        "frames": (square(RED), square(RED), square(BLUE)),
        "metrics": dict.fromkeys(PARTS, seconds / len(PARTS)),
        "source": "stand-in" if model == "jev" else "live",
        "answered_by": "open-model" if model == "jev" else model,
        "conditions": replace(CONDITIONS, model={"kind": "jev" if model == "jev" else "hf"}),
        "cost": None if model == "jev" else 0.001,
    }
    return episode(seed, float(right), model=model, seconds=seconds, keys="aa", **fields | more)


def store(results, episodes):
    (row,) = rows_of(episodes)
    job = Job(results, episodes[0], {})
    job.begin({row.key: [one.key for one in episodes]})
    for one in episodes:
        job.add(one, uuid.uuid4())
    job.end(row, [row], {})


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "results"
    store(folder, [played("big", seed, seconds=4.0) for seed in range(40)])
    store(folder, [played("jev", seed, seconds=1.0) for seed in range(40)])
    return folder


@pytest.fixture(scope="module")
def report(results):
    rows = read_rows([results])
    gate = against_model(rows, "big", parse_margins(["score:0.05", "steps:1"]))
    write_report(results / "report.html", rows, gate=as_json(gate))
    return results / "report.html"


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_every_view_has_its_figures_and_names_the_stand_in(chromium, report):
    with opened(chromium, report) as page:
        assert [section.get_attribute("id") for section in page.locator("section").all()] == VIEWS
        assert page.inner_text("body").count("stand-in") == 1 and "open-model for jev" in page.inner_text("header")
        assert all("jev*" in page.inner_text(f"#{view}") for view in VIEWS)
        names = texts(page, ".who")
        assert "jev*" in names and "jev" not in names and "stand-in" in page.title()

        assert texts(page, ".verdict") == ["regressed", "pass"] and "gate failed" in page.inner_text("header")
        score, difference, samples, seconds, _, _, cost = texts(page, ".scores tbody tr:last-child td.n")
        assert (score, samples, seconds, cost) == ("0.750 [0.588, 0.873]", "40", "1 s 4× faster", "unknown")
        assert difference.startswith("-0.250")
        track, point = (page.locator(part).last.bounding_box() for part in (".track", ".track .shape"))
        assert point["x"] + point["width"] / 2 == pytest.approx(track["x"] + 0.75 * track["width"], abs=1.5)
        assert "unknown: jev*" in page.inner_text("#costs")
        assert texts(page, ".matrix tbody tr") == ["a 40", "a 30 10"]
        assert texts(page, "#escalation tbody tr")[-2:] == ["none 0% 40 75.0%", "0.61 25% 30 100.0%"]
        assert texts(page, ".parts dd")[-2:] == ["200 ms -600 ms", "1 s -3 s"]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 360)])
def test_it_fits_the_window_and_follows_its_colours(chromium, report, scheme, width):
    with opened(chromium, report, color_scheme=scheme, viewport={"width": width, "height": 800}) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == width
        corner = Image.open(io.BytesIO(page.screenshot())).convert("L").getpixel((0, 0))
        assert (corner < 128) == (scheme == "dark")
        plot, muted = "document.querySelector('.plot text')", "document.querySelector('.lead')"
        assert page.evaluate(f"getComputedStyle({plot}).fill") == page.evaluate(f"getComputedStyle({muted}).color")


def test_the_replay_runs_each_model_on_its_own_clock(chromium, report):
    with opened(chromium, report) as page:
        assert texts(page, ".options li") == [
            *("a chosen ✓ expected 90.0%", "b 10.0%"),
            *("a ✓ expected 40.0%", "b chosen 60.0%"),
        ]
        page.fill("#time", "1.5")
        assert texts(page, ".status") == ["Step 1 of 2", "Score 0 after 2 steps · done"]
        assert texts(page, ".clock") == ["1.50 s", "1.00 s"]
        assert [image.get_attribute("src") for image in page.locator(".side img").all()] == [square(RED), square(BLUE)]
        page.click("#forward")
        assert texts(page, ".status") == ["Step 2 of 2"] * 2

        page.select_option("#seed", index=1)
        page.select_option("#speed", "20")
        page.click("#play")
        page.locator(".side.over").nth(1).wait_for()
        assert texts(page, ".status") == ["Score 1 after 2 steps · done"] * 2
        assert texts(page, "#seed option")[9:11] == ["9", "12 (scores differ)"]


def test_the_escalation_curve_of_a_hybrid(chromium, tmp_path):
    own = [played("jev", seed, seconds=1.0) for seed in range(40)]
    own = [replace(one, trajectory=one.trajectory[:1], steps=1, calls=one.calls[:1]) for one in own]
    step = replace(own[1].trajectory[0], by="chat", probabilities=None)
    llm = {"model": "llm", "conditions": replace(CONDITIONS, model={"kind": "llm"}), "answered_by": HOSTILE}
    chat = [episode(seed, trajectory=(replace(step, state={"seed": seed}),), **llm) for seed in range(40)]
    own_row, chat_row = rows_of([*own, *chat])
    write_report(tmp_path / "report.html", [own_row, replace(chat_row, custom_endpoint=True)])
    with opened(chromium, tmp_path / "report.html") as page:
        assert [line.split()[1:3] for line in texts(page, "#escalation tbody tr")[:2]] == [
            ["0%", "75.0%"],
            ["25%", "100.0%"],
        ]
        assert texts(page, "#escalation tbody tr")[-1].startswith("llm† alone")
        assert "predicted" in page.text_content("#escalation .plot")
        assert page.locator("#escalation .plot [style*='opacity: 0.18']").count() == 1  # the band
        (answer,) = texts(page, "h1 + .answer")
        assert answer.startswith("On game, jev* is worse than llm†") and f"{AS_TEXT} for llm" in page.inner_text(
            "header"
        )
        assert "which would take about 170 samples" in page.inner_text("#escalation")


def test_the_profile_compares_settings_and_earlier_runs(chromium, s1a, project):
    for seconds, variant in ((1.0, ""), (2.0, ""), (6.0, "batch=off")):
        store(project.path / "results", [played("big", 0, seconds=seconds, variant=variant)])
    assert s1a("report").json["report"] == "report.html"
    with opened(chromium, project.path / "report.html") as page:
        assert texts(page, ".parts div:last-child dd") == ["1 s", "2 s +1 s", "6 s +5 s"]
        assert texts(page, "#profile h3") == ["game"] and texts(page, "#profile code")[-1] == "batch=off"


def test_a_difference_names_its_reference_where_runs_had_other_rules(chromium, tmp_path):
    reworded = replace(CONDITIONS, settings={"rules": "Pick another."})
    for model, conditions in (("a", CONDITIONS), ("b", CONDITIONS), ("c", reworded), ("d", reworded)):
        store(tmp_path, [episode(model=model, conditions=conditions)])
    write_report(tmp_path / "report.html", read_rows([tmp_path]))
    with opened(chromium, tmp_path / "report.html") as page:
        differences = texts(page, "[data-name=Difference]")
        assert texts(page, "#scores h3") == ["game compared with a"]
        assert ["from c" in text for text in differences] == [False, False, False, True]
        assert differences[0] == differences[2] == "reference"


def test_a_ticket_and_a_reply_stay_text_everywhere(chromium, project, s1a, jev_server):
    project.use_benchmarks(cassettes=False)
    project.use_jev(jev_server)
    project.delenv("PYTEST_ADDOPTS")
    tickets = [
        {"id": n, "title": f"{HOSTILE}{n}", "description": "x", "label": ["a", HOSTILE][n % 2]} for n in range(4)
    ]
    project.write("tickets.jsonl", "\n".join(map(json.dumps, tickets)))
    answer = picking(lambda state, question: list(question["criteria"])[-1])
    jev_server.respond = lambda r: answer(r) | {"model": HOSTILE} if jev_server.requests[1:] else Raw(400, HOSTILE)
    run = project.run("benchmarks/ticket_router", "--model=jev", "--s1a-data=tickets.jsonl", "--s1a-html=report.html")
    assert run.rows[0]["errors"] == 1

    with opened(chromium, project.path / "report.html") as page:
        for view in ("header", "#scores", "#replay"):
            assert AS_TEXT in page.inner_text(view), view
        assert (page.locator("script").count(), page.locator("img[src=x]").count()) == (2, 0)
        assert "\x1b" not in page.content() and "\u202e" not in page.content()
        assert "jev†" in texts(page, ".who") and "jev" not in texts(page, ".who")
    terminal, markdown, table = (s1a("table", f"--format={form}").out for form in ("terminal", "markdown", "csv"))
    assert not {"\x1b", "\u202e"} & set(run.text + terminal + markdown + table)
    assert "&lt;/script&gt;" in markdown and "<script" not in markdown and "<img" not in markdown
    assert next(csv.DictReader(io.StringIO(table)))["answered_by"] == f"'{AS_TEXT}"
    assert s1a("replay").status == 0


def test_a_picture_can_be_no_address(chromium, tmp_path):
    store(tmp_path, [played("big", 0, seconds=1.0, frames=("other.png",) * 3)])
    write_report(tmp_path / "report.html", read_rows([tmp_path]))
    with opened(chromium, tmp_path / "report.html") as page:
        assert texts(page, ".status") == ["Step 1 of 2"] and not page.is_visible(".side img")


def test_the_page_does_not_grow_with_the_episodes(results, report, tmp_path):
    def widened(row):
        outcomes = (replace(row.outcomes[n % 40], seed=n, samples={str(n): n % 2}) for n in range(5000))
        return replace(row, outcomes=tuple(outcomes))

    write_report(tmp_path / "large.html", [widened(row) for row in read_rows([results])])
    assert "10,000 episodes" in (tmp_path / "large.html").read_text(encoding="utf-8")
    assert (tmp_path / "large.html").stat().st_size < 1.1 * report.stat().st_size


def test_report_takes_the_verdicts_from_a_runs_json(project, s1a, results):
    rows = read_rows([results])
    run = {"format": 1, "rows": [{"job_dir": row.job_dirs[0]} for row in rows]}
    project.write("run.json", json.dumps(run | as_json(against_model(rows, "big", parse_margins(["score:0"])))))
    assert s1a("report", "run.json", "-o", "out/page.html").json["episodes"] == 80
    assert "The gate failed" in (project.path / "out/page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["report", "-o", "run.json"], 2, ".html"),
        (["report", "-o", "taken/report.html"], 1, "Can't write"),
        (["report", "--against=bog"], 2, 'Did you mean "big"'),
        (["report", "nowhere"], 1, "nowhere"),
        (["replay", "-o", "report.html"], 2, ".gif"),
        (["replay", "--seed=40"], 2, "0 to 39"),
        (["replay", "--model=big,rule"], 2, "didn't play"),
        (["replay", "--scenario=gam"], 2, 'Did you mean "game"'),
    ],
)
def test_refusals(project, s1a, results, words, status, message):
    project.write("taken", "")
    assert s1a(words[0], results, *words[1:]).is_refusal(status, message)


def test_the_gif_runs_each_model_on_its_own_clock(project, s1a, results):
    said = s1a("replay", results, "--model=jev,big", "--seed=4", "--speed=4", "-o", "pair.gif")
    assert said.json["models"] == ["jev (stand-in)", "big"]

    def shows(image, side, color):
        half = image.crop((side * image.width // 2, 0, (side + 1) * image.width // 2, image.height)).convert("RGB")
        return sum(count for count, found in half.getcolors(256) if math.dist(found, color) < 8) > 2000

    clock, ended = 0, {}
    with Image.open(project.path / "pair.gif") as gif:
        for number in range(gif.n_frames):
            gif.seek(number)
            assert shows(gif, 0, AMBER) and not shows(gif, 1, AMBER)
            ended = {side: clock for side in (0, 1) if shows(gif, side, BLUE)} | ended
            clock += gif.info["duration"]
    assert ended == {0: 300, 1: 1000}


def test_a_long_episode_ends_no_sooner_for_being_cut(chromium, tmp_path):
    long = played("big", 0, seconds=400.0, frames=())
    store(
        tmp_path, [replace(long, trajectory=long.trajectory * 200, timeline=tuple({"at": n + 1} for n in range(400)))]
    )
    write_report(tmp_path / "report.html", read_rows([tmp_path]))
    with opened(chromium, tmp_path / "report.html") as page:
        page.fill("#time", "350")
        assert texts(page, ".status") == ["Step 300 of 400"] and "first 300 steps" in page.inner_text(".note")


def test_the_report_shows_an_agents_conversation_as_text(chromium, lights):
    lights.chat.respond = lambda request: chat_reply(text=HOSTILE)
    lights.run("--model=llm", "-k", "kitchen", "--s1a-html=report.html")
    with opened(chromium, lights.project.path / "report.html") as page:
        assert page.locator("#seed").inner_text() == "light-kitchen"
        said = page.locator(".conversation dd").all_text_contents()
        assert said == ["switch", GOOD, "Light the kitchen", AS_TEXT, "0 (done, 0 steps)", "The lights are {}."]
        assert "Decision" not in page.locator("#scores").inner_text()
