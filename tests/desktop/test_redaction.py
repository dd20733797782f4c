import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.desktop.redaction import Redactor, names_a_secret
from tests.desktop.strategies import WORLD, tangled

KEY = "sk-" + "example0" * 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"use {KEY}.", "use [redacted]."),
        (f"キーは{KEY}です", "キーは[redacted]です"),
        ("ghp_" + "a1" * 18, "[redacted]"),
        ("AKIA" + "EXAMPLE0" * 2, "[redacted]"),
        ("eyJ" + "a" * 9 + ".eyJ" + "b" * 9 + ".sig", "[redacted]"),
        ("sent Bearer abc.def-123 twice", "sent Bearer [redacted] twice"),
        ("Authorization: Basic YTpi", "Authorization: Basic [redacted]"),
        ("the secret: quince is out", "the secret: [redacted] is out"),
        ("Password: plum and pear\r\nUser: mira", "Password: [redacted]\r\nUser: mira"),
        ("PGPASSWORD=plum DB_TOKEN = pear psql", "PGPASSWORD=[redacted] DB_TOKEN = [redacted] psql"),
        ('{"accessToken": "a \\" b", "n": 1}', '{"accessToken": [redacted], "n": 1}'),
        ("パスワード：ひみつ", "パスワード：[redacted]"),
        ("パスワード：\u3000ひみつ", "パスワード：\u3000[redacted]"),
        ("Mot de passe\u00a0:\u00a0prune", "Mot de passe\u00a0:\u00a0[redacted]"),
        ("Authorization:\u00a0Basic\u00a0YTpi", "Authorization:\u00a0Basic\u00a0[redacted]"),
        ("**Password:** plum, **PIN**: 1234", "**Password:** [redacted] **PIN**: [redacted]"),
        ("'password' => 'plum', token := pear", "'password' => [redacted], token := [redacted]"),
        ("user[password]=plum", "user[password]=[redacted]"),
        (r'"{\"token\": \"plum pear\"}"', r'"{\"token\": [redacted]}"'),
        ("postgres://mira:plum@db/orders", "postgres://mira:[redacted]@db/orders"),
        ("postgres://mira:plum@pear@db/orders", "postgres://mira:[redacted]@db/orders"),
        ("-----BEGIN PGP PRIVATE KEY BLOCK-----\nAAAA\n-----END PGP PRIVATE KEY BLOCK-----\nb", "[redacted]\nb"),
        ("a\n-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY-----\nb", "a\n[redacted]\nb"),
        ("a -----BEGIN PRIVATE KEY-----\ncut short", "a [redacted]"),
    ],
)
def test_secrets_are_known_by_their_shape(text, expected):
    assert Redactor().redact(text) == expected


@pytest.mark.parametrize(
    "text",
    ["Password:\nForgot it?", "spin: 3", "Secretary: Mira", "task-force-of-the-northern-region", "at 12:30", *WORLD],
)
def test_harmless_text_stays(text):
    assert Redactor(["", "  "]).redact(text) == text


@pytest.mark.parametrize(
    "spelling", ["Pé ar!", "PÉ AR!", "Pe\u0301 ar!", "P%C3%A9%20ar%21", "P%C3%A9+ar%21", "P\\u00e9 ar!"]
)
def test_a_protected_value_is_masked_in_other_spellings(spelling):
    assert Redactor(["Pé ar!"]).redact(f"<{spelling}>") == "<[redacted]>"


def test_overlapping_secrets_leave_no_piece():
    assert Redactor(["plum-pear", "pear-fig"]).redact("a plum-pear-fig b") == "a [redacted] b"
    assert Redactor(["example0"]).redact(KEY) == "[redacted]"


@given(st.lists(tangled.filter(str.strip), min_size=1, max_size=4), st.data())
def test_no_protected_value_is_left_or_formed(secrets, data):
    text = "".join(data.draw(st.lists(st.one_of(tangled, st.sampled_from(secrets)), max_size=6)))
    result = Redactor(secrets).redact(text)
    assert not any(secret in result for secret in secrets)


def test_nested_data_is_copied_with_its_strings_redacted():
    data = {"rows": [{"text": "plum", "n": 1}, ("plum", None)]}
    assert Redactor(["plum"]).redact_json(data) == {"rows": [{"text": "[redacted]", "n": 1}, ["[redacted]", None]]}
    assert data["rows"][0]["text"] == "plum"


@pytest.mark.parametrize("piece", ["eyJ", " ", 'token="', "://a:", "a", "pin**", "\u00a0"])
def test_long_repetitive_text_is_handled(piece):
    """A pattern that backtracks would never finish."""
    assert Redactor(["plum"]).redact(piece * 100_000 + "\nplum").endswith("\n[redacted]")


def test_labels_that_name_a_secret():
    secret = [
        "New password",
        "PIN",
        "apiKey",
        "API key",
        "CVV",
        "Card number",
        "暗証番号",
        "كلمة المرور",
        "Mot de passe",
    ]
    harmless = ["Shipping", "PINK", "Secretary", "Passport", "Postcode", "Keyboard", "Tokens used"]
    assert [label for label in secret + harmless if names_a_secret(label)] == secret
