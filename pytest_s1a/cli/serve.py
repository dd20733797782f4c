"""Put an in-process decision model behind Jev's wire protocol."""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

from pytest_s1a.cli import listening
from pytest_s1a.core.model_names import HF
from pytest_s1a.core.text import printable

DEFAULT_PORT = 8137


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=HF, help="any that runs in this process (default: %(default)s)")
    listening.add_address(parser, DEFAULT_PORT)


def run(args: argparse.Namespace) -> int:
    import uvicorn

    from pytest_s1a.models.registry import Registry
    from pytest_s1a.serve.systemone import create_app

    registry = Registry.load(Path.cwd())
    settings = registry.settings(args.model)
    # Bound first, so that a port in use is reported before a long download.
    with listening.bind(args.host, args.port) as listener:
        backend = registry.backend(settings)
        app = create_app(backend, settings.name)
        listener.listen()
        if not listening.is_loopback(listener):
            print("Warning: this server asks for no key. Whoever reaches the address can use it.", file=sys.stderr)
        url = f"{listening.origin(listener)}/v1/systemone"
        print(f"Serving {printable(settings.name)} at {url}", file=sys.stderr, flush=True)
        for note in getattr(backend, "notes", ()):
            print(f"Note: {printable(note)}", file=sys.stderr, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none")).run([listener])
    return 0
