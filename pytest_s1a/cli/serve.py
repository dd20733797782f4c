"""Put an in-process decision model behind Jev's wire protocol."""

from __future__ import annotations

import argparse
import contextlib
import ipaddress
import socket
import sys
from pathlib import Path

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_names import HF
from pytest_s1a.core.text import printable

DEFAULT_PORT = 8137


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=HF, help="any that runs in this process (default: %(default)s)")
    parser.add_argument("--port", type=_port, default=DEFAULT_PORT, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    import uvicorn

    from pytest_s1a.models.registry import Registry
    from pytest_s1a.servers.systemone import create_app

    registry = Registry.load(Path.cwd())
    settings = registry.settings(args.model)
    # Bound first, so that a port in use is reported before a long download.
    with _bind(args.host, args.port) as listener:
        backend = registry.backend(settings)
        app = create_app(backend, settings.name)
        listener.listen()
        host, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(host).is_loopback:
            print("Warning: this server asks for no key. Whoever reaches the address can use it.", file=sys.stderr)
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1/systemone"
        print(f"Serving {printable(settings.name)} at {url}", file=sys.stderr, flush=True)
        for note in getattr(backend, "notes", ()):
            print(f"Note: {printable(note)}", file=sys.stderr, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none")).run([listener])
    return 0


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"a port is a number from 0 to 65535, not {text!r}")
    return int(text)


def _bind(host: str, port: int) -> socket.socket:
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
