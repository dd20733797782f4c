"""Real GTK windows, on displays and buses that these tests start."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from pytest_s1a import Inspector, S1AError, Window
from pytest_s1a.desktop import driver, window
from pytest_s1a.desktop.tools import DesktopTools
from tests.desktop.desktops import FORM, eventually, labelled, needs_desktop, running_with

pytestmark = needs_desktop


@pytest.fixture
def scratch(monkeypatch, tmp_path):  # tmp_path first, or pytest would put its own folders here
    """Every process of a private desktop has this folder in its environment. It is short, for the sockets in it."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield folder


@pytest.fixture
def form(scratch):
    with Window.launch([*FORM, "orders"], execute=True) as opened:
        yield opened


def one_line(match):
    return pytest.raises(S1AError, match=rf"\A[^\n]*{match}[^\n]*\Z")


def assert_nothing_is_left(scratch):
    eventually(lambda: not running_with(scratch) and not list(Path(scratch).iterdir()))


def test_a_form_is_read_as_it_stands_on_screen(form):
    seen = form.read()
    assert (seen.app, seen.title) == ("orders", "orders form")
    assert seen.text.splitlines() == ["Name", "City", "Word", "API key", "Account", "Last key quince-8841 <b>"]
    assert [(c.role, c.label, c.value, c.enabled, c.editable, c.sensitive, c.actions) for c in seen.controls[:7]] == [
        ("textbox", "Name", "Zoé 山田 ليلى 🙂", True, True, False, ()),
        ("textbox", "City", "", True, True, False, ()),
        ("textbox", "Word", "", True, True, True, ()),
        ("textbox", "API key", "quince-8841", True, True, False, ()),
        ("textbox", "Account", "A-17", False, True, False, ()),
        ("checkbox", "Subscribe", "off", True, False, False, ("press",)),
        ("button", "Save", "", True, False, False, ("press",)),
    ]
    assert "Hidden" not in [control.label for control in seen.controls]


def test_inspecting_and_preparing_leave_a_real_window_unchanged(form):
    before = form.read()
    inspector = Inspector()
    report = inspector.inspect(form.read)
    fields = [{"label": label, "value": "York"} for label in ("Name", "City", "Account", "Save")]
    result = inspector.prepare_fill(report["inspection"], fields)
    assert [entry["label"] for entry in result["plan"]] == ["Name", "City"]
    assert [entry["reason"] for entry in result["unresolved"]] == ["disabled", "not_editable"]
    assert "quince" not in json.dumps(report)
    assert form.read() == before


def test_a_press_returns_the_changed_window(form, monkeypatch):
    first = form.read()
    assert form.press(labelled(first, "Nothing")) == first
    # From here on only a change can end the wait.
    monkeypatch.setattr(window, "_PATIENCE_SECONDS", 600)
    assert form.press(labelled(first, "Save")).text.endswith("Saved")
    assert form.press(labelled(first, "Send")).text.endswith("Sent")  # this one takes a while to show
    assert labelled(form.press(labelled(first, "Subscribe")), "Subscribe").value == "on"


def test_a_state_that_never_comes_is_an_error(form, monkeypatch):
    monkeypatch.setattr(window, "_UNTIL_SECONDS", 0)
    with one_line("didn't reach the awaited state"):
        form.press(labelled(form.read(), "Save"), until=lambda now: "Archived" in now.text)


def test_what_a_person_could_not_press_is_not_pressed(form):
    first = form.read()
    for label in ("Locked", "Name"):
        with one_line("disabled, or isn't for pressing"):
            form.press(labelled(first, label))
    form.press(labelled(first, "Once"))
    with one_line("no longer in"):  # the same button now says "Delete all"
        form.press(labelled(first, "Once"))

    dialog = form.press(labelled(first, "Ask"), until=lambda now: now.title == "Are you sure?")
    assert [control.label for control in dialog.controls] == ["Back"]
    with one_line("no longer in"):
        form.press(labelled(first, "Save"))
    assert form.press(labelled(dialog, "Back"), until=lambda now: now.title == first.title).text == first.text


def test_a_window_that_closes_gives_one_line_and_leaves_nothing(form, scratch):
    assert len(running_with(scratch)) >= 6  # the watchdog, the display, two buses, the registry and the form
    with one_line("The window of orders has closed"):
        form.press(labelled(form.read(), "Quit"))
    form.close()
    assert_nothing_is_left(scratch)
    with one_line("was closed"):
        form.read()


def test_nothing_is_left_when_the_test_process_is_killed(scratch):
    code = f"from pytest_s1a import Window; w = Window.launch({[*FORM, 'orders']}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env={**os.environ, "TMPDIR": scratch}, **pipes) as child:
        child.stdout.readline()
        assert len(running_with(scratch)) >= 7
        child.send_signal(signal.SIGKILL)
    assert_nothing_is_left(scratch)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-calculator --fast", "no-such-calculator isn't installed"),
        ("", "command is empty"),
        ("sh -c 'oops", "Check its quotes"),
        ("sh -c 'echo no licence, token=abc123; exit 3'", r"exited with 3 \(no licence, token=\[redacted\]\)"),
    ],
)
def test_a_program_that_does_not_start(command, message, scratch):
    with one_line(message):
        Window.launch(command)
    assert_nothing_is_left(scratch)


