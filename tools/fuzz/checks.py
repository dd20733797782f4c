"""What must hold for any input."""

import contextlib
import io
import json
import re

from pytest_s1a.cli.main import main
from pytest_s1a.core.errors import S1AError

_OBEYED = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MAX_MESSAGE = 5000


@contextlib.contextmanager
def refusal_allowed():
    """An input may be refused, by an error of ours whose message can be read."""
    try:
        yield
    except S1AError as error:
        harmless(str(error))
        assert len(str(error)) <= _MAX_MESSAGE, "a message is too long to read"


def harmless(text):
    assert not _OBEYED.search(text), "a terminal would obey the output"
    text.encode()


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} in the JSON")

    return json.loads(text, parse_constant=refuse)


def s1a(*words):
    """Whether the command printed a result."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(word) for word in words])
    harmless(out.getvalue() + err.getvalue())
    assert out.getvalue() or (status and err.getvalue().count("\n") == 1), "neither a result nor one line"
    if out.getvalue() and "--format=json" in words:
        strict_json(out.getvalue())
    return bool(out.getvalue())
