"""Runs the commands of the Dockerfile that `s1a audit --write` leaves, and serves from what they made, offline.

It needs no Docker engine. This Python stands in for the base images, and a scratch folder for /opt/s1a. So the images
themselves and the change of user go untried: it only checks that the user isn't root, and may read every file.
"""

import json
import os
import re
import shlex
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import urllib.request
from fnmatch import fnmatch
from importlib.metadata import distributions
from pathlib import Path
from string import Template

CHECKOUT = Path(__file__).parents[1]
HOME = "/opt/s1a"
KEY = "a-key-for-the-proxys-clients"
UNWANTED = {"pytest", "openjiuwen", "openai", "matplotlib", "scikit-learn", "scipy", "torch", "pip"}
MOST_MB = 300


def write_folder(scratch):
    """Audit the tutorial's log, kept private, and put the package's wheel beside what that writes."""
    s1a = [sys.executable, "-m", "pytest_s1a.cli"]
    subprocess.run([*s1a, "init", scratch, "--tutorial"], stdout=subprocess.DEVNULL, check=True)
    (scratch / "log.jsonl").chmod(0o600)
    subprocess.run([*s1a, "audit", "log.jsonl", "--write=hybrid"], cwd=scratch, stdout=subprocess.DEVNULL, check=True)
    wheel = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={scratch / 'hybrid'}"]
    subprocess.run(wheel, cwd=CHECKOUT, capture_output=True, check=True)
    return scratch / "hybrid"


def build(context, root):
    """Follow the instructions, and return the last stage's variables, folder, user and command."""
    text = (context / "Dockerfile").read_text().replace("\\\n", "").replace(HOME, str(root))
    kept = [line[1:] for line in (context / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    sent = [path for path in context.iterdir() if any(fnmatch(path.name, pattern) for pattern in kept)]
    arguments = {"PACKAGE": next(context.glob("*.whl")).name}
    for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        match instruction, shlex.split(rest):
            case "FROM", _:
                env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "S1A_"))}
                folder, user, command = root, "root", None
            case "ARG", [name]:
                env[name] = arguments[name]
            case "ENV", pairs:
                env |= dict(Template(pair).substitute(env).split("=", 1) for pair in pairs)
            case "WORKDIR", [path]:
                (folder := Path(path)).mkdir(parents=True)
            case "COPY", ["--from=build", source, target] if source == target:
                shutil.rmtree(root / "context")  # all else that the first stage had
            case "COPY", [*sources, "." | "./"]:
                for name in (name for name in sources if not name.startswith("--chown=")):
                    for path in sent if name == "." else [sent[sent.index(context / name)]]:
                        copied = Path(shutil.copy(path, folder))
                        if sources[0].startswith("--chown="):  # as its owner, the user could read it
                            copied.chmod(0o644)
            case "RUN", _:
                subprocess.run(["sh", "-c", rest], cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)
            case "USER", [user]:
                pass
            case "ENTRYPOINT", _:
                command = json.loads(rest)
            case _:
                assert instruction == "EXPOSE", f"this check can't follow {instruction} {rest}"
    return env, folder, user, command


def serve(env, folder, command, requests):
    """Return the reason for each request, and the health. What would leave the machine goes to a socket of ours."""
    with socket.create_server(("127.0.0.1", 0)) as outside, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        way_out = f"http://127.0.0.1:{outside.getsockname()[1]}"
        env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
        env |= {"http_proxy": way_out, "https_proxy": way_out, "HF_ENDPOINT": way_out, "S1A_PROXY_KEY": KEY}
        env |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}/v1", "OPENAI_API_KEY": "unused"}
        command = [*command, "--host=127.0.0.1", "--port=0", "--check=1"]
        with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as proxy:
            try:
                first = proxy.stderr.readline()
                assert first.startswith("Serving"), first + proxy.stderr.read()
                origin = first.split()[-1].removesuffix("/v1")
                for request in requests:
                    ask(f"{origin}/v1/chat/completions", request)
                assert b"s1a_site_decided_total" in ask(f"{origin}/metrics")
                health = json.loads(ask(f"{origin}/health"))
            finally:
                proxy.terminate()
            said = proxy.stderr.read()
        assert proxy.returncode == 0 and not re.search("ModuleNotFound|ImportError", said), said
        outside.setblocking(False)
        try:
            outside.accept()
        except BlockingIOError:
            return health
    sys.exit("The proxy tried to reach the network.")


def ask(url, body=None):
    headers = {"authorization": f"Bearer {KEY}"}
    request = urllib.request.Request(url, body and json.dumps({"model": "m", **body}).encode(), headers)
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).read()
    except urllib.error.HTTPError as error:
        assert error.code == 502, error.read()  # no chat model is listening
        return b""


def megabytes(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main(scratch):
    context = write_folder(scratch)
    (root := scratch / "image").mkdir()
    env, folder, user, command = build(context, root)
    installed = {one.name.lower() for one in distributions(path=list(map(str, root.glob("venv/lib/*/site-packages"))))}
    size = megabytes(root / "venv")
    print(f"{len(installed)} distributions in {size:.0f} MB, and an encoder of {megabytes(root / 'hub'):.0f} MB")
    assert not installed & UNWANTED and size <= MOST_MB, installed
    assert user not in ("root", "0") and all(path.stat().st_mode & stat.S_IROTH for path in root.rglob("*"))
    assert sorted(path.name for path in folder.iterdir()) == ["heads.json", "pyproject.toml"]
    requests = [json.loads(line)["request"] for line in (context / "calls.jsonl").read_text().splitlines()]
    [site] = serve(env, folder, command, requests)["sites"].values()
    print(f"{site['decided']} of {site['turns']} turns were decided offline")
    assert site["turns"] == len(requests) and site["decided"] > len(requests) / 4


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