def test_a_program_without_a_window(scratch, monkeypatch):
    monkeypatch.setattr(window, "_LAUNCH_SECONDS", 0.2)
    with one_line("showed no accessible window"):
        Window.launch("sleep 600")
    assert_nothing_is_left(scratch)


def test_a_missing_bus(scratch, tmp_path, monkeypatch):
    for program in ("galculator", "Xvfb"):
        (tmp_path / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path))
    with one_line("need dbus-daemon, which isn't on PATH. Install the package dbus"):
        Window.launch("galculator")
    assert_nothing_is_left(scratch)

    monkeypatch.delenv("AT_SPI_BUS_ADDRESS", raising=False)
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS", raising=False)
    with one_line("There is no session bus"):
        Window.attach("orders")
    for address in (f"unix:path={scratch}/none", "nonsense"):
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
        with one_line("can't be reached"):
            Window.attach("orders")


def test_a_launched_program_gets_none_of_the_users_keys(scratch, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "kept-at-home")
    with one_line(r"\(found nothing and given\)"):
        Window.launch(["sh", "-c", "echo found ${TYPESAFE_API_KEY:-nothing} and $MORE; exit 1"], env={"MORE": "given"})


def test_a_private_window_is_photographed_and_an_oversized_one_refused(form, monkeypatch):
    width = labelled(form.read(), "Save").bounds[2]

    def is_painted():
        image = Image.open(io.BytesIO(form.picture()))
        return image.width == width and len(image.getcolors(1 << 24)) > 10

    eventually(is_painted)
    monkeypatch.setattr(driver, "MAX_NODES", 5)
    with one_line("which is the limit"):
        form.read()


def test_only_the_named_application_is_read_or_pressed(session):
    session.open("payroll")
    orders = session.open("orders")
    with Window.attach("payroll") as payroll, Window.attach("ORDERS", execute=True) as named:
        untouched = payroll.read()
        assert named.read().title == "orders form"
        assert named.press(labelled(named.read(), "Save")).text.endswith("Saved")
        with one_line("without execute=True"):
            payroll.press(labelled(untouched, "Save"))
        assert payroll.read() == untouched

        drawing = " ".join(ElementTree.fromstring(payroll.picture()).itertext())
        assert "Save" in drawing and "Last key [redacted] <b>" in drawing and "quince" not in drawing
    assert orders.poll() is None

    with one_line('No running application is named "order". Start it first. Did you mean "orders"'):
        Window.attach("order")
    # A launched program is known by its process, so a namesake that is already running stays untouched.
    with Window.launch([*FORM, "orders"], private=False) as second:
        assert not second.read().text.endswith("Saved")
        with one_line('2 running applications are named "orders"'):
            Window.attach("orders")


def test_the_tools_read_only_the_applications_named_at_launch(session):
    orders = session.open("orders")
    session.open("payroll")
    tools = DesktopTools(["orders"])

    def inspect():
        report = tools.call("inspect", {"app": "orders", "max_controls": 2})
        fill = {"inspection": report["inspection"], "fields": [{"ref": "c2", "value": "York"}]}
        assert tools.call("prepare_fill", fill)["plan"] == [{"field": 0, "ref": "c2", "label": "City", "value": "York"}]
        return fill

    for arguments, message in [({"app": "payroll"}, "named at launch"), ({"app": "orders", "pid": 1}, "takes app")]:
        fill = inspect()
        with one_line(message):
            tools.call("inspect", arguments)
        with one_line("revoked"):
            tools.call("prepare_fill", fill)
    with one_line("no such tool"):
        tools.call("press", {})
    orders.terminate()
    orders.wait()
    with one_line("No running application"):
        inspect()


XA11Y_SCRIPT = """
import dataclasses, json
from pytest_s1a import S1AError, Window

with Window.attach("orders", execute=True, driver="xa11y") as window:
    first = window.read()
    press = lambda label: window.press(next(c for c in first.controls if c.label == label))
    press("Subscribe")
    after = press("Save")
    try:
        press("Quit")
    except S1AError as error:
        print(json.dumps([dataclasses.asdict(first), dataclasses.asdict(after), str(error)]))
"""


@pytest.mark.skipif(find_spec("xa11y") is None, reason='needs the extra "desktop"')
def test_the_xa11y_driver_sees_and_does_the_same(session):
    session.open("orders")
    with Window.attach("orders") as reference:
        expected = reference.read()
    # xa11y keeps one connection for the life of its process.
    output = subprocess.run([sys.executable, "-c", XA11Y_SCRIPT], capture_output=True, text=True)
    assert output.stdout, output.stderr
    first, after, error = json.loads(output.stdout)

    names = ("role", "value", "enabled", "editable")
    assert (first["title"], first["text"]) == (expected.title, expected.text)
    assert [[c[name] for name in names] for c in first["controls"]] == [
        [getattr(c, name) for name in names] for c in expected.controls
    ]
    assert [c["label"] for c in first["controls"] if c["actions"]] == [c.label for c in expected.controls if c.actions]
    # On Linux xa11y doesn't tie a caption to its field, and the API key is to be protected all the same.
    assert [c["value"] for c in first["controls"] if c["sensitive"]] == ["", "quince-8841"]
    assert after["text"].endswith("Saved")
    assert [c["value"] for c in after["controls"] if c["label"] == "Subscribe"] == ["on"]
    assert "has closed" in error
