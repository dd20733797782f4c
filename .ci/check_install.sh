#!/usr/bin/env bash
# Installs the package outside the checkout, from a wheel and from a git URL, and runs a starter project on each,
# with no key and no package index. The dependencies come from the python on PATH, which needs the extra "test".
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH PYTEST_ADDOPTS "${!TYPESAFE_@}" "${!OPENROUTER_@}" "${!OPENAI_@}" "${!S1A_@}"
packages='import sysconfig; print(sysconfig.get_path("purelib"))'

check() {
    local name=$1 requirement=$2
    echo "== installed from $name"
    python -m venv --without-pip "$name"
    local bin="$scratch/$name/bin"
    # A path in a .pth file brings the dependencies, but not their own .pth files, and so not the editable install.
    python -c "$packages" >"$("$bin/python" -c "$packages")/dependencies.pth"
    "$bin/python" -m pip install --quiet --disable-pip-version-check --no-index --no-deps --no-build-isolation \
        --ignore-installed "$requirement"

    mkdir "$name/project"
    (
        cd "$name/project"
        "$bin/s1a" init >/dev/null
        "$bin/s1a-mcp" --help >/dev/null
        "$bin/python" -m pytest benchmarks -m blackjack --model=jev -q --s1a-json=run.json --s1a-html=report.html
        "$bin/python" - <<'PYTHON'
import json, sys
from pathlib import Path

import pytest_s1a

assert Path(pytest_s1a.__file__).resolve().is_relative_to(Path(sys.prefix).resolve()), pytest_s1a.__file__
(row,) = json.loads(Path("run.json").read_bytes())["rows"]
found = {key: row[key] for key in ("source", "episodes", "errors", "live_calls")}
assert found == {"source": "stand-in", "episodes": 100, "errors": 0, "live_calls": 0}, found
assert "stand-in" in Path("report.html").read_text(encoding="utf-8")
PYTHON
    )
}

# The wheel is built from the sdist, and the repository is made of it, so both hold the working tree as it is.
python -m build --no-isolation --outdir dist "$checkout" >build.log 2>&1 || { cat build.log; exit 1; }
mkdir source
tar -xzf dist/*.tar.gz -C source --strip-components=1
git -C source init --quiet
git -C source add --all
git -C source -c user.name=ci -c user.email=ci@localhost -c commit.gpgsign=false commit --quiet --message=source

check wheel "$(echo dist/*.whl)"
check git "git+file://$scratch/source"
