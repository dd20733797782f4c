"""tracer-llm bounds the agreement of the calls that it takes, at 90%. It gets the lowest that fits the margin."""

import json
from pathlib import Path

import tracer

TIMES_THE_MARGIN = (1, 1.25, 1.5, 2, 3, 5)
SLOW = ("gbt",)  # its own advice for many labels


def answer(vectors, labels, asked, margin):
    traces = Path("traces.jsonl")
    traces.write_text("".join(json.dumps({"input": str(n), "teacher": label}) + "\n" for n, label in enumerate(labels)))
    shares = {}
    for times in TIMES_THE_MARGIN:
        target = 1 - times * margin
        config = tracer.FitConfig(target, (target,), verbose=False, skip_candidates=SLOW)
        share = tracer.fit(traces, f"fit-{times}", vectors, config).manifest.coverage_cal or 0
        if share * times > 1:
            break
        shares[f"fit-{times}"] = share
    if not any(shares.values()):
        return [""] * len(asked)
    found = tracer.load_router(max(shares, key=shares.get)).predict_batch(asked)
    return [label or "" for label in found["labels"]]
