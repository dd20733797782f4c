"""The address that a command serves on."""

from __future__ import annotations

import argparse
import ipaddress
import socket
import sys

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.text import printable


def add_address(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--port", type=_port, default=port, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def origin(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"a port is a number from 0 to 65535, not {text!r}")
    return int(text)


def bind(host: str, port: int) -> socket.socket:
    if not host.strip():  # to a socket, no host means every address
        raise SetupError("--host is empty. Give an address, or leave the option out for 127.0.0.1.")
    # asyncio turns off Nagle's algorithm only for sockets that name their protocol; with it, a reply can wait 40 ms.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        if sys.platform != "win32":  # where the option would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, TypeError) as error:  # TypeError: a host name that can't be encoded
        listener.close()
        raise SetupError(
            f"Can't listen on {printable(host)}:{port} ({getattr(error, 'strerror', error)}). "
            "Give another --host or --port; --port 0 takes a free one."
        ) from None
    return listener
