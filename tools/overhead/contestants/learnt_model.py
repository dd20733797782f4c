"""`python learnt_model.py FOLDER TEXTS SECONDS` puts one text after another to an audit's encoder and learnt model."""

import json
import sys
import time
from itertools import cycle
from pathlib import Path
from statistics import median

from pytest_s1a.models.client import ModelClient, Models
from pytest_s1a.models.learnt.text import Text
from pytest_s1a.models.registry import Registry

client = ModelClient(Models.find(Registry.load(Path(sys.argv[1])), "audited"))
[site] = client.heads.values()
texts = cycle(json.loads(Path(sys.argv[2]).read_text()))


def run(seconds):
    taken = []
    end = time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        site.text.predict(client.backend.read(Text(next(texts))).features, site.text.heads)
        taken.append(time.perf_counter() - started)
    return taken


run(0.5)
cpu = time.process_time()
taken = run(float(sys.argv[3]))
cpu_ms = (time.process_time() - cpu) / len(taken) * 1000
print(json.dumps({"ms": median(taken) * 1000, "rate": len(taken) / sum(taken), "cpu_ms": cpu_ms}))
