"""Coverage-guided fuzzing of the package's readers."""

# Each target is the class of its name in this module, with the methods `seeds()` and `check(name, content)`.
TARGETS = {
    "data": "data",
    "logs": "logs",
    "cassettes": "cassettes",
    "saved": "stored",
    "jobs": "stored",
    "reports": "stored",
    "settings": "settings",
}
