"""The driver for Windows and macOS, on xa11y. It also runs on Linux, where it is tested."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import xa11y

from pytest_s1a.core.errors import HarnessError, SetupError
from pytest_s1a.core.text import printable
from pytest_s1a.desktop.driver import LABEL, PRESS, TEXTBOX, TOGGLE, Application, Gone, Node, without_bullets
from pytest_s1a.desktop.observation import Control

_ROLES = {
    "switch": TOGGLE,
    "check_box": "checkbox",
    "radio_button": "radio",
    "menu_item": "menuitem",
    "combo_box": "combobox",
    "spin_button": "spinbutton",
    "progress_bar": "progressbar",
    "scroll_bar": "scrollbar",
    "static_text": LABEL,
    "text_field": TEXTBOX,
    "text_area": TEXTBOX,
}
# xa11y has no role for a password field: these are the platforms' own words for it, in an element's raw data.
_PASSWORD_MARKS = ("password text", "AXSecureTextField")
_FAR_OFF_SCREEN = -1_000_000


class Xa11yDriver:
    """xa11y talks to the desktop of this process, and can't be pointed at another."""

    def close(self) -> None:
        pass

    def applications(self) -> list[Application]:
        try:
            return [Application(app.name, app.pid, app) for app in xa11y.App.list()]
        except xa11y.XA11yError as error:
            raise SetupError(
                f"The desktop's accessibility interface can't be reached ({printable(str(error), 200)}). "
                "Run this in a desktop session; on macOS, allow the terminal under Privacy & Security, Accessibility."
            ) from None

    def windows(self, application: Application) -> list[Node]:
        with _translated_errors():
            return _nodes(application.handle.windows(), parent_id="")

    def children(self, node: Node) -> list[Node]:
        # xa11y calls the items of a closed GTK menu visible; only their place, far off the screen, tells.
        with _translated_errors():
            return [child for child in _nodes(node.handle.children(), node.control.id) if _is_placed(child.control)]

    def press(self, node: Node) -> bool:
        with _translated_errors():
            try:
                node.handle.press() if PRESS in node.handle.actions else node.handle.toggle()
            except xa11y.ActionNotSupportedError:
                return False
        return True


@contextlib.contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (xa11y.PlatformError, xa11y.SelectorNotMatchedError):
        raise Gone from None
    except xa11y.XA11yError as error:
        raise HarnessError(f"The window can't be read: {printable(str(error), 200)}") from None


def _nodes(elements: list[Any], parent_id: str) -> list[Node]:
    # `stable_id` is optional on Windows and macOS, and not unique there, so the place in the tree is part of the id.
    return [
        _node(element, f"{parent_id}/{place}{_last_part(element.stable_id)}")
        for place, element in enumerate(elements)
        if element.visible
    ]


def _last_part(stable_id: str | None) -> str:
    return f":{stable_id.rpartition('/')[2]}" if stable_id else ""


def _node(element: Any, native_id: str) -> Node:
    role = _ROLES.get(element.role, element.role)
    is_password = any(
        mark in _PASSWORD_MARKS or ("password" in key.lower() and mark is True) for key, mark in element.raw.items()
    )
    value = element.value or ""
    if role in ("checkbox", "radio"):
        value = element.checked or ""
    elif role == TOGGLE:
        value = "on" if element.checked == "on" else ""
    pressable = role not in (TEXTBOX, "spinbutton") and not {PRESS, "toggle"}.isdisjoint(element.actions)
    box = element.bounds
    control = Control(
        native_id,
        role,
        element.name or (element.description if pressable or role == TEXTBOX else "") or "",
        without_bullets(value) if is_password else value,
        enabled=element.enabled,
        editable=element.editable,
        sensitive=is_password,
        actions=[PRESS] if pressable else [],
        bounds=(box.x, box.y, box.width, box.height) if box else None,
    )
    return Node(control, element, modal=element.modal, active=element.active)


def _is_placed(control: Control) -> bool:
    return control.bounds is None or control.bounds[0] > _FAR_OFF_SCREEN
