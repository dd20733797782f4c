"""The Linux driver: AT-SPI's objects as nodes."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from enum import IntFlag
from typing import Any, NamedTuple

from pytest_s1a.core.errors import HarnessError, SetupError
from pytest_s1a.desktop.bus import Address, Bus, BusCall, ElementGone
from pytest_s1a.desktop.driver import (
    BUTTON_ROLES,
    LABEL,
    MAX_NODES,
    PRESS,
    TEXTBOX,
    TOGGLE,
    TOO_LARGE,
    Application,
    Gone,
    Node,
    without_bullets,
)
from pytest_s1a.desktop.observation import Control, Refused

_SIBLINGS_AT_ONCE = 100
_NAME_SECONDS = 3.0  # for each application on the desktop: a frozen stranger mustn't hold up the search for long
_REGISTRY = ("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")
_BUS = ("org.freedesktop.DBus", "/org/freedesktop/DBus")
_ACCESSIBLE, _ACTION, _COMPONENT, _TEXT, _VALUE = (
    f"org.a11y.atspi.{name}" for name in ("Accessible", "Action", "Component", "Text", "Value")
)
_PROPERTIES = "org.freedesktop.DBus.Properties"
_LABELLED_BY = 2
_SCREEN_COORDINATES = 0
_PRESS_ACTIONS = ("click", "press", "toggle", "activate", "jump")
_ROLES = {
    "push button": "button",
    "toggle button": TOGGLE,
    "switch": "checkbox",
    "check box": "checkbox",
    "check menu item": "checkbox",
    "radio button": "radio",
    "radio menu item": "radio",
    "menu item": "menuitem",
    "combo box": "combobox",
    "page tab": "tab",
    "spin button": "spinbutton",
    "progress bar": "progressbar",
    "scroll bar": "scrollbar",
    "static": LABEL,
    **dict.fromkeys(("text", "entry", "editbar", "password text"), TEXTBOX),
}


class _State(IntFlag):
    ACTIVE = 1 << 1
    CHECKED = 1 << 4
    EDITABLE = 1 << 7
    MODAL = 1 << 16
    PRESSED = 1 << 20
    SENSITIVE = 1 << 24  # AT-SPI's word for enabled
    SHOWING = 1 << 25


class _Handle(NamedTuple):
    address: Address
    child_count: int


class AtspiDriver:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._bus = Bus(environment)
        # An object's role and interfaces stay as they are, and asking again would be a third of every read.
        self._kinds: dict[Address, tuple[str, list[str]]] = {}

    def close(self) -> None:
        self._bus.close()

    def applications(self) -> list[Application]:
        try:
            addresses = self._call(_REGISTRY, _ACCESSIBLE, "GetChildren")
        except Gone:
            raise SetupError("The accessibility bus has no registry of applications. Install at-spi2-core.") from None
        found = []
        for address in addresses:
            with contextlib.suppress(Gone, HarnessError):
                pid = self._call(_BUS, _BUS[0], "GetConnectionUnixProcessID", "s", address[0])
                _, name = self._bus.ask(
                    BusCall(address, _PROPERTIES, "Get", "ss", (_ACCESSIBLE, "Name")), _NAME_SECONDS
                )
                found.append(Application(name, pid, address))
        return found

    def windows(self, application: Application) -> list[Node]:
        # The role "window" is AT-SPI's for pop-ups, such as a tooltip. Others are frames, dialogs and alerts.
        return [node for node in self._children(application.handle) if node.control.role != "window"]

    def children(self, node: Node) -> list[Node]:
        address, count = node.handle
        if count > MAX_NODES:  # a spreadsheet would try to list a billion cells
            raise Refused(TOO_LARGE)
        return self._children(address) if count else []

    def press(self, node: Node) -> bool:
        address = node.handle.address
        try:
            return bool(self._call(address, _ACTION, "DoAction", "i", self._press_action(address) or 0))
        except ElementGone:
            return False

    def _children(self, parent: Address) -> list[Node]:
        # An embedded window belongs to another application, which nobody named.
        own = [child for child in self._call(parent, _ACCESSIBLE, "GetChildren") if child[0] == parent[0]]
        nodes = []
        for start in range(0, len(own), _SIBLINGS_AT_ONCE):
            siblings = own[start : start + _SIBLINGS_AT_ONCE]
            with self._bus.fetching(call for address in siblings for call in self._likely_calls(address)):
                for address in siblings:
                    with contextlib.suppress(ElementGone):  # it went between being listed and being read
                        if node := self._node(address):
                            nodes.append(node)
        return nodes

    def _likely_calls(self, address: Address) -> list[BusCall]:
        """What was on screen once probably still is."""
        if address not in self._kinds:
            return [_state_of(address)]
        extents = [_extents_of(address)] if _COMPONENT in self._kinds[address][1] else []
        return [_state_of(address), _properties_of(address), *extents]

    def _node(self, address: Address) -> Node | None:
        state = _State(self._bus.ask(_state_of(address))[0])
        if _State.SHOWING not in state:
            return None
        if address not in self._kinds:
            role_name = self._call(address, _ACCESSIBLE, "GetRoleName")
            self._kinds[address] = role_name, self._call(address, _ACCESSIBLE, "GetInterfaces")
        role_name, interfaces = self._kinds[address]
        role = _ROLES.get(role_name, role_name)
        properties = self._bus.ask(_properties_of(address))
        value = self._value(address, role, state, interfaces)
        is_password = role_name == "password text"
        # Activating a field submits its form, which is no press of the field.
        is_field = role in (TEXTBOX, "spinbutton")
        pressable = (
            _ACTION in interfaces and not is_field and (role in BUTTON_ROLES or self._press_action(address) is not None)
        )
        label = properties["Name"][1]
        if not label and (is_field or pressable):
            label = self._label_beside(address) or properties["Description"][1]
        control = Control(
            address[1],
            role,
            label,
            without_bullets(value) if is_password else value,
            enabled=_State.SENSITIVE in state,
            editable=_State.EDITABLE in state,
            sensitive=is_password,
            actions=[PRESS] if pressable else [],
            bounds=self._bounds(address) if _COMPONENT in interfaces else None,
        )
        handle = _Handle(address, properties["ChildCount"][1])
        return Node(control, handle, modal=_State.MODAL in state, active=_State.ACTIVE in state)

    def _value(self, address: Address, role: str, state: _State, interfaces: list[str]) -> str:
        is_on = bool(state & (_State.CHECKED | _State.PRESSED))
        if role in ("checkbox", "radio"):
            return "on" if is_on else "off"
        if role == TOGGLE:
            return "on" if is_on else ""
        if _TEXT in interfaces and role not in BUTTON_ROLES:
            # U+FFFC stands for a child, which is read in its own turn.
            return str(self._call(address, _TEXT, "GetText", "ii", 0, -1)).replace("\ufffc", "")
        if _VALUE in interfaces:
            return f"{self._call(address, _PROPERTIES, 'Get', 'ss', _VALUE, 'CurrentValue')[1]:.15g}"
        return ""

    def _label_beside(self, address: Address) -> str:
        for relation, targets in self._call(address, _ACCESSIBLE, "GetRelationSet"):
            if relation == _LABELLED_BY and targets and targets[0][0] == address[0]:
                return str(self._call(targets[0], _PROPERTIES, "Get", "ss", _ACCESSIBLE, "Name")[1])
        return ""

    def _bounds(self, address: Address) -> tuple[int, int, int, int] | None:
        try:
            x, y, width, height = self._bus.ask(_extents_of(address))
        except ElementGone:  # or it doesn't know its place, which is no reason to lose it
            return None
        return x, y, width, height

    def _press_action(self, address: Address) -> int | None:
        # GetActions would be one call, but it gives translated names.
        _, count = self._call(address, _PROPERTIES, "Get", "ss", _ACTION, "NActions")
        names = (self._call(address, _ACTION, "GetName", "i", index).lower() for index in range(count))
        return next((index for index, name in enumerate(names) if name in _PRESS_ACTIONS), None)

    def _call(
        self, address: Address, interface: str, method: str, signature: str | None = None, *values: object
    ) -> Any:
        return self._bus.ask(BusCall(address, interface, method, signature, values))


def _state_of(address: Address) -> BusCall:
    return BusCall(address, _ACCESSIBLE, "GetState")


def _properties_of(address: Address) -> BusCall:
    return BusCall(address, _PROPERTIES, "GetAll", "s", (_ACCESSIBLE,))


def _extents_of(address: Address) -> BusCall:
    return BusCall(address, _COMPONENT, "GetExtents", "u", (_SCREEN_COORDINATES,))
