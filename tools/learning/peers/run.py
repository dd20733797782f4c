"""Run one peer in its own environment: `run.py MODULE MARGIN`. It reads rows.npz and writes answers.json."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np

rows = np.load("rows.npz")
found = importlib.import_module(sys.argv[1]).answer(rows["vectors"], rows["labels"], rows["asked"], float(sys.argv[2]))
Path("answers.json").write_text(json.dumps(found))
