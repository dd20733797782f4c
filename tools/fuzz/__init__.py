"""Coverage-guided fuzzing of the package's readers.

libFuzzer changes bytes, and single values inside valid JSON. Any exception but one of our errors is a finding. So are
a control character in the output, NaN in the JSON, an overflow, 20 s for one input, and 2 GB of memory. Keep each
finding as an ordinary test.
"""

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
