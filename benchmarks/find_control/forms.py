"""The two forms in which a model is shown a window."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass

from pytest_s1a import Inspector, Observation


@dataclass(frozen=True)
class Form:
    text: str
    ids: Mapping[str, str]  # by reference: the controls that can be named


def compact(window: Observation) -> Form:
    inspector = Inspector(clock=lambda: window.captured_at)
    report = inspector.inspect(window)
    references = [control["ref"] for control in report["controls"]]
    return Form(_json(report), {ref: inspector.control(report["inspection"], ref).id for ref in references})


def full(window: Observation) -> Form:
    """All that the driver read, unredacted.

    Its ids give way to references like the report's. Having to copy a long id would be a handicap of this form alone.
    """
    tree, ids = asdict(window), {}
    controls = []
    for number, control in enumerate(tree["controls"], 1):
        ids[f"c{number}"] = control.pop("id")
        controls.append({"ref": f"c{number}", **control})
    return Form(_json({**tree, "controls": controls}), ids)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


# In this order, what a server keeps of one form in its prompt cache can only speed up the full tree.
FORMS: dict[str, Callable[[Observation], Form]] = {"compact": compact, "full": full}
