"""`python -m tools.limits [WORD…]` tries each large limit, just within it and beyond it, under two caps on memory.

With the roomy cap, what is within a limit must work and the rest must be refused. With the tight one anything may be
refused, but with a message. Only the trials whose names hold one of the words are made. It needs Linux.

Where the system kills a process instead of refusing it memory, as a container does, no message is possible.
"""

import gzip
import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from pytest_s1a.core.settings import MAX_EPISODES
from pytest_s1a.core.values import MAX_DEPTH
from pytest_s1a.data.decoding import MAX_BYTES, MAX_RECORDS, MAX_VALUES
from pytest_s1a.data.delimited import MAX_CELL_CHARACTERS, MAX_COLUMNS, MAX_LINE_CHARACTERS, MAX_LINES
from pytest_s1a.data.header import MAX_TITLE_LINES
from pytest_s1a.decide.screening import MAX_CHARACTERS
from pytest_s1a.desktop.driver import MAX_NODES
from pytest_s1a.desktop.observation import MAX_CONTROLS
from pytest_s1a.http.post import MAX_REPLY_BYTES
from pytest_s1a.recording.cassettes.store import MAX_CASSETTE_BYTES
from pytest_s1a.storage.stored import MAX_BYTES as MAX_RESULT_BYTES
from tests.audit.traffic import tickets
from tests.data.files import parquet, raw_xlsx
from tests.models.local import tiny_encoder
from tests.project import PARITY, REPOSITORY
from tests.proxy.running import ticket
from tests.servers import Raw, Server, chat_reply, first_option, picking
from tools.proxy_trials import proxies

ROOMY_MB, TIGHT_MB = 4096, 768
HANG_SECONDS = 300
MOST_LINES = 10  # from a server, whatever its clients do
_READ = """
import sys, pytest_s1a
try:
    pytest_s1a.read_records(sys.argv[1], required=["a"])
except pytest_s1a.DataError as error:
    sys.exit(str(error))
"""
_GUARD = """
import pytest
from pytest_s1a import Case, DecisionRail, Scenario

@pytest.mark.s1a(Scenario("guard", episodes=1))
def test_guard(evaluate, slot_model):
    rail = DecisionRail(slot_model)
    evaluate(slot_model, [Case("long", "x" * {characters}, rail.question, False)], rail=rail)
"""
# A window of so many elements, made up by a driver of its own, through to the largest report.
_WINDOW = """
import sys, time
from pytest_s1a import Control, Inspector, S1AError
from pytest_s1a.desktop.driver import Application, Node, take_snapshot

class Driver:
    def windows(self, application):
        return [Node(Control("window", "frame"), True)]

    def children(self, node):
        controls, elements = map(int, sys.argv[1:])
        roles = ["textbox"] * controls + ["label"] * (elements - 1 - controls) if node.handle else []
        return [Node(Control(str(n), role, f"Field {n}", "some words " * 100), False) for n, role in enumerate(roles)]

try:
    window = take_snapshot(Driver(), Application("large", None, None), time.time()).observation
    Inspector().inspect(window, max_controls=128, max_text_chars=16_000)
except S1AError as error:
    sys.exit(str(error))
"""
_STALLED_HUB = """
import os, sys
os.environ.update(HF_ENDPOINT=sys.argv[1], HF_HOME="hub")
from pytest_s1a.cli.main import main
sys.exit(main(["proxy", "--model=embed", "--port=0"]))
"""
_PRIVATE_LOG = """
import os, shutil, sys
from pathlib import Path
from pytest_s1a.cli.main import main
os.umask(0o022)
shutil.rmtree("hybrid", ignore_errors=True)
status = main(["audit", "log.jsonl", "--write=hybrid", "--html=hybrid/audit.html"])
files = [path for path in Path("hybrid").rglob("*") if path.is_file() and path.stat().st_mode & 0o077]
shown = [str(path) for path in files if sys.argv[1].encode() in path.read_bytes()]
sys.exit(status or (f"others can read the log's text in {shown}" if shown else 0))
"""
_S1A = ("-m", "pytest_s1a.cli")
_PYTEST = ("-m", "pytest", "-q", "-p", "s1a", "-p", "benchmark", "-p", "no:cacheprovider")

# Each function yields trials: a name, Python's arguments, and the words of the refusal (None if it must work).
# A server's trial also has a client, after which the server is stopped.


