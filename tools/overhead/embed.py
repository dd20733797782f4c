"""`embed` in an audit, beside sentence-transformers on the same model and cores.

S1A_EMBED_TABLE names a CSV file of texts and labels, with a header, to take the place of the made-up tickets.
"""

import csv
import os
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from tools.overhead import contest
from tools.overhead.contest import Row
from tools.overhead.logs import tickets

TEXTS, REPEATS = 2000, 2
PEER = ("sentence-transformers", "sentence-transformers==6.3.0", "torch==2.13.0", "transformers==5.27.1")
_LEAST_COSINE = 0.9999


def measure():
    python = contest.peer_python(*PEER)
    # The contestants' homes are empty, and the weights are to be downloaded once.
    env = {"HF_HOME": os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface")}
    with tempfile.TemporaryDirectory() as folder:
        table, ours, theirs = (Path(folder, name) for name in ("tickets.csv", "ours.npy", "theirs.npy"))
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *tickets(TEXTS)])
        table = Path(os.environ.get("S1A_EMBED_TABLE") or table).absolute()
        runs = contest.in_turns(
            {
                "ours": partial(contest.run, "embed_ours", table, ours, env=env),
                "theirs": partial(contest.run, "embed_sentence_transformers", table, theirs, python=python, env=env),
            },
            REPEATS,
        )
        one, other = np.load(ours), np.load(theirs)
    if one.shape != other.shape or (one @ other.T).max(axis=0).min() < _LEAST_COSINE:
        raise RuntimeError("the contestants' vectors differ")
    rate = {name: len(one) / median(run["seconds"] for run in results) for name, results in runs.items()}
    yield Row("texts a second", rate["ours"])
    yield Row("texts a second, sentence-transformers", rate["theirs"])
    yield Row("texts a second, against sentence-transformers", rate["ours"] / rate["theirs"], at_least=1.3)
    with_ngrams = len(one) / median(run["with_ngrams"] for run in runs["ours"])
    yield Row("that with the n-grams, which the peer doesn't count", with_ngrams / rate["theirs"])
    yield Row("rows a second, the whole audit", len(one) / median(run["audit_seconds"] for run in runs["ours"]))
