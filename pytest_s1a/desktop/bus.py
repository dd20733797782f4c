"""Calls on Linux's accessibility bus, with jeepney."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from jeepney import DBusAddress, DBusErrorResponse, HeaderFields, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from pytest_s1a.core.errors import HarnessError, SetupError
from pytest_s1a.core.text import printable
from pytest_s1a.desktop.driver import Gone

Address = tuple[str, str]  # a connection's name on the bus, and an object's path

_CALL_SECONDS = 20.0
_APPLICATION_LEFT = ("org.freedesktop.DBus.Error.ServiceUnknown", "org.freedesktop.DBus.Error.NoReply")


class ElementGone(Gone):
    """The application is still there."""


class BusCall(NamedTuple):
    address: Address
    interface: str
    method: str
    signature: str | None = None
    arguments: tuple[object, ...] = ()


class Bus:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._connection = _connect(environment)
        self._fetched: dict[BusCall, Any] = {}

    def close(self) -> None:
        self._connection.close()

    def ask(self, call: BusCall, seconds: float = _CALL_SECONDS) -> Any:
        reply = self._fetched[call] if call in self._fetched else self._exchange([call], seconds)[call]
        try:
            return unwrap_msg(reply)[0]
        except DBusErrorResponse as error:
            raise (Gone if error.name in _APPLICATION_LEFT else ElementGone) from None

    @contextlib.contextmanager
    def fetching(self, calls: Iterable[BusCall]) -> Iterator[None]:
        """Make these calls in one round trip, for `ask` to use within the block.

        Each round trip waits for three processes to be scheduled, which on a busy machine is most of a read.
        """
        self._fetched = self._exchange(calls, _CALL_SECONDS)
        try:
            yield
        finally:
            self._fetched = {}

    def _exchange(self, calls: Iterable[BusCall], seconds: float) -> dict[BusCall, Any]:
        waiting: dict[int, BusCall] = {}
        replies: dict[BusCall, Any] = {}
        try:
            for call in calls:
                (name, path), serial = call.address, next(self._connection.outgoing_serial)
                target = DBusAddress(path, name, call.interface)
                self._connection.send(new_method_call(target, call.method, call.signature, call.arguments), serial)
                waiting[serial] = call
            while waiting:
                message = self._connection.receive(timeout=seconds)
                if answered := waiting.pop(message.header.fields.get(HeaderFields.reply_serial), None):
                    replies[answered] = message
        except TimeoutError:
            raise HarnessError(
                f"The application gave no answer for {seconds:.0f} s. It froze, or a press opened a dialog that "
                "blocks it. Look at its window, then retry."
            ) from None
        except OSError:
            raise HarnessError("The accessibility bus has stopped. Restart the desktop session, then retry.") from None
        return replies


def _connect(environment: Mapping[str, str]) -> Any:
    """The accessibility bus is a second one, whose address the session bus knows."""
    address, session = environment.get("AT_SPI_BUS_ADDRESS"), environment.get("DBUS_SESSION_BUS_ADDRESS")
    if not (address or session):
        raise SetupError(
            "There is no session bus (DBUS_SESSION_BUS_ADDRESS isn't set), so no window can be read. "
            "Run this in the desktop session of the application."
        )
    try:
        if not address:
            with open_dbus_connection(session, auth_timeout=_CALL_SECONDS) as connection:
                ask = new_method_call(DBusAddress("/org/a11y/bus", "org.a11y.Bus", "org.a11y.Bus"), "GetAddress")
                (address,) = unwrap_msg(connection.send_and_get_reply(ask, timeout=_CALL_SECONDS))
        return open_dbus_connection(address, auth_timeout=_CALL_SECONDS)
    except DBusErrorResponse as error:
        raise SetupError(f"The session has no accessibility bus ({error.name}). Install at-spi2-core.") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise SetupError(
            f"The bus at {printable(str(address or session))} can't be reached ({printable(str(error), 100)}). "
            "Run this in the desktop session of the application."
        ) from None
