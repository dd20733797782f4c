"""One target under libFuzzer, in a process of its own: `python -m tools.fuzz.engine TARGET SECONDS SCRATCH FINDINGS`.

An input is a line with the file's name, and then its content. A fault is kept and the search goes on.
"""

import random
import sys
import traceback
import warnings
from importlib import import_module
from pathlib import Path

import atheris

from tools.fuzz import TARGETS
from tools.fuzz.mutation import mutated

HANG_SECONDS = 20
MEMORY_MB = 2048
_MAX_INPUT = 64_000


def main(name, seconds, scratch, findings):
    with atheris.instrument_imports(include=["pytest_s1a", "benchmarks"], enable_loader_override=False):
        for module in ("storage.load", "report.table", "analysis.gate", "report.comparison", "report.html.page"):
            import_module(f"pytest_s1a.{module}")  # the commands import these late
        target = getattr(import_module(f"tools.fuzz.{TARGETS[name]}"), name.title())(scratch)
    warnings.simplefilter("error", RuntimeWarning)  # numpy's, for an overflow
    corpus, names = scratch / "corpus", set()
    corpus.mkdir()
    for number, (file, content) in enumerate(target.seeds()):
        target.check(file, content)
        names.add(file)
        (corpus / str(number)).write_bytes(f"{file}\n".encode() + content)

    def check(data):
        file, _, content = data.partition(b"\n")
        try:
            if file.decode(errors="replace") in names:
                target.check(file.decode(), content)
        except Exception as error:
            keep(error, data, findings)

    limits = [f"-max_total_time={seconds}", f"-timeout={HANG_SECONDS}", f"-rss_limit_mb={MEMORY_MB}"]
    flags = [*limits, f"-max_len={_MAX_INPUT}", "-len_control=0", f"-artifact_prefix={findings}/", "-mutate_depth=2"]
    atheris.Setup([name, *flags, str(corpus)], check, custom_mutator=mutate)
    atheris.Fuzz()


def mutate(data, most, seed):
    rng = random.Random(seed)
    file, _, content = data.partition(b"\n")
    changed = mutated(content, rng) if rng.random() < 0.8 else None
    if changed is None:
        changed = atheris.Mutate(content, min(len(content) + 64, most))
    return (file + b"\n" + changed)[:most]


def keep(error, data, findings):
    """The first input for each place and kind of fault, with its traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "site-packages" not in frame.filename and "/lib/python" not in frame.filename]
    site = f"{Path(ours[-1].filename).stem}-{ours[-1].lineno}-{type(error).__name__}"
    if isinstance(error, AssertionError) and error.__context__:  # about a message: the place that made it
        origin = traceback.extract_tb(error.__context__.__traceback__)[-1]
        site += f"-{Path(origin.filename).stem}-{origin.lineno}"
    if not (findings / f"{site}.input").exists():
        (findings / f"{site}.input").write_bytes(data)
        (findings / f"{site}.txt").write_text("".join(traceback.format_exception(error)), errors="backslashreplace")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
