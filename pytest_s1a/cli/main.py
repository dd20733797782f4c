"""The `s1a` command. Each subcommand is a module here, imported only when it is the one that was asked for."""

from __future__ import annotations

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from pytest_s1a import __version__
from pytest_s1a.cli.arguments import Parser, UsageError
from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.text import printable

_DESCRIPTION = (
    "Measure how much of a chat model a decision model can replace. "
    "To try it without a key, run: s1a init helpdesk --tutorial"
)
_COMMANDS = {
    "audit": "say from logs or a table which chat calls a decision model can take",
    "init": "write a starter project: benchmarks, data, cassettes, settings and a CI workflow",
    "list": "list the project's scenarios and models",
    "run": "run one scenario's benchmark, and print its JSON",
    "decide": "put one choice to a model",
    "probe": "say from a file of labelled cases whether a task suits a decision model",
    "table": "print the table of one or more runs",
    "compare": "gate one saved run against another",
    "report": "write the report of one or more runs as one HTML file",
    "show": "print one episode's whole conversation, for two models side by side",
    "history": "print each row's score, dollars and seconds over saved runs",
    "replay": "write two models playing one seed as a GIF",
    "serve": "offer a local decision model over HTTP, through Jev's API",
    "proxy": "serve a hybrid in front of your chat provider, through OpenAI's or Anthropic's API",
}
_FAILED, _MISUSED, _INTERRUPTED = 1, 2, 130
# At Python's 700, the collector walks the imports, a log's calls or those in flight again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    words = list(sys.argv[1:] if argv is None else argv)
    parser = Parser(prog="s1a", description=_DESCRIPTION)
    parser.add_argument("--version", action="version", version=f"s1a {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f"pytest_s1a.cli.{name}")
            module.add_arguments(command)
    args = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows can't encode every ticket
    try:
        status = int(module.run(args))
        sys.stdout.flush()
    except S1AError as error:
        return _complain(str(error), _MISUSED if isinstance(error, UsageError) else _FAILED)
    except BrokenPipeError:  # as after `| head`; Python would fail once more when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILED
    except OSError as error:
        return _complain(f"{error.filename or args.command}: {error.strerror or error}.", _FAILED)
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _complain(message: str, status: int) -> int:
    print(f"s1a: {printable(message)}", file=sys.stderr)
    return status
