"""`python -m tools.fuzz [--seconds N] [TARGET…]` leaves what it finds in results/fuzz/, and then exits 1."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.fuzz import TARGETS

ROOT = Path(__file__).parents[2]


def fuzz(name, seconds):
    """Whether nothing was found."""
    findings = ROOT / "results" / "fuzz" / name
    shutil.rmtree(findings, ignore_errors=True)
    findings.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "tools.fuzz.engine", name, str(seconds), scratch, str(findings)]
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "PYTHONPATH": str(ROOT)}  # no key, and nobody's settings
        done = subprocess.run(command, cwd=scratch, env=env, capture_output=True, text=True, errors="replace")
    inputs = re.search(r"^Done (\d+) ", done.stderr, re.MULTILINE)
    if not inputs:  # a hang, the memory's limit, or a fault of the target itself
        (findings / "stopped.txt").write_text(done.stderr[-20_000:])
    found = sorted(path.relative_to(ROOT).as_posix() for path in findings.glob("*.txt"))
    tried = f"{int(inputs[1]):,} inputs in {seconds} s" if inputs else "stopped early"
    print(f"{name}: {tried}, {len(found)} found", *found, sep="\n  ", flush=True)
    return not found


parser = argparse.ArgumentParser(prog="python -m tools.fuzz")
parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)} (default: all)")
parser.add_argument("--seconds", type=int, default=300, help="for each target (default: %(default)s)")
args = parser.parse_args()
if unknown := set(args.targets) - set(TARGETS):
    parser.error(f"unknown target {min(unknown)}")
clean = [fuzz(name, args.seconds) for name in args.targets or TARGETS]
sys.exit(not all(clean))
