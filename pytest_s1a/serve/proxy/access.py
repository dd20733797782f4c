"""Who may use the proxy. Whoever can reach it spends the provider's key."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from pytest_s1a.core.errors import SetupError
from pytest_s1a.http.endpoints import read_key
from pytest_s1a.serve.protocol import Refusal, has_key

KEY_VARIABLE = "S1A_PROXY_KEY"
_MIN_KEY_LENGTH = 16
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE | re.ASCII)

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


def read_client_key(environ: Mapping[str, str], others: Collection[str]) -> str | None:
    """`others` are the variables that hold the providers' keys."""
    key = read_key(environ, KEY_VARIABLE)
    if key is None and KEY_VARIABLE not in environ:
        return None
    # An empty one is most likely a secret that failed to load, and mustn't leave the proxy open.
    if key is None or len(key) < _MIN_KEY_LENGTH:
        raise SetupError(f"{KEY_VARIABLE} has under {_MIN_KEY_LENGTH} characters. Make one with: openssl rand -hex 24")
    if same := next((name for name in sorted(others) if environ.get(name, "").split()[-1:] == [key]), None):
        raise SetupError(f"{KEY_VARIABLE} is the key in {same}. Give the proxy's clients a key of their own.")
    return key


def check_access(method: str, headers: Mapping[str, str], key: str | None) -> None:
    """Without a key, each of the three rules for browsers stops what an old one could do in spite of the others."""
    # Node's fetch sends Sec-Fetch-Mode, but neither of these. "none" is an address that the user typed.
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise Refusal(403, "this proxy takes no request from a web page. Call it from your server")
    if key is not None:
        if not has_key(headers, key):
            raise Refusal(401, f"this proxy takes only its own key, the one in its {KEY_VARIABLE}", "invalid_api_key")
        return
    # A page whose name has been pointed at 127.0.0.1 is of the same origin, but still sends that name.
    if not _LOOPBACK_HOST.fullmatch(headers.get("host", "")):
        raise Refusal(403, f"without {KEY_VARIABLE}, this proxy answers only as localhost, 127.0.0.1 or [::1]")
    # A page can post a form or plain text anywhere, but JSON or a key only where the server has agreed.
    is_json = headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"
    if method == "POST" and not (is_json or any(name in headers for name in ("authorization", "api-key", "x-api-key"))):
        raise Refusal(415, "send Content-Type: application/json, or any Authorization header")
