"""What can be wrong with a body. The caller knows whose fault it is, and so which error of `core.errors` it becomes.

WireError          it isn't laid out as its wire says
├── StreamCutOff   the stream ends before the reply does
└── ReplyFailed    the server says that the call failed, though the HTTP status was 200
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytest_s1a.core.text import printable, shown


class WireError(ValueError):
    pass


class StreamCutOff(WireError):
    def __init__(self) -> None:
        super().__init__("the stream ended before the reply was complete")


class ReplyFailed(WireError):
    """`error` is the server's own object, with at least a "message"."""

    def __init__(self, error: Any) -> None:
        self.error: dict[str, Any] = {"message": str(error)} | (error if isinstance(error, dict) else {})
        super().__init__(f"the server reported an error: {printable(str(self.error['message']), 300)}")


@contextmanager
def laid_out_as(what: str) -> Iterator[None]:
    """Turn what goes wrong in reading a body into a `WireError`. Bodies are open-ended, so no schema checks them."""
    try:
        yield
    except WireError:
        raise
    except KeyError as error:
        raise WireError(f"this isn't {what}: it lacks the key {shown(error.args[0])}") from None
    except (TypeError, AttributeError, IndexError, ValueError, OverflowError, RecursionError):
        raise WireError(f"this isn't {what}: a part of it has the wrong type") from None


def require_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value
