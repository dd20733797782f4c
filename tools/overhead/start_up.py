"""The first answer, from the process's start to its exit, beside a pytest run that finds no test.

The empty run has the plugins that installing this package brings, except ours. The replay has the same, and ours.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from tools.overhead import contest
from tools.overhead.contest import ROOT, Row
from tools.overhead.logs import write_log

CALLS, REPEATS = 100, 7
PLUGINS = ("-pbenchmark", "-pxdist", "-panyio")
_NO_TESTS = 5  # pytest's exit status


def measure():
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as empty:
        env = contest.environment(folder) | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        empty_run = partial(seconds, env, empty, _NO_TESTS, "no tests ran", "pytest", "-q")
        dry_run = partial(seconds, env, folder, 0, f"100% of your {CALLS}", "pytest_s1a.cli", "audit", "--dry-run")
        replay = ("benchmarks/decisions", "--model=jev", "--s1a-http=replay", f"--s1a-results={folder}")
        commands = {
            "empty run": partial(empty_run, *PLUGINS),
            "empty run without plugins": empty_run,
            "empty run with ours too": partial(empty_run, *PLUGINS, "-ps1a"),
            "dry run": partial(dry_run, write_log(Path(folder, "plain.jsonl"), CALLS, priced=False)),
            "dry run with list prices": partial(dry_run, write_log(Path(folder, "priced.jsonl"), CALLS)),
            "decisions replay": partial(seconds, env, ROOT, 0, "1 passed", "pytest", "-q", *PLUGINS, "-ps1a", *replay),
        }
        contest.in_turns(commands, 1)  # writes the bytecode
        took = {name: median(runs) for name, runs in contest.in_turns(commands, REPEATS).items()}
    for name, value in took.items():
        yield Row(f"seconds, {name}", value)
    for name, most in (("dry run", 1.5), ("dry run with list prices", 1.5), ("decisions replay", 3)):
        yield Row(f"{name}, against the empty run", took[name] / took["empty run"], at_most=most)
        yield Row(f"{name}, against one without plugins", took[name] / took["empty run without plugins"])


def seconds(env, folder, status, result, *words):
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", *words], cwd=folder, env=env, capture_output=True, text=True)
    took = time.perf_counter() - started
    if done.returncode != status or result not in done.stdout:
        raise RuntimeError(f"{words} gave no {result!r}:\n{done.stdout}{done.stderr}")
    return took
