"""`python learnt_model.py FOLDER TEXTS SECONDS` puts one text after another to an audit's encoder and learnt model.

The time is that of one thread. The rate is the best of one, two, and one for each core.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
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


def together(threads, seconds):
    """Return the turns a second, and the CPU time for each."""
    cpu = time.process_time()
    with ThreadPoolExecutor(threads) as pool:
        runs = list(pool.map(run, [seconds] * threads))
    return sum(len(one) / sum(one) for one in runs), (time.process_time() - cpu) / sum(map(len, runs)) * 1000


seconds = float(sys.argv[3])
run(0.5)
ms = median(run(seconds)) * 1000
rate, cpu_ms = max(together(threads, seconds) for threads in {1, 2, os.cpu_count()})
print(json.dumps({"ms": ms, "rate": rate, "cpu_ms": cpu_ms}))
