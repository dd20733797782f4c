"""Runs browser-use's whole agent through `run_app`: records it against scripted models, then replays it without them.

Run `make browser-use-agent`. Further arguments go to pytest. It exits with 1 if anything differs from the script.

What a benchmark of browser-use takes:
- By default every request holds a screenshot, so the decision model is never asked. Pass `use_vision=False`.
- Its replies hold free text, so a hybrid needs a `mapping` that offers each click as a whole reply.
- It calls no tools, so read the metric `turns`: `steps` is 0.
- Replay needs `highlight_elements=False`, and masks for screenshots, ports, tab ids and dates. Element indices can't be
  masked, and shift with every repaint, so this example removes its page's races.
"""

from __future__ import annotations

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.servers import Server
from tools.browser_speed.installs import REPOSITORY, python_with
from tools.browser_use_agent import scripts

SETTINGS = """
[tool.pytest.ini_options]
addopts = "-p no:asyncio"
pythonpath = [{repository}]

[tool.s1a.models.llm]
url = "{chat}"
model = "scripted-chat"

[tool.s1a.models.hybrid]
kind = "jev"
url = "{decider}"
model = "scripted-decider"
escalate_below = 0.8
"""
TURNS = len(scripts.STEPS) + 2  # then `done`, and its judge
DECIDED = sum(step.operation == "click" and step.name != scripts.UNSURE_OF for step in scripts.STEPS)
CHAT_TURNS = {
    ("llm", "vision"): TURNS,
    ("llm", "text"): TURNS,
    ("hybrid", "vision"): TURNS,
    ("hybrid", "text"): TURNS - DECIDED,
}


def run(project: Path, mode: str) -> None:
    results = project / f"{mode}.json"
    options = ["-q", "-c", "pyproject.toml", "--model=llm,hybrid", f"--s1a-http={mode}", f"--s1a-json={results}"]
    command = [sys.executable, "-m", "pytest", str(Path(__file__).parent), *options, *sys.argv[1:]]
    if subprocess.run(command, cwd=project, check=False).returncode:
        sys.exit(f"pytest failed with --s1a-http={mode}.")
    rows = json.loads(results.read_text(encoding="utf-8"))["rows"]
    found = {(row["model"], row["variant"]): (row["score"], *_turns(row["metrics"])) for row in rows}
    if found != (expected := {row: (1, TURNS, chat_turns) for row, chat_turns in CHAT_TURNS.items()}):
        sys.exit(f"With --s1a-http={mode}, the scores, turns and chat turns are {found}, and should be {expected}.")


def _turns(metrics: dict[str, float]) -> tuple[float, int]:
    return metrics["turns"], round(metrics["turns"] * metrics["chat_share"])


def main() -> None:
    python_with("browser-use")
    with TemporaryDirectory() as folder:
        project = Path(folder)
        with closing(Server(scripts.chat, "/v1")) as chat, closing(Server(scripts.decide, "/v1/systemone")) as decider:
            settings = SETTINGS.format(repository=json.dumps(str(REPOSITORY)), chat=chat.url, decider=decider.url)
            (project / "pyproject.toml").write_text(settings, encoding="utf-8")
            run(project, "record")
        if len(chat.requests) != sum(CHAT_TURNS.values()):
            sys.exit(f"The chat server got {len(chat.requests)} requests for {sum(CHAT_TURNS.values())} turns.")
        run(project, "replay")
    print(
        f"Recorded and replayed: each found the flight in {TURNS} turns. Without vision the hybrid decided {DECIDED}."
    )


if __name__ == "__main__":
    main()
