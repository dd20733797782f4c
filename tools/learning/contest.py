"""The audit beside jevstiller and tracer-llm: `make learning-peers ARGS="TABLE --unfamiliar OTHER_TABLE"`.

Each learns from the same two thirds of the rows, and gets the others and the unfamiliar texts afterwards. Ours goes
through `s1a audit --write`. The peers get the vectors of our encoder, and each one's script says how it is set up.
With 77 labels, tracer-llm takes about eight minutes of each run.
"""

from __future__ import annotations

import argparse
import csv
import json
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pytest_s1a.models.learnt.text import Text
from tools.browser_speed.installs import offline_variables, python_with
from tools.learning.table import default_encoder, encode, read_tables

PEERS = Path(__file__).with_name("peers")
MODULES = {"jevstiller": "with_jevstiller", "tracer-llm": "with_tracer"}

Rows = Sequence[tuple[str, str]]
Figures = tuple[float, float, float]  # the shares of fresh rows replaced and changed, and of unfamiliar texts decided


def audit(folder: Path, rows: Rows, *words: str) -> dict[str, Any]:
    with (folder / "rows.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    command = [sys.executable, "-m", "pytest_s1a.cli", "audit", "rows.csv", "--format", "json", *words]
    found = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False).stdout)
    return dict(found["sites"][0])


def ours(folder: Path, learnt: Rows, fresh: Rows, unfamiliar: Rows, margin: float) -> Figures:
    if audit(folder, learnt, "--margin", str(margin), "--write", "hybrid")["escalate_below"] is None:
        return 0, 0, 0
    # An audit wants labels that it knows, and these have no say in what is decided.
    labelled = [(text, learnt[at % len(learnt)][1]) for at, (text, _) in enumerate(unfamiliar)]
    known, other = (audit(folder / "hybrid", rows, "--model", "audited") for rows in (fresh, labelled))
    return known["replaceable"]["calls"], known["changed"], other["replaceable"]["calls"]


def peer(folder: Path, module: str, fresh: Rows, margin: float) -> Figures:
    command = [python_with("learning-peers", PEERS), PEERS / "run.py", module, str(margin)]
    subprocess.run(command, cwd=folder, env=offline_variables(folder), check=True)
    answers = np.array(json.loads((folder / "answers.json").read_bytes()))
    known, other = np.split(answers, [len(fresh)])
    is_changed = (known != "") & (known != [label for _, label in fresh])
    return (known != "").mean(), is_changed.mean(), (other != "").mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--unfamiliar", type=Path, required=True, help="a table of texts on other topics")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--margin", type=float, default=0.02)
    given = parser.parse_args()

    rows = list({Text(text).wording(): (text, label) for text, label in read_tables([given.table])}.values())
    unfamiliar = read_tables([given.unfamiliar])
    encoder = default_encoder()
    vector_of = cache(lambda text: encode(encoder, text).vector)
    results = defaultdict(list)
    for seed in range(given.runs):
        random.Random(seed).shuffle(rows)
        learnt, fresh = rows[len(rows) // 3 :], rows[: len(rows) // 3]
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            results["pytest-s1a"].append(ours(folder, learnt, fresh, unfamiliar, given.margin))
            np.savez(
                folder / "rows.npz",
                vectors=[vector_of(text) for text, _ in learnt],
                labels=[label for _, label in learnt],
                asked=[vector_of(text) for text, _ in (*fresh, *unfamiliar)],
            )
            for name, module in MODULES.items():
                results[name].append(peer(folder, module, fresh, given.margin))

    print(f"{len(learnt):,} rows learnt, {len(fresh):,} fresh, margin {given.margin:g}, runs averaged: {given.runs}\n")
    print("| | replaced | changed | unfamiliar texts decided |\n|---|--:|--:|--:|")
    for name, figures in results.items():
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in np.mean(figures, axis=0))} |")


if __name__ == "__main__":
    main()
