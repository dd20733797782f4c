"""Eight made-up windows, with ids and bounds of the kind that the Linux driver gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_s1a import Control, Observation

CAPTURED_AT = 1_800_000_000.0  # fixed, because its digits are tokens

# A label, what the field holds, and what someone wants to put there.
Entry = tuple[str, str, str]

CUSTOMER: list[Entry] = [
    ("First name", "", "Mira"),
    ("Last name", "", "Halden"),
    ("Email", "", "mira@example.org"),
    ("Phone", "", "+44 20 7946 0018"),
    ("Company", "Halden Tools", "Halden Tools Ltd"),
    ("Job title", "", "Purchasing lead"),
    ("Street", "", "14 Mill Lane"),
    ("Address line 2", "", "Unit 3"),
    ("City", "Leeds", "York"),
    ("Region", "", "North Yorkshire"),
    ("Postcode", "", "YO1 7HH"),
    ("Country", "United Kingdom", "United Kingdom"),
    ("VAT number", "", "GB000000000"),
    ("Order reference", "PO-2291", "PO-2304"),
    ("Product", "", "Torque wrench"),
    ("Quantity", "1", "12"),
    ("Unit price", "", "48.50"),
    ("Currency", "GBP", "EUR"),
    ("Delivery date", "", "2027-03-09"),
    ("Delivery window", "", "Morning"),
    ("Contact on site", "", "Goods inwards"),
    ("Cost centre", "", "Workshop"),
    ("Website", "", "https://example.org"),
    ("Notes", "", "Ring the bell at the side gate."),
]
LANGUAGES: list[Entry] = [
    ("氏名", "山田 花子", "佐藤 太郎"),
    ("住所", "", "東京都千代田区一丁目"),
    ("الاسم الكامل", "ليلى حداد", "عمر سالم"),
    ("المدينة", "", "الإسكندرية"),
    ("Prénom", "Zoé", "Anaïs"),
    ("Straße", "", "Königsallee 5"),
    ("Año de fundación", "1998", "2004"),
    ("Status 🙂", "👩‍💻 busy", "🏖️ away"),
]


@dataclass(frozen=True)
class Sample:
    observation: Observation
    fields: list[dict[str, str]]  # what the second table asks `prepare_fill` to place


def _form(title: str, entries: Sequence[Entry], text: str = "", sensitive: Sequence[str] = ()) -> Sample:
    def control(place: int, role: str, label: str, value: str, **more: Any) -> Control:
        bounds = (160, 40 + 36 * place, 320, 30)
        return Control(f"/org/a11y/atspi/accessible/{place + 2}", role, label, value, bounds=bounds, **more)

    controls = [
        control(place, "textbox", label, value, editable=True, sensitive=label in sensitive)
        for place, (label, value, _) in enumerate(entries)
    ]
    controls.append(control(len(controls), "button", "Save", "", actions=["press"]))
    fields = [{"label": label, "value": wanted} for label, _, wanted in entries]
    return Sample(Observation("orders", title, text, controls, captured_at=CAPTURED_AT), fields)


def _order_lines() -> Sample:
    columns = [("product", "Hex bolt"), ("quantity", "200"), ("price", "0.14")]
    entries = [(f"Line {line} {column}", "", wanted) for line in range(1, 61) for column, wanted in columns]
    return _form("Order lines", entries)


def _two_addresses() -> Sample:
    address = [("Street", "", "14 Mill Lane"), ("City", "", "York"), ("Postcode", "", "YO1 7HH")]
    return _form("Addresses", [*CUSTOMER[:2], *address, *address], "Billing address\nDelivery address")


def _account() -> Sample:
    password, key = "plum-lantern-42", "sk-" + "example0" * 4
    entries = [
        ("User name", "mira", "mhalden"),
        ("Password", password, "pear-candle-17"),
        ("API key", key, "sk-" + "example1" * 4),
        ("Reminder", f"Last one was {password}", "Ask the workshop"),
    ]
    text = f"Last request: Authorization: Bearer {key}\nclient_secret: quince-8841\nSigned in as mira."
    return _form("Account", entries, text, sensitive=["Password"])


def _terms() -> Sample:
    clause = "Clause {0}. The supplier delivers lot {0} to the agreed site, and the buyer inspects it within ten days."
    text = "\n".join(clause.format(number) for number in range(1, 201))
    remarks = " ".join(f"Pallet {number} arrived dry and complete." for number in range(1, 61))
    return _form("Terms of supply", [("Remarks", remarks, "All pallets accepted."), *CUSTOMER[:2]], text)


SAMPLES: dict[str, Callable[[], Sample]] = {
    "form-1": lambda: _form("Newsletter", CUSTOMER[2:3]),
    "form-4": lambda: _form("Contact", CUSTOMER[:4]),
    "form-24": lambda: _form("New order", CUSTOMER),
    "form-180": _order_lines,
    "multilingual": lambda: _form(
        "登録 / تسجيل / Inscription", LANGUAGES, "ようこそ。 أهلاً وسهلاً. Bienvenue à tous 🎉"
    ),
    "duplicate-labels": _two_addresses,
    "sensitive-fields": _account,
    "long-content": _terms,
}