def data_files():
    def trial(name, file, text, refusal=None):
        Path(file).write_text(text)
        return f"data: {name}", ("-c", _READ, file), refusal

    def filled(start, piece, end=""):
        return start + piece * ((MAX_BYTES - len(start) - len(end)) // len(piece)) + end

    def table(rows, columns):
        return ",".join(["a", *map(str, range(1, columns))]) + "\n" + (",".join(["xy"] * columns) + "\n") * rows

    long_row = "x" * 2000 + "\n"
    yield trial("largest table", "f.csv", filled("a\n", long_row))
    yield trial("largest JSON", "f.json", filled("[", json.dumps({"a": long_row}) + ",", '{"a": 1}]'))
    yield trial("too large", "f.csv", filled("a\n", long_row) + long_row, "over the limit")
    for more, refusal in ((0, None), (1, "over the limit")):
        most = "too many" if more else "most"
        yield trial(f"{most} rows", "f.csv", table(MAX_RECORDS + more, 2), refusal)
        yield trial(f"{most} JSON lines", "f.jsonl", '{"a": "xy"}\n' * (MAX_RECORDS + more), refusal)
        yield trial(f"{most} values", "f.csv", table(MAX_VALUES // 200 + more, 200), refusal)
        wide = json.dumps({"a": "xy", **dict.fromkeys(map(str, range(199)), "xy")}, separators=(",", ":"))
        yield trial(f"{most} JSON values", "f.json", f"[{','.join([wide] * (MAX_VALUES // 200 + more))}]", refusal)
        yield trial(f"{most} columns", "f.csv", table(10, MAX_COLUMNS + more), refusal and "columns")
        cell = "x" * (MAX_CELL_CHARACTERS + more)
        yield trial(f"{most} characters a cell", "f.csv", f"a\n{cell}\n", refusal and "a cell is longer")
        yield trial(f"{most} lines", "f.csv", "a\nx" + "\n" * (MAX_LINES - 1 + more), refusal)
        line = "x".ljust(MAX_LINE_CHARACTERS + more, ",")
        yield trial(f"{most} characters a line", "f.csv", f"a,b\n{line}\n", refusal)
        titles = "Title\n" * (MAX_TITLE_LINES + more)
        yield trial(f"{most} title lines", "f.csv", titles + table(10, 3), refusal and "lines")
        nested = "[" * (MAX_DEPTH - 1 + more) + "]" * (MAX_DEPTH - 1 + more)
        yield trial(f"{most} levels", "f.jsonl", f'{{"a": {nested}}}', refusal and "nests deeper")
    # Within the size, and as far beyond another limit as that allows.
    yield trial("all delimiters", "f.csv", filled("a", ","), "over the limit")
    yield trial("all delimiters in a row", "f.csv", filled("a,b\n1", ","), "over the limit")
    yield trial("all blank lines", "f.csv", filled("a\n", "\n"), "over the limit")
    yield trial("all one quoted cell", "f.csv", filled('a\n"', long_row), "a cell is longer")
    yield trial("all tiny records", "f.json", filled("[", '{"a":1},', '{"a":1}]'), "over the limit")
    yield trial("all tiny values", "f.jsonl", filled('{"a":[', "[],", "1]}"), "over the limit")
    yield trial("all brackets", "f.json", filled("", "["), "nests deeper")


def packed_files():
    def trial(name, file, content, refusal=None):
        Path(file).write_bytes(content)
        return f"packed: {name}", ("-c", _READ, file), refusal

    def text_rows(count):
        return [f'<row><c t="inlineStr"><is><t>{text}</t></is></c></row>'] * count

    def number_rows(count):
        return ["<row><c><v>1</v></c></row>"] * count

    def far_row(row, column):
        return [f'<row r="{row}"><c r="A{row}"><v>1</v></c><c r="{column}{row}"><v>1</v></c></row>']

    text, most = "x" * 2000, MAX_BYTES // 2001
    yield trial("largest gzip", "f.csv.gz", gzip.compress(b"a" + f"\n{text}".encode() * most, 1))
    yield trial("a gzipped gigabyte", "f.csv.gz", gzip.compress(b"a\n" * 2**23, 1) * 64, "unpacked, it is over")
    yield trial("largest workbook", "f.xlsx", raw_xlsx(text_rows(MAX_BYTES // 2051)))
    yield trial("too large a workbook", "f.xlsx", raw_xlsx(text_rows(most)), "unpacked, it is over")
    yield trial("most rows of a sheet", "f.xlsx", raw_xlsx(number_rows(MAX_RECORDS)))
    yield trial("too many rows of a sheet", "f.xlsx", raw_xlsx(number_rows(MAX_RECORDS + 1)), "over the limit")
    yield trial("widest span of a sheet", "f.xlsx", raw_xlsx(far_row(MAX_VALUES // 20, "T")))
    yield trial("too wide a span", "f.xlsx", raw_xlsx(far_row(MAX_VALUES // 20, "U")), "stray cells")
    yield trial("a cell in the far corner", "f.xlsx", raw_xlsx(far_row(2**20, "XFD")), "stray cells")
    shared = raw_xlsx(['<row><c t="s"><v>0</v></c></row>'] * 500_000, shared="x" * 32_000)
    yield trial("one long text in every cell", "f.xlsx", shared, "memory")
    yield trial("largest Parquet", "f.parquet", parquet([["a"], *[[text]] * (MAX_BYTES // 2008)]))
    yield trial("too large a Parquet", "f.parquet", parquet([["a"], *[[text]] * most]), "unpacked, it is over")
    yield trial("most Parquet rows", "f.parquet", parquet([["a"], *[[1]] * MAX_RECORDS]))
    yield trial("too many Parquet rows", "f.parquet", parquet([["a"], *[[1]] * (MAX_RECORDS + 1)]), "over the limit")


def replies():
    def padded(size):
        return lambda request: Raw(body=json.dumps(first_option(request)).ljust(size))

    bomb = gzip.compress(b" " * 2**30, 1)
    for name, respond, refusal in (
        ("largest", padded(MAX_REPLY_BYTES), None),
        ("too large", padded(MAX_REPLY_BYTES + 1), "larger than the limit"),
        ("a packed gigabyte", lambda _: Raw(body=bomb, headers={"content-encoding": "gzip"}), "larger than the limit"),
        ("all tiny values", lambda _: Raw(body=f"[{'[],' * (MAX_REPLY_BYTES // 3 - 1)}1]"), "holds no answers"),
    ):
        with closing(Server(respond, "/v1/systemone")) as server:
            _project(server.url)
            yield f"reply: {name}", (*_PYTEST, "--model=jev", "--s1a-episodes=1", "--s1a-http=record"), refusal


def cassettes():
    arguments = (*_PYTEST, "--model=jev", "--s1a-episodes=1")
    with closing(Server(first_option, "/v1/systemone")) as server:
        _project(server.url)
        _run((*arguments, "--s1a-http=record"), ROOMY_MB)
    path = Path("cassettes/parity/jev/seed-0.json")
    cassette = json.loads(path.read_bytes())
    spare = json.loads(json.dumps(cassette["interactions"][0]))
    spare["request"]["body"] = json.dumps("a long transcript " * 5000)
    cassette["interactions"] += [spare] * (MAX_CASSETTE_BYTES // (len(json.dumps(spare)) + 2) - 1)
    for name, more, refusal in (("largest", 0, None), ("too large", 1, "over the limit")):
        path.write_text(json.dumps(cassette).ljust(MAX_CASSETTE_BYTES + more))
        yield f"cassette: {name}", (*arguments, "--s1a-http=replay"), refusal


def results():
    _project()
    _run((*_PYTEST, "--model=rule", "--s1a-episodes=1"), ROOMY_MB)
    (path,) = Path("results").glob("*/*/agent/episode.json")
    episode = json.loads(path.read_bytes())
    episode["frames"] = ["data:image/png;base64," + "A" * (2**20 - 26)] * (MAX_RESULT_BYTES // 2**20 - 1)
    for name, more, refusal in (("largest episode", 0, None), ("too large", 1, "at most")):
        path.write_text(json.dumps(episode).ljust(MAX_RESULT_BYTES + more))
        yield f"result: {name}", (*_S1A, "table"), refusal
    saved = json.loads((REPOSITORY / "benchmarks/baseline.json").read_bytes())
    unplayed = {"variant": "", "model": "jev", "planned": MAX_EPISODES}
    saved["s1a"]["not_played"] = [{"scenario": f"s{number}", **unplayed} for number in range(1000)]
    Path("saved.json").write_text(json.dumps(saved))
    yield "result: a thousand of the largest rows, unplayed", (*_S1A, "table", "saved.json"), None


def guarded_texts():
    with closing(Server(picking(lambda state, question: "false"), "/v1/systemone")) as server:
        _project(server.url)
        for name, more, refusal in (("longest text", 0, None), ("too long", 1, "over the rail's limit")):
            Path("guard.py").write_text(_GUARD.format(characters=MAX_CHARACTERS + more))
            yield f"guard: {name}", (*_PYTEST, "guard.py", "--model=jev", "--s1a-http=live"), refusal


def windows():
    for name, controls, elements, refusal in (
        ("largest", MAX_CONTROLS, MAX_NODES, None),
        ("too many controls", MAX_CONTROLS + 1, MAX_NODES, "controls, which is the limit"),
        ("too many elements", MAX_CONTROLS, MAX_NODES + 1, "elements, which is the limit"),
    ):
        yield f"window: {name}", ("-c", _WINDOW, str(controls), str(elements)), refusal


def episodes():
    _project()
    for name, more, refusal in (("most", 0, None), ("too many", 1, "limit")):
        yield (
            f"episodes: {name}",
            (*_PYTEST, "--model=rule", f"--s1a-episodes={MAX_EPISODES + more}", "--s1a-dry-run"),
            refusal,
        )


def audits():
    def log(*more):
        rows = [*tickets(200), *more]
        calls = ({"request": ticket(text), "response": chat_reply(("assign", {"queue": to}))} for text, to in rows)
        Path("log.jsonl").write_text("".join(json.dumps(call) + "\n" for call in calls))
        Path("log.jsonl").chmod(0o600)

    encoder = tiny_encoder.write(Path("small").absolute())
    Path("pyproject.toml").write_text(f'[tool.s1a.models.embed]\nmodel = "{encoder}"')
    for megabytes in (10, 25):
        log(("my parcel is late " * (megabytes * 2**20 // 18), "shipping"))
        yield f"audit: a message of {megabytes} MB", (*_S1A, "audit", "log.jsonl"), None
    log()
    yield "audit: a log that only its owner can read", ("-c", _PRIVATE_LOG, "parcel parcel parcel"), None


def hubs():
    Path("pyproject.toml").write_text('[tool.s1a.models.llm]\nurl = "http://127.0.0.1:1/v1"')
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = f"http://127.0.0.1:{silent.getsockname()[1]}"
        yield "hub: one that never answers", ("-c", _STALLED_HUB, hub), "could not load"


def _project(url="http://127.0.0.1:1"):
    shutil.rmtree("results", ignore_errors=True)
    Path("test_parity.py").write_text(PARITY)
    Path("pyproject.toml").write_text(f'[tool.s1a.models.jev]\nurl = "{url}"\nretries = 0\n')


def _run(arguments, cap_mb, on_start=lambda process: None):
    """The exit status, the output, the seconds and the peak of memory in MB."""
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(REPOSITORY), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with tempfile.TemporaryFile("w+") as output:
        started = time.monotonic()
        process = subprocess.Popen([sys.executable, *arguments], stdout=output, stderr=output, env=env)
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap_mb * 2**20,) * 2)
        watchdog = threading.Timer(HANG_SECONDS, process.kill)
        watchdog.start()
        on_start(process)
        peak = 0
        while process.poll() is None:  # the kernel's own figure for a child begins at its parent's
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
            peak = int(status[0]) // 1024 if status else peak
            time.sleep(0.02)
        watchdog.cancel()
        output.seek(0)
        return process.returncode, output.read(), time.monotonic() - started, peak


def _run_with_client(arguments, cap_mb, client):
    """Return what `_run` does, and the future of the client."""
    started = []

    def start(process):
        started.append(pool.submit(client))
        started[0].add_done_callback(lambda _: process.terminate())

    with ThreadPoolExecutor() as pool:
        return _run(arguments, cap_mb, start), started[0]


def _outcome(cap_mb, arguments, refusal, client=None):
    ran, served = _run_with_client(arguments, cap_mb, client) if client else (_run(arguments, cap_mb), None)
    status, output, seconds, peak = ran
    text = " ".join(output.split())
    if served and (served.exception() or output.count("\n") > MOST_LINES):
        return False, f"FAILED ({peak:,} MB)\n    {served.exception()!r}; it said: {text[-300:]}\n   "
    seen = f", {served.result()}" if served else ""
    if status < 0 or "Traceback" in text or "MemoryError" in text or "INTERNALERROR" in text:
        word = "CRASHED"
    elif status == 0:
        word = "ACCEPTED" if refusal else "works"
    elif refusal and refusal in text:
        word = "refused"
    else:
        word = "out of memory" if cap_mb == TIGHT_MB and "memory" in text else "WRONG MESSAGE"
    return word.islower(), f"{word} ({seconds:.1f} s, {peak:,} MB{seen})" + (
        "" if word.islower() else f"\n    {text[-300:]}\n   "
    )


def main(words):
    sound = True
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        of_files = (data_files, packed_files, replies, cassettes, results)
        for trials in (*of_files, guarded_texts, windows, episodes, proxies, audits, hubs):
            for name, *trial in trials():
                if not words or any(word in name for word in words):
                    (roomy, first), (tight, second) = (_outcome(cap, *trial) for cap in (ROOMY_MB, TIGHT_MB))
                    print(f"{name}: {first}; in {TIGHT_MB} MB: {second}", flush=True)
                    sound &= roomy and tight
    return int(not sound)


sys.exit(main(sys.argv[1:]))
