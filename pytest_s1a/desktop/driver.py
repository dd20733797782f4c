"""What a platform's accessibility interface has to offer, and how its tree becomes an Observation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pytest_s1a.desktop.observation import MAX_CONTROLS, Control, Observation, Refused
from pytest_s1a.desktop.redaction import names_a_secret

PRESS = "press"
# A busy window has a few thousand nodes, most of them boxes within boxes.
MAX_NODES = 20_000
TOO_LARGE = f"The window has more than {MAX_NODES:,} elements, which is the limit. Show less in it, then retry."

# Drivers translate their platform's roles into these, and pass on others as they are.
LABEL, TEXTBOX, TOGGLE = "label", "textbox", "toggle"
BUTTON_ROLES = frozenset({"button", TOGGLE, "checkbox", "radio", "link", "menu", "menuitem", "combobox"})
_CONTROL_ROLES = BUTTON_ROLES | {TEXTBOX, "slider", "spinbutton", "progressbar", "tab"}
_DECORATION_ROLES = frozenset({"scrollbar", "separator"})
# What toolkits give in place of a password's characters.
_BULLETS = "●•∙*"
_COLONS = (":", "：")


class Gone(Exception):
    """The element, or its whole application, is no longer there."""


@dataclass(frozen=True)
class Application:
    name: str
    pid: int | None
    handle: Any


@dataclass(frozen=True)
class Node:
    """An element on screen. `handle` is whatever its driver needs to reach it again."""

    control: Control
    handle: Any
    modal: bool = False
    active: bool = False


class Driver(Protocol):
    """Methods raise Gone, or an S1AError where the platform fails."""

    def applications(self) -> list[Application]: ...

    def windows(self, application: Application) -> list[Node]:
        """Its windows and dialogs on screen, the oldest first, without pop-ups such as tooltips."""

    def children(self, node: Node) -> list[Node]:
        """Those on screen."""

    def press(self, node: Node) -> bool:
        """False if the element refused."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Snapshot:
    observation: Observation
    window: Node
    nodes: dict[str, Node]  # by control id


def take_snapshot(driver: Driver, application: Application, captured_at: float) -> Snapshot:
    window = _front(driver.windows(application))
    lines: list[str] = []
    nodes: dict[str, Node] = {}
    controls: list[Control] = []
    caption = ""
    for node in _descendants(driver, window):
        control = node.control
        if control.role in _CONTROL_ROLES or control.actions or control.editable or control.sensitive:
            nodes[control.id] = node
            # The text before a nameless field is too weak a clue to label it by, but enough to be careful.
            is_field = control.editable or control.role == TEXTBOX
            is_suspect = is_field and not control.label and names_a_secret(caption)
            controls.append(replace(control, sensitive=True) if is_suspect else control)
            caption = ""
            if len(nodes) > MAX_CONTROLS:
                break  # the Observation refuses it
        elif line := (control.value or control.label).strip():
            # Redaction knows a name and its value on one line, and a window shows them in two elements.
            is_secret = caption.endswith(_COLONS) and names_a_secret(caption) and not line.endswith(_COLONS)
            lines.append(f"{lines.pop()} {line}" if is_secret else line)
            caption = line
    observation = Observation(
        application.name, window.control.label, "\n".join(lines), controls, captured_at=captured_at
    )
    return Snapshot(observation, window, nodes)


def without_bullets(password: str) -> str:
    """Bullets aren't the password, and protecting them would mask every list in the window."""
    return password if password.strip(_BULLETS) else ""


def _front(windows: list[Node]) -> Node:
    """An accessibility action reaches behind a modal dialog, where a person can't. So such a dialog is the window."""
    if not windows:
        raise Gone
    modal = [window for window in windows if window.modal]
    return modal[-1] if modal else next((window for window in windows if window.active), windows[0])


def _descendants(driver: Driver, window: Node) -> Iterator[Node]:
    """In reading order. Some toolkits list an element under two parents, or in a circle."""
    seen = {window.control.id}
    waiting = driver.children(window)[::-1]
    while waiting:
        node = waiting.pop()
        if node.control.id in seen or node.control.role in _DECORATION_ROLES:
            continue
        seen.add(node.control.id)
        if len(seen) > MAX_NODES:
            raise Refused(TOO_LARGE)
        yield node
        waiting += driver.children(node)[::-1]
