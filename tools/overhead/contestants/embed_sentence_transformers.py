"""`python embed_sentence_transformers.py TABLE VECTORS`: one call with its defaults, which sort and batch the texts."""

import csv
import json
import sys
import time
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

with Path(sys.argv[1]).open(newline="") as table:
    _, *texts = (row[0] for row in csv.reader(table))
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
model.encode(texts[:64])
started = time.perf_counter()
vectors = model.encode(texts)
print(json.dumps({"seconds": time.perf_counter() - started}))
np.save(sys.argv[2], vectors)
